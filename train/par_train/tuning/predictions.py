"""Out-of-fold predictions, from which thresholds are chosen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from par_runtime.core import Array, Arrays
from par_train.models import Network
from par_train.sampling.track_batches import collate_examples, generate_examples
from par_train.schema import AnnotatedFrame, Clip


@dataclass(frozen=True)
class OutOfFoldPredictions:
    """Predictions for a clip's frames with people, by a network that did not train on the clip."""

    clip: Clip
    fold: int
    frames: list[AnnotatedFrame]
    targets: list[Arrays]
    probabilities: list[Arrays]

    @classmethod
    @torch.inference_mode()
    def of(cls, network: Network, clip: Clip, fold: int) -> OutOfFoldPredictions:
        predictions = cls(clip, fold, frames=[], targets=[], probabilities=[])
        for frame, example in generate_examples(clip, network.settings):
            logits = network(network.prepare_batch(collate_examples([example])))
            del logits["nodes"]
            predictions.frames.append(frame)
            predictions.targets.append(example)
            predictions.probabilities.append(
                {name: values[0].sigmoid().cpu().numpy() for name, values in logits.items()}
            )
        return predictions


def stack_predictions(clips: Sequence[OutOfFoldPredictions], head: str) -> tuple[Array, Array]:
    """Return the probabilities and the targets of `head`, each as [rows, classes]."""
    probabilities = np.concatenate([frame[head] for clip in clips for frame in clip.probabilities])
    targets = np.concatenate([frame[head] for clip in clips for frame in clip.targets])
    return probabilities, targets
