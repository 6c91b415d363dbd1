"""From the detector's dense maps to one frame's boxes and scores, in few ONNX operators.

On a GPU each operator is a kernel launch. Terms that depend only on the input size are folded when
an engine is built. There is no matrix product, since TensorRT-RTX has none in fp32 for Turing.

Boxes are "signed": [4, N] with rows -x1, -y1, x2 and y2, in fractions of the image. Each row then
grows with the box, so an intersection is an elementwise minimum.
"""

import torch
from torch import Tensor
from torch.nn import functional

from par_runtime.core import MAX_PEOPLE
from par_train.models.detector.backbone import DetectorMaps
from par_train.models.detector.heads import decode_distances
from par_train.models.detector.ops import compute_cell_centres, compute_cell_size

DUPLICATE_IOU = 0.55


def select_peaks(peaks: Tensor, placeholders: Tensor) -> tuple[Tensor, Tensor]:
    """Return the scores and cell indices of the highest `peaks`, one for each placeholder row."""
    rank = torch.arange(placeholders.shape[0], device=placeholders.device)
    scores, cells = peaks.flatten().topk(MAX_PEOPLE)
    return scores.index_select(0, rank), cells.index_select(0, rank)


def _suppress_non_peaks(scores: Tensor) -> Tensor:
    """Zero the `scores` [1, 1, rows, columns] that are not the highest of their 3x3 cells."""
    return torch.where(scores == functional.max_pool2d(scores, 3, 1, 1), scores, 0)


def _decode_signed_boxes(levels: list[Tensor], cells: Tensor) -> Tensor:
    """Return the signed boxes at `cells` [N], which index the concatenated cells of `levels`.

    Each level is a map [1, 4, rows, columns] of log distances.
    """
    centres = torch.cat([compute_cell_centres(level) for level in levels], 1)
    signed_centres = torch.cat([-centres, centres]).index_select(1, cells)
    log_distances = torch.cat([level.reshape(4, -1) for level in levels], 1)
    distances = decode_distances(log_distances.index_select(1, cells))
    return signed_centres + distances * compute_cell_size(levels[0]).repeat(2)[:, None]


def find_duplicates(signed_boxes: Tensor) -> Tensor:
    """Mark the boxes whose IoU with an earlier one exceeds `DUPLICATE_IOU`."""
    starts, ends = torch.minimum(signed_boxes[:, :, None], signed_boxes[:, None]).split([2, 2])
    widths, heights = (starts + ends).relu().split([1, 1])
    intersections = widths * heights  # [1, N, N]
    areas = intersections.amax(-1)  # A box's largest intersection is with itself.
    # IoU > t is the same as intersection > t / (1 + t) * (area + other area).
    limits = areas * (DUPLICATE_IOU / (1 + DUPLICATE_IOU))
    is_duplicate: Tensor = (intersections - limits).tril(-1).amax(-1) > limits
    return is_duplicate.view(-1)


def detect_people(maps: DetectorMaps, placeholders: Tensor) -> tuple[Tensor, Tensor]:
    """Return boxes [N, 4] in fractions of the image, and scores [N], one for each placeholder.

    Scores fall from first to last, except that those of duplicates are negated.
    """
    peaks = [_suppress_non_peaks(level.compute_scores()).flatten() for level in maps.predictions]
    scores, cells = select_peaks(torch.cat(peaks), placeholders)
    signed_boxes = _decode_signed_boxes([level.log_distances for level in maps.predictions], cells)
    signs = 2 * (torch.arange(4, device=cells.device)[:, None] >= 2).float() - 1
    return (signed_boxes * signs).T, torch.where(find_duplicates(signed_boxes), -scores, scores)
