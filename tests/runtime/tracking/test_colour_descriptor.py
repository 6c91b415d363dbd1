import cv2
import numpy as np
import pytest

from par_runtime.tracking import compute_colour_descriptors


def sample_with_opencv(image, box):
    height, width = image.shape[:2]
    x1, y1, x2, y2 = box.astype(float)
    x = (x1 + np.linspace(0.32, 0.68, 4) * (x2 - x1)) * width
    y = (y1 + np.linspace(0.18, 0.85, 12) * (y2 - y1)) * height
    maps = np.float32(np.meshgrid(x, y))
    samples = cv2.remap(image, *maps, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return samples.reshape(4, 12, 3).mean(1).ravel() / 255


def test_the_samples_are_the_nearest_pixels_of_a_strided_read_only_image(rng):
    image = rng.integers(0, 256, (90, 160, 3), np.uint8)[::2, ::-2]
    image.flags.writeable = False
    corners = rng.uniform(-0.3, 1.1, (30, 2))
    boxes = np.float32(np.hstack([corners, corners + rng.uniform(0, 0.5, (30, 2))]))
    expected = np.array([sample_with_opencv(image.copy(), box) for box in boxes])
    assert compute_colour_descriptors(image, boxes) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30, -1e30])
def test_any_coordinate_samples_within_the_image(value):
    image = np.full((1, 1, 3), 255, np.uint8)
    assert compute_colour_descriptors(image, np.array([[0, value, value, 1]])) == pytest.approx(1)


def test_no_boxes_give_no_descriptors():
    image = np.zeros((4, 4, 3), np.uint8)
    assert compute_colour_descriptors(image, np.zeros((0, 4))).shape == (0, 12)


@pytest.mark.parametrize(
    ("image_shape", "box_shape"), [((0, 4, 3), (1, 4)), ((4, 4, 1), (1, 4)), ((4, 4, 3), (1, 3))]
)
def test_wrong_shapes_are_rejected(image_shape, box_shape):
    with pytest.raises(ValueError, match="must have shape"):
        compute_colour_descriptors(np.zeros(image_shape, np.uint8), np.zeros(box_shape))
