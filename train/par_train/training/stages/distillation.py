"""Inputs and targets for distilling an ensemble into one network.

Networks that fit a few sequences equally well still disagree on new ones. Their mean has a lower
variance, and a student that learns it on perturbed inputs keeps most of that gain.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from par_train.models import Network

# Each frame's noise is scaled by max(0, U(0, 2) - 0.6), so 30% of the frames are unchanged.
STRENGTH_RANGE = 2
STRENGTH_OFFSET = 0.6

# Standard deviations at a strength of 1. A person's offsets are in units of their box height.
PERSON_X_STD = 0.3
PERSON_Y_STD = 0.04
FRAME_Y_STD = 0.04
# Of logarithmic scale factors: (for each person, for the whole frame).
WIDTH_STDS = (0.15, 0.2)
HEIGHT_STDS = (0.08, 0.15)
SPEED_STDS = (0.3, 0.4)
SCALED_MOTION_FEATURE_COUNT = 4  # the leading features of each lag, which scale with speed


def perturb_batch(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return `batch` with random positions, sizes and speeds. Its labels no longer apply."""
    box_features = batch["place"].clone()
    motion = batch["motion"].clone()
    frame_count, person_count = box_features.shape[:2]
    device = box_features.device
    uniform = torch.rand(frame_count, 1, device=device)
    strength = (STRENGTH_RANGE * uniform - STRENGTH_OFFSET).clamp(min=0)

    def sample_noise(column_count: int) -> Tensor:
        return strength * torch.randn(frame_count, column_count, device=device)

    def sample_scale(person_std: float, frame_std: float) -> Tensor:
        return (person_std * sample_noise(person_count) + frame_std * sample_noise(1)).exp()

    x, y, width, height = box_features[..., :4].unbind(-1)  # views, which are modified in place
    x += PERSON_X_STD * height * sample_noise(person_count)
    y += PERSON_Y_STD * height * sample_noise(person_count) + FRAME_Y_STD * sample_noise(1)
    width *= sample_scale(*WIDTH_STDS)
    height *= sample_scale(*HEIGHT_STDS)
    motion[..., :SCALED_MOTION_FEATURE_COUNT] *= sample_scale(*SPEED_STDS)[..., None, None]
    return {**batch, "place": box_features * batch["mask"][..., None], "motion": motion}


@torch.no_grad()
def compute_soft_targets(
    teachers: Sequence[Network], batch: Mapping[str, Tensor], heads: Sequence[str]
) -> dict[str, Tensor]:
    """Return the probabilities of each of `heads`, from the mean of the teachers' logits."""
    device = batch["mask"].device
    teacher_logits = [teacher.to(device).eval()(batch) for teacher in teachers]
    targets = {}
    for head in heads:
        mean_logits = torch.stack([logits[head] for logits in teacher_logits]).mean(0)
        targets[head] = mean_logits.softmax(-1) if head == "collective" else mean_logits.sigmoid()
    return targets
