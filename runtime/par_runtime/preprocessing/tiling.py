"""Splitting frames of any shape into tiles for a detector that has one input size."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from par_runtime.core import Array, Size, compute_iou, wrap_boxes

TILE_OVERLAP = 0.25  # fraction of a tile's width
SAME_TILE_DUPLICATE_IOU = 0.75  # high, since people may stand behind each other
CROSS_TILE_DUPLICATE_IOU = 0.4


class TileGrid:
    """For frames of one `size`, whose aspect ratio may change by a factor of up to `max_stretch`.

    A frame too wide for that is split into overlapping tiles, and one too narrow is padded. A
    panorama's last tile wraps around to its first.
    """

    def __init__(self, size: Size, input_size: Size, max_stretch: float, panorama: bool) -> None:
        self._size = size
        self._input_size = input_size
        self._panorama = panorama
        width, height = size
        unstretched_width = height * input_size[0] / input_size[1]
        # Tiles advance by their non-overlapping part. Without wrapping, the last overlap is extra.
        step = 1 - TILE_OVERLAP
        extra = 0 if panorama else TILE_OVERLAP
        width_in_tiles = width / (unstretched_width * max_stretch)
        tile_count = max(1, math.ceil((width_in_tiles - extra) / step - 1e-9))
        self._tile_width = min(math.ceil(width / (tile_count * step + extra)), 2 * width)
        last_start = width - (width / tile_count if panorama else self._tile_width)
        self._starts = np.linspace(0, last_start, tile_count).round().astype(int).tolist()
        filled_fraction = min(1, self._tile_width * max_stretch / unstretched_width)
        self._filled_width = max(1, round(input_size[0] * filled_fraction))

    def split_image(self, image: Array) -> Iterator[Array]:
        width, height = self._input_size
        for start in self._starts:
            region = image[:, start : start + self._tile_width]
            if missing_columns := self._tile_width - region.shape[1]:
                region = np.hstack([region, image[:, :missing_columns]])
            # Bilinear downscaling by more than two would skip pixels.
            method = cv2.INTER_AREA if len(region) > 2 * height else cv2.INTER_LINEAR
            resized = cv2.resize(region, (self._filled_width, height), interpolation=method)
            tile = np.zeros((height, width, 3), np.uint8)
            tile[:, : self._filled_width] = resized
            yield tile

    def _convert_detections(self, start: int, fractions: Array, scores: Array) -> Array:
        """Return rows of box, score and `start`, without those that a neighbour covers better."""
        height = self._size[1]
        scale = (self._tile_width * self._input_size[0] / self._filled_width, height) * 2
        boxes = (fractions * scale).clip(0, (self._tile_width, height) * 2)
        centres = boxes[:, ::2].mean(1)
        margin = TILE_OVERLAP * self._tile_width / 4
        is_kept = (boxes[:, 2:] - boxes[:, :2] > 1).all(1)
        if self._panorama or start > 0:
            is_kept &= centres > margin
        if self._panorama or start < self._starts[-1]:
            is_kept &= centres < self._tile_width - margin
        boxes[:, ::2] += start
        rows: Array = np.column_stack([boxes, scores, np.full(len(scores), start)])[is_kept]
        return rows

    def merge_detections(self, detections: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
        """Convert each tile's boxes, in fractions, and scores to the frame's, best first."""
        tiles = zip(self._starts, detections, strict=True)
        rows = np.concatenate([self._convert_detections(start, *tile) for start, tile in tiles])
        rows = rows[np.argsort(-rows[:, 4], kind="stable")]
        boxes, scores, starts = rows[:, :4], rows[:, 4], rows[:, 5]
        is_same_tile = starts[:, None] == starts
        thresholds = np.where(is_same_tile, SAME_TILE_DUPLICATE_IOU, CROSS_TILE_DUPLICATE_IOU)
        is_duplicate = compute_iou(boxes, boxes) > thresholds
        if self._panorama:
            width = self._size[0]
            shifted = boxes + np.array([width, 0, width, 0])
            overlaps_across_seam = compute_iou(shifted, boxes) > CROSS_TILE_DUPLICATE_IOU
            is_duplicate |= overlaps_across_seam | overlaps_across_seam.T
            boxes = wrap_boxes(boxes, width)
        is_kept = ~np.tril(is_duplicate, -1).any(1)
        return boxes[is_kept], scores[is_kept]
