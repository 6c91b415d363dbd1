import cv2
import numpy as np
import pytest

from par_runtime.sources import read_image
from par_runtime.sources.pixel_range import PixelRangeConverter

GRADIENT = np.tile(np.arange(256), (64, 1))
THERMAL = (GRADIENT * 4 + 29_000).astype(np.uint16)


def get_max_error(image, expected):
    assert image.dtype == np.uint8 and image.shape == (*expected.shape, 3)
    return abs(image - expected[..., None].astype(int)).max()


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize(
    ("suffix", "dtype", "gain", "offset"),
    [
        (".png", np.uint16, 4, 29_000),
        (".png", np.uint16, 16, 0),
        (".tif", np.uint16, 64, 0),
        (".tif", np.int16, 2, -300),
        (".tif", np.float32, 0.1, 285),
        (".tif", np.float32, 1 / 255, 0),
        (".tif", np.float64, 1e-4, 0.5),
    ],
)
def test_narrow_range_is_stretched(tmp_path, suffix, dtype, gain, offset, channel_count):
    path = tmp_path / f"image{suffix}"
    cv2.imwrite(path, np.dstack([GRADIENT * gain + offset] * channel_count).astype(dtype))
    assert get_max_error(read_image(path), GRADIENT) <= 1


@pytest.mark.parametrize(("dtype", "gain", "divisor"), [(np.uint16, 257, 2), (np.uint8, 1, 16)])
def test_ordinary_image_keeps_its_exposure(tmp_path, dtype, gain, divisor):
    expected = GRADIENT // divisor + 40
    cv2.imwrite(tmp_path / "image.png", (expected * gain).astype(dtype))
    assert get_max_error(read_image(tmp_path / "image.png"), expected) == 0


@pytest.mark.parametrize("missing_value", [np.uint16(0), np.uint16(65_535), np.nan, np.inf])
def test_missing_data_does_not_widen_the_range(missing_value):
    image = THERMAL.astype(type(missing_value))
    image[:20] = missing_value
    assert get_max_error(PixelRangeConverter().convert_image(image)[20:], GRADIENT[20:]) <= 1


def test_hot_object_causes_no_flicker():
    converter = PixelRangeConverter()
    with_object = THERMAL.copy()
    with_object[:8] = 31_000
    frames = [converter.convert_image(image)[8:] for image in [THERMAL, with_object] * 3]
    assert abs(np.diff(np.array(frames, int), axis=0)).max() <= 5


@pytest.mark.parametrize("first_frame", [THERMAL * 0, THERMAL + 5000, GRADIENT * 257])
def test_range_is_reset_after_a_discontinuity(first_frame):
    converter = PixelRangeConverter()
    converter.convert_image(first_frame.astype(np.uint16))
    assert get_max_error(converter.convert_image(THERMAL), GRADIENT) <= 1
