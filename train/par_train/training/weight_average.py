"""The exponential moving average of a model's weights."""

from collections.abc import Mapping

import torch
from torch import Tensor

MIN_SMOOTHING_FACTOR = 1e-3
WARMUP_STEPS = 10  # The smoothing factor is 1 at step 0, and 1/2 at this step.


class WeightAverage:
    """Averages `weights`, which share their memory with a model's parameters and buffers.

    `torch.optim.swa_utils.AveragedModel` would synchronize the host with the GPU at every update,
    because it reads or uploads its update count.
    """

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._model_weights = list(weights.values())
        self.weights = {name: weight.clone() for name, weight in weights.items()}

    def update(self, step: int) -> None:
        smoothing_factor = max(MIN_SMOOTHING_FACTOR, WARMUP_STEPS / (step + WARMUP_STEPS))
        torch._foreach_lerp_(list(self.weights.values()), self._model_weights, smoothing_factor)
