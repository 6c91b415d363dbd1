"""The losses of the two detection heads. Crops and maps are square."""

import torch
from torch import Tensor
from torch.nn import functional

from par_train.losses.assignment import assign_cells, compute_quality_focal_loss, gather_cells
from par_train.losses.heatmaps import build_ignore_mask, render_gaussians, repel_centres
from par_train.models import (
    LEVEL_STRIDES,
    MAP_STRIDE,
    LevelPrediction,
    compute_iou_and_giou,
    decode_boxes,
    split_boxes,
)
from par_train.sampling.mosaic import MosaicBatch

IGNORE_MARGIN = 0.5  # cells: any cell that touches an ignored box is ignored

SIGMA_FRACTION = 0.09  # of a box's side
MIN_SIGMA = 0.45  # cells
REPULSION_RADIUS_SIGMAS = 2
MAX_CENTRE_SHIFT = 0.25  # of a box's side
FOCAL_EXPONENT = 2
PENALTY_REDUCTION_EXPONENT = 4
MIN_REGRESSION_VALUE = 0.05  # of the heatmap, at a cell that learns a box
CENTRE_HEAD_BOX_WEIGHT = 4

MULTI_SCALE_SCORE_WEIGHT = 3
MULTI_SCALE_BOX_WEIGHT = 5


def _render_person_gaussians(batch: MosaicBatch, map_size: int) -> Tensor:
    corners, sizes = split_boxes(batch.boxes / MAP_STRIDE)
    box_centres = corners + sizes / 2
    sigmas = (SIGMA_FRACTION * sizes).clamp(min=MIN_SIGMA)
    radii = REPULSION_RADIUS_SIGMAS * sigmas.amin(-1)
    centres = repel_centres(box_centres, radii, batch.is_person)
    max_shifts = MAX_CENTRE_SHIFT * sizes
    peak_cells = centres.clamp(box_centres - max_shifts, box_centres + max_shifts).floor()
    return render_gaussians(peak_cells, sigmas, batch.is_person, map_size)


def _compute_focal_loss(logits: Tensor, heatmap: Tensor, ignore_mask: Tensor) -> Tensor:
    """CenterNet's penalty-reduced focal loss, elementwise."""
    probabilities = logits.sigmoid()
    positive_losses = -functional.logsigmoid(logits) * (1 - probabilities) ** FOCAL_EXPONENT
    negative_losses = -functional.logsigmoid(-logits) * probabilities**FOCAL_EXPONENT
    negative_weights = (1 - heatmap) ** PENALTY_REDUCTION_EXPONENT * ~ignore_mask
    return torch.where(heatmap == 1, positive_losses, negative_weights * negative_losses)


def _compute_centre_head_loss(prediction: LevelPrediction, batch: MosaicBatch) -> dict[str, Tensor]:
    """Focal loss on a Gaussian about each centre; GIoU and box quality under that Gaussian."""
    assert prediction.quality_logits is not None
    map_size = prediction.score_logits.shape[-1]
    gaussians = _render_person_gaussians(batch, map_size)
    heatmap, person_indices = gaussians.max(1)
    ignore_mask = build_ignore_mask(batch, MAP_STRIDE, map_size, IGNORE_MARGIN)
    focal_losses = _compute_focal_loss(prediction.score_logits[:, 0], heatmap, ignore_mask)

    crop_indices = torch.arange(len(heatmap), device=heatmap.device)[:, None, None]
    gaussian_sums = gaussians.sum((2, 3)).clamp(min=1)[crop_indices, person_indices]
    weights = heatmap * (heatmap > MIN_REGRESSION_VALUE) / gaussian_sums
    boxes = decode_boxes(prediction.log_distances, MAP_STRIDE)
    ious, gious = compute_iou_and_giou(boxes, batch.boxes[crop_indices, person_indices])
    quality_losses = functional.binary_cross_entropy_with_logits(
        prediction.quality_logits[:, 0], ious.detach(), reduction="none"
    )
    person_count = batch.is_person.sum().clamp(min=1)
    return {
        "centre": focal_losses.sum() / person_count,
        "box": CENTRE_HEAD_BOX_WEIGHT * (weights * (1 - gious)).sum() / person_count,
        "quality": (weights * quality_losses).sum() / person_count,
    }


def _compute_multi_scale_loss(
    predictions: list[LevelPrediction], batch: MosaicBatch
) -> dict[str, Tensor]:
    """Quality focal loss towards each assigned cell's IoU, and GIoU weighted by that IoU."""
    map_sizes = [level.score_logits.shape[-1] for level in predictions]
    levels = []
    for level, stride, map_size in zip(predictions, LEVEL_STRIDES, map_sizes, strict=True):
        level_boxes = decode_boxes(level.log_distances, stride).flatten(1, 2)
        level_mask = build_ignore_mask(batch, stride, map_size, IGNORE_MARGIN).flatten(1)
        levels.append((level.score_logits.flatten(1), level_boxes, level_mask))
    logits, boxes, ignore_mask = (torch.cat(field, 1) for field in zip(*levels, strict=True))

    cell_indices, is_positive = assign_cells(logits, boxes, batch, map_sizes)
    ious, gious = compute_iou_and_giou(gather_cells(boxes, cell_indices), batch.boxes[:, :, None])
    weights = ious.detach() * is_positive
    targets = torch.zeros_like(logits)
    targets = targets.scatter_reduce(1, cell_indices.flatten(1), weights.flatten(1), "amax")
    score_losses = compute_quality_focal_loss(logits, targets) * (~ignore_mask | (targets > 0))
    total_weight = weights.sum().clamp(min=1)
    return {
        "score": MULTI_SCALE_SCORE_WEIGHT * score_losses.sum() / total_weight,
        "box": MULTI_SCALE_BOX_WEIGHT * (weights * (1 - gious)).sum() / total_weight,
    }


def compute_detection_loss(
    predictions: list[LevelPrediction], batch: MosaicBatch
) -> dict[str, Tensor]:
    if len(predictions) == 1:
        return _compute_centre_head_loss(predictions[0], batch)
    return _compute_multi_scale_loss(predictions, batch)
