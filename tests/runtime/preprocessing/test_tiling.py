import cv2
import numpy as np
import pytest

from par_runtime.core.boxes import compute_iou
from par_runtime.preprocessing.tiling import TileGrid

INPUT_SIZE = (864, 576)


def detect_white_boxes(tile):
    """A perfect detector of white rectangles, as far as the tile shows them."""
    stats = cv2.connectedComponentsWithStats(np.uint8(tile[..., 0] > 127))[2][1:]
    boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]) / (INPUT_SIZE * 2)
    return boxes, np.minimum(stats[:, 4] / 1e5, 1)


@pytest.mark.parametrize("panorama", [False, True])
@pytest.mark.parametrize(
    "size", [(640, 480), (1280, 720), (480, 854), (2560, 1080), (3760, 480), (3840, 2160)]
)
def test_everyone_is_detected_once_at_the_right_position(size, panorama, rng):
    width, height = size
    box_width, image = round(0.12 * min(size)), np.zeros((height, width, 3), np.uint8)
    count = int(width / box_width / 1.7)
    lefts = (np.arange(count) * width / count).astype(int)
    lefts = (lefts + rng.integers(width)) % width if panorama else lefts + rng.integers(9)
    expected = np.array(
        [[x, height // 3, x + box_width, height // 3 + 2 * box_width] for x in lefts]
    )
    for x1, y1, x2, y2 in expected:
        image[y1:y2, np.arange(x1, x2) % width] = 255
    tiles = TileGrid(size, INPUT_SIZE, 1.25, panorama)
    boxes, scores = tiles.merge_detections(
        [detect_white_boxes(tile) for tile in tiles.split_image(image)]
    )
    assert len(boxes) == count
    assert compute_iou(expected, boxes + width * (boxes[:, :1] < 0)).max(1).min() > 0.9
    assert (np.diff(scores) <= 0).all()


@pytest.mark.parametrize(
    ("size", "count"), [((640, 480), 1), ((1920, 1080), 1), ((480, 854), 1), ((3760, 480), 6)]
)
def test_only_wide_frames_are_split_and_aspect_ratios_change_little(size, count):
    image = np.zeros((size[1], size[0], 3), np.uint8)
    image[50:250, 50:250] = 255
    tiles = list(TileGrid(size, INPUT_SIZE, 1.25, False).split_image(image))
    assert len(tiles) == count
    x1, y1, x2, y2 = detect_white_boxes(tiles[0])[0][0] * (INPUT_SIZE * 2)
    assert 0.79 < (x2 - x1) / (y2 - y1) < 1.26


def test_no_detections_merge_to_empty_arrays():
    boxes, scores = TileGrid((640, 480), INPUT_SIZE, 1.25, False).merge_detections(
        [(np.zeros((0, 4)), np.zeros(0))]
    )
    assert (boxes.shape, scores.shape) == ((0, 4), (0,))
