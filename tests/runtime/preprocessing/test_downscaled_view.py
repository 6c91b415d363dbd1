import numpy as np
import pytest

from par_runtime.preprocessing import create_downscaled_view


@pytest.mark.parametrize("size", [(480, 352), (320, 544), (2016, 256)])
def test_a_large_persons_box_matches_their_pixels_in_the_view(size, rng):
    x, y = rng.integers(0, np.subtract(size, 230))
    boxes = np.array([[0, 0, 30, 80], [x, y, x + 220, y + 230]]) / (size * 2)
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    pixels[y : y + 230, x : x + 220] = 255
    view = create_downscaled_view(boxes, size, 256)
    image = view.render(pixels)
    rows, columns = image[..., 0].nonzero()
    assert (view.person_indices.tolist(), image.shape) == ([1], (256, 256, 3))
    expected = [min(columns), min(rows), max(columns), max(rows)]
    assert 256 * view.boxes[0] == pytest.approx(expected, abs=2)


def test_small_people_and_those_outside_the_view_are_excluded():
    size = (2016, 256)
    boxes = np.array([[0, 0, 220, 250], [1500, 0, 1750, 250], [1700, 0, 1750, 200]]) / (size * 2)
    assert create_downscaled_view(boxes, size, 256).person_indices.tolist() == [1]
    assert create_downscaled_view(boxes[2:], size, 256) is None
    assert create_downscaled_view(boxes[:0], size, 256) is None
