"""Dynamic assignment of cells to people, for the multi-scale head.

The cost and the number of positives follow RTMDet (Lyu et al. 2022). Only cells near a person's
centre are candidates, on the levels that suit their size.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from par_train.models import LEVEL_STRIDES, compute_iou_and_giou, split_boxes
from par_train.sampling.mosaic import MosaicBatch

# For each level, the range of a box's shorter side in pixels. Decoding keeps only local maxima, so
# neighbours must be two cells apart. The ranges overlap little, since each level reports a person.
SHORT_SIDE_RANGES = ((0, 48), (36, 120), (96, math.inf))
CANDIDATE_RADIUS = 3  # cells
MAX_POSITIVES = 10  # for each person
IOU_COST_WEIGHT = 3.0
DISTANCE_COST_BASE = 10.0
MIN_IOU = 1e-7  # under a logarithm


class Assignment(NamedTuple):
    """Each field is [B, M, MAX_POSITIVES]."""

    cell_indices: Tensor  # among the concatenated cells of all levels
    is_positive: Tensor


class _Candidates(NamedTuple):
    """Each field is [B, M, K]."""

    cell_indices: Tensor
    is_valid: Tensor
    centre_distances: Tensor  # in cells


def gather_cells(values: Tensor, cell_indices: Tensor) -> Tensor:
    """Return [B, M, K, ...] from `values` [B, cells, ...] at `cell_indices` [B, M, K]."""
    return values[torch.arange(len(values), device=values.device)[:, None, None], cell_indices]


def compute_quality_focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """The elementwise loss of Li et al. 2020, for soft `targets`."""
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return cross_entropy * (targets - logits.sigmoid()).square()


def _list_candidates(batch: MosaicBatch, map_sizes: list[int]) -> _Candidates:
    corners, sizes = split_boxes(batch.boxes[:, :, None])
    centres = corners + sizes / 2
    short_sides = sizes.amin(-1)
    steps = torch.arange(-CANDIDATE_RADIUS, CANDIDATE_RADIUS + 1, device=centres.device)
    offsets = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1).flatten(0, 1)
    is_nearest_cell = (offsets == 0).all(-1)  # A narrow box may contain no cell's centre.
    levels = []
    first_index = 0
    for stride, map_size, (min_side, max_side) in zip(
        LEVEL_STRIDES, map_sizes, SHORT_SIDE_RANGES, strict=True
    ):
        cells = (centres / stride).long() + offsets
        displacements = (cells + 0.5) * stride - centres
        is_inside_box = (displacements.abs() < sizes / 2).all(-1)
        suits_level = (
            batch.is_person[..., None] & (short_sides >= min_side) & (short_sides < max_side)
        )
        x, y = cells.clamp(0, map_size - 1).unbind(-1)
        is_valid = suits_level & (is_inside_box | is_nearest_cell)
        levels.append(
            (first_index + y * map_size + x, is_valid, displacements.norm(dim=-1) / stride)
        )
        first_index += map_size**2
    return _Candidates(*(torch.cat(field, -1) for field in zip(*levels, strict=True)))


@torch.no_grad()
def assign_cells(
    logits: Tensor, boxes: Tensor, batch: MosaicBatch, map_sizes: list[int]
) -> Assignment:
    """Assign the cells that predict `logits` [B, cells] and `boxes` [B, cells, 4].

    A person gets as many cells as the sum of their best IoUs. A cell that two people select goes to
    the one with the lower cost.
    """
    candidates = _list_candidates(batch, map_sizes)
    candidate_boxes = gather_cells(boxes, candidates.cell_indices)
    ious, _ = compute_iou_and_giou(candidate_boxes, batch.boxes[:, :, None])
    score_costs = compute_quality_focal_loss(gather_cells(logits, candidates.cell_indices), ious)
    iou_costs = -IOU_COST_WEIGHT * (ious + MIN_IOU).log()
    distance_costs = DISTANCE_COST_BASE ** (candidates.centre_distances - CANDIDATE_RADIUS)
    costs = (score_costs + iou_costs + distance_costs).where(candidates.is_valid, math.inf)

    best_ious = (ious * candidates.is_valid).topk(MAX_POSITIVES).values
    positive_counts = best_ious.sum(-1, keepdim=True).floor().clamp(min=1)
    costs, order = costs.topk(MAX_POSITIVES, largest=False)
    ranks = torch.arange(MAX_POSITIVES, device=costs.device)
    costs = costs.where(ranks < positive_counts, math.inf)
    cell_indices = candidates.cell_indices.gather(-1, order)

    min_costs = torch.full_like(logits, math.inf)
    min_costs = min_costs.scatter_reduce(1, cell_indices.flatten(1), costs.flatten(1), "amin")
    is_positive = (costs < math.inf) & (costs == gather_cells(min_costs, cell_indices))
    return Assignment(cell_indices, is_positive)
