"""Box operations, and RoIAlign as GridSample, which TensorRT builds without a plugin."""

import torch
from torch import Tensor
from torch.nn import functional

MIN_AREA = 1e-6  # of a divisor


def split_boxes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the top left corners and the sizes, each [..., 2], of `boxes` [..., 4]."""
    top_left, bottom_right = boxes.split([2, 2], -1)
    return top_left, bottom_right - top_left


def roi_align(features: Tensor, boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """Take one bilinear sample at the centre of each bin of each box.

    features: [B, C, H, W]. boxes: [B, N, 4] as x1, y1, x2, y2 in fractions of the map; B may be
    left out if it is 1. Returns [B, N, C * rows * columns], or the same without B. The terms that
    do not depend on `size` are computed once in an exported graph.
    """
    rows, columns = size
    bin_y = (torch.arange(rows, device=boxes.device) + 0.5) / rows
    bin_x = (torch.arange(columns, device=boxes.device) + 0.5) / columns
    bins = torch.stack([bin_x.repeat(rows), bin_y.repeat_interleave(columns)], -1)
    corners, sizes = split_boxes(boxes)
    grid_shape = len(features), -1, 1, 2  # A grid runs from -1 to 1.
    grid = (2 * corners - 1).view(grid_shape) + sizes.view(grid_shape) * (2 * bins)
    samples = functional.grid_sample(features, grid, padding_mode="border", align_corners=False)
    sample_count = features.shape[1] * rows * columns
    return samples.transpose(1, 2).reshape(*boxes.shape[:-2], -1, sample_count)


def compute_cell_centres(level: Tensor) -> Tensor:
    """Return [2, rows * columns]: x and y in fractions of the map `level` [B, C, rows, columns]."""
    rows, columns = level.shape[2:]
    x = (torch.arange(columns, device=level.device) + 0.5) / columns
    y = (torch.arange(rows, device=level.device) + 0.5) / rows
    return torch.stack([x.expand(rows, -1), y[:, None].expand(-1, columns)]).flatten(1)


def compute_cell_size(level: Tensor) -> Tensor:
    """Return [2]: a cell's width and height in fractions of the map `level`."""
    return 2 * compute_cell_centres(level)[:, 0]


def compute_area(boxes: Tensor) -> Tensor:
    sizes = split_boxes(boxes)[1].clamp(min=0)
    return sizes[..., 0] * sizes[..., 1]


def compute_iou_and_giou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Return the IoU and the generalized IoU of boxes [..., 4], which are broadcast together."""
    minimum, maximum = torch.minimum(first, second), torch.maximum(first, second)
    intersection = compute_area(torch.cat([maximum[..., :2], minimum[..., 2:]], -1))
    hull = compute_area(torch.cat([minimum[..., :2], maximum[..., 2:]], -1)).clamp(min=MIN_AREA)
    union = (compute_area(first) + compute_area(second) - intersection).clamp(min=MIN_AREA)
    iou = intersection / union
    return iou, iou - 1 + union / hull
