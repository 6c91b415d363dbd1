"""Centre heatmap targets, and 3DMesh-GAR's loss on them (3.1.1, 3.1.4 and 3.1.5)."""

import torch
from torch import Tensor

from par_train.losses.body import BodyLoss
from par_train.models import MAP_STRIDE, split_boxes
from par_train.sampling.mosaic import MosaicBatch

REPULSION_STRENGTH = 0.2  # the fraction of their kernels' overlap by which each centre moves
TIE_BREAK_OFFSET = 1e-3  # cells for each index, so that coincident centres are separated too
MIN_DISTANCE = 1e-6  # of a divisor
MIN_KERNEL_SIZE = 2
KERNEL_SIZE_RANGE = 5
KERNEL_WIDTH_SIGMAS = 6
TORSO_KEYPOINTS = [5, 6, 11, 12]
BACKGROUND_WEIGHT = 0.1
MIN_FOREGROUND_VALUE = 0.1  # A cell whose target exceeds it is never ignored.
MIN_LABELLED_KEYPOINTS = 4


def repel_centres(centres: Tensor, radii: Tensor, is_person: Tensor) -> Tensor:
    """Push apart `centres` [B, M, 2] whose kernels, of `radii` [B, M] cells, touch.

    Otherwise people who overlap would share one peak. Only entries with `is_person` [B, M] push.
    """
    indices = torch.arange(centres.shape[1], device=centres.device)
    distinct_centres = centres + TIE_BREAK_OFFSET * indices[:, None]
    offsets = distinct_centres[:, :, None] - distinct_centres[:, None]
    distances: Tensor = offsets.norm(dim=-1)
    overlaps = (radii[:, :, None] + radii[:, None] + 1 - distances).clamp(min=0)
    weights = overlaps * is_person[:, None] / distances.clamp(min=MIN_DISTANCE)
    return centres + REPULSION_STRENGTH * (offsets * weights[..., None]).sum(2)


def render_gaussians(peak_cells: Tensor, sigmas: Tensor, is_person: Tensor, size: int) -> Tensor:
    """Return a Gaussian [B, M, size, size] for each of `peak_cells` [B, M, 2], as x and y.

    `sigmas` [B, M, 2] or [B, M, 1] are in cells. Entries without `is_person` [B, M] are zero.
    """
    offsets = torch.arange(size, device=peak_cells.device) - peak_cells[..., None]
    x_profiles, y_profiles = torch.exp(-0.5 * (offsets / sigmas[..., None]) ** 2).unbind(2)
    return (y_profiles * is_person[..., None])[..., None] * x_profiles[..., None, :]


def build_ignore_mask(batch: MosaicBatch, stride: int, size: int, margin: float) -> Tensor:
    """Return [B, size, size]: the cells centred within `margin` cells of an ignored box."""
    cell_centres = torch.arange(size, device=batch.boxes.device) + 0.5
    starts, ends = (batch.boxes[..., None] / stride).split(2, -2)
    is_inside = (cell_centres + margin > starts) & (cell_centres - margin < ends)
    in_columns, in_rows = is_inside.float().unbind(2)
    box_counts: Tensor = (in_rows * batch.ignore[..., None]).mT @ in_columns
    return box_counts > 0


def compute_kernel_sizes(boxes: Tensor, map_size: int) -> Tensor:
    """Eq. 1, for `boxes` [..., 4] in cells."""
    squared_diagonals = split_boxes(boxes)[1].square().sum(-1)
    return MIN_KERNEL_SIZE + squared_diagonals / (2 * map_size**2) * KERNEL_SIZE_RANGE


def build_centre_targets(batch: MosaicBatch, map_size: int) -> tuple[Tensor, Tensor]:
    """Return the heatmap [B, map_size, map_size], and each person's cell [B, M, 2] as x and y.

    A centre is the mean of the torso's labelled keypoints, or else the centre of the box.
    """
    boxes = batch.boxes / MAP_STRIDE
    torso_points, is_labelled = batch.keypoints[:, :, TORSO_KEYPOINTS].split([2, 1], -1)
    labelled_counts = is_labelled.sum(2)
    torso_centres = (torso_points * is_labelled).sum(2) / MAP_STRIDE / labelled_counts
    box_centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    centres = torch.where(labelled_counts > 0, torso_centres, box_centres)
    kernel_sizes = compute_kernel_sizes(boxes, map_size)
    cells = repel_centres(centres, kernel_sizes, batch.is_person).floor().clamp(0, map_size - 1)
    sigmas = (2 * kernel_sizes + 1) / KERNEL_WIDTH_SIGMAS
    gaussians = render_gaussians(cells, sigmas[..., None], batch.is_person, map_size)
    return gaussians.amax(1), cells.long()


def compute_centre_map_loss(
    centre_map: Tensor, parameter_maps: Tensor, batch: MosaicBatch, body_loss: BodyLoss
) -> dict[str, Tensor]:
    """`centre_map` has no sigmoid, as in ROMP, so its loss is a squared error."""
    map_size = centre_map.shape[-1]
    heatmap, cells = build_centre_targets(batch, map_size)
    ignore_mask = build_ignore_mask(batch, MAP_STRIDE, map_size, margin=0)
    weights = (BACKGROUND_WEIGHT + heatmap) * (~ignore_mask | (heatmap > MIN_FOREGROUND_VALUE))
    squared_errors = (centre_map[:, 0] - heatmap).square()
    centre_loss = (weights * squared_errors).sum() / batch.is_person.sum().clamp(min=1)

    has_pose = batch.is_person & (batch.keypoints[..., 2].sum(-1) >= MIN_LABELLED_KEYPOINTS)
    crop_indices = has_pose.nonzero()[:, 0]
    x, y = cells[has_pose].unbind(1)
    half_crop_size = MAP_STRIDE * map_size / 2
    points, is_labelled = batch.keypoints[has_pose].split([2, 1], -1)
    keypoints = torch.cat([points / half_crop_size - 1, is_labelled], -1)
    _, box_sizes = split_boxes(batch.boxes[has_pose])
    half_extents = box_sizes.amax(1, keepdim=True) / (2 * half_crop_size)
    parameters = parameter_maps[crop_indices, :, y, x]
    losses: dict[str, Tensor] = body_loss(parameters, keypoints, half_extents)
    return losses | {"centre": centre_loss}
