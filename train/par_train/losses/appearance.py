"""Losses on each person's features: auxiliary pose and class heads, and visual actions."""

from torch import Tensor, nn
from torch.nn import functional

from par_train.models import (
    MASK_LOGIT,
    compute_visual_action_probabilities,
    split_boxes,
    split_postures,
)
from par_train.sampling.mosaic import MosaicBatch
from par_train.schema import KEYPOINT_COUNT

MIN_LONG_SIDE = 40  # pixels, for the auxiliary losses
POSE_OUTPUT_SCALE = 0.25
POSE_WEIGHT = 2
IMAGE_CLASS_WEIGHT = 0.2
LABEL_SMOOTHING = 0.1
VISUAL_ACTION_WEIGHT = 0.4


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


class AppearanceLoss(nn.Module):
    """Makes embeddings encode pose and image class, through linear heads that are discarded."""

    def __init__(self, embedding_size: int, class_count: int) -> None:
        super().__init__()
        self.pose = nn.Linear(embedding_size, 2 * KEYPOINT_COUNT)
        self.action = nn.Linear(embedding_size, max(class_count, 1))

    def forward(self, appearance: Tensor, batch: MosaicBatch) -> dict[str, Tensor]:
        """`appearance` [B, M, D] has an embedding for each box of `batch`."""
        corners, sizes = split_boxes(batch.boxes)
        is_usable = batch.is_person & (sizes.amax(-1) > MIN_LONG_SIDE)

        points, is_labelled = batch.keypoints[..., :2], batch.keypoints[..., 2]
        target_pose = (points - corners[:, :, None]) / sizes[:, :, None].clamp(min=1) - 0.5
        predicted_pose = POSE_OUTPUT_SCALE * self.pose(appearance).unflatten(-1, (-1, 2))
        pose_errors = (predicted_pose - target_pose).abs().sum(-1)
        pose_loss = _compute_masked_mean(pose_errors, is_labelled * is_usable[..., None])

        class_losses = functional.cross_entropy(
            self.action(appearance).flatten(0, 1),
            batch.image_class.clamp(min=0).flatten(),
            reduction="none",
            label_smoothing=LABEL_SMOOTHING,
        )
        has_class = is_usable & (batch.image_class >= 0)
        class_loss = _compute_masked_mean(class_losses, has_class.flatten())
        return {"pose": POSE_WEIGHT * pose_loss, "action": IMAGE_CLASS_WEIGHT * class_loss}


def compute_visual_action_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Both are [B, N, classes]; a label is NaN if unknown. Any posture not ruled out is correct."""
    posture_logits, other_logits = split_postures(logits)
    posture_labels, other_labels = split_postures(labels)
    log_probabilities = posture_logits.log_softmax(-1) - (posture_labels == 0) * MASK_LOGIT
    posture_loss = -log_probabilities.logsumexp(-1).sum()
    is_labelled = ~other_labels.isnan()
    other_loss = functional.binary_cross_entropy_with_logits(
        other_logits, other_labels.nan_to_num(), is_labelled.float(), reduction="sum"
    )
    return VISUAL_ACTION_WEIGHT * (posture_loss + other_loss) / len(logits)


def compute_drift_loss(logits: Tensor, teacher_logits: Tensor, is_person: Tensor) -> Tensor:
    """Cross-entropy against a teacher's visual actions, for the entries with `is_person` [B, N]."""
    posture_logits, other_logits = split_postures(logits)
    soft_targets = compute_visual_action_probabilities(teacher_logits)
    posture_targets, other_targets = split_postures(soft_targets)
    posture_losses = -(posture_targets * posture_logits.log_softmax(-1)).sum(-1)
    other_losses = functional.binary_cross_entropy_with_logits(
        other_logits, other_targets, reduction="none"
    )
    return _compute_masked_mean(posture_losses + other_losses.sum(-1), is_person)
