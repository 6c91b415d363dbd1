import numpy as np
import pytest

from par_runtime.tracking import CameraMotionEstimator, StaticCameraDetector
from par_runtime.tracking.pixel_grid import PixelGrid


def subsample(image, stride):
    view = image[::stride, ::stride]
    view.flags.writeable = False
    return view


@pytest.mark.parametrize("stride", [1, 2])
def test_a_pan_is_measured_and_a_static_camera_or_a_cut_gives_none(demo, rng, stride):
    estimator = CameraMotionEstimator()

    def estimate_shift(image):
        return estimator.update(subsample(image[:290, :520], stride), stride)

    x, y = rng.integers(20, 60, 2)
    assert estimate_shift(demo[0].image) is None
    assert estimate_shift(demo[5].image) is None
    shift = estimate_shift(demo[5].image[y:, x:])
    assert np.multiply(shift, (520, 290)) == pytest.approx([-x, -y], abs=2)
    assert estimate_shift(rng.integers(0, 255, (290, 520, 3), np.uint8)) is None


def test_the_image_size_may_change(demo):
    estimator = CameraMotionEstimator()
    for width, height in [(200, 100), (520, 290), (300, 200)]:
        assert estimator.update(demo[0].image[:height, :width]) is None
        shift = estimator.update(demo[0].image[:height, 12 : 12 + width])
        assert np.multiply(shift, (width, height)) == pytest.approx([-12, 0], abs=2)


@pytest.mark.parametrize("shape", [(0, 0, 3), (1, 1, 3), (40, 900, 3)])
def test_a_small_image_gives_no_shift(rng, shape):
    estimator = CameraMotionEstimator()
    for _ in range(2):
        assert estimator.update(rng.integers(0, 255, shape, np.uint8)) is None


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(("pan_speed", "is_static"), [(0, True), (10, False), (100, False)])
def test_a_static_camera_is_distinguished_from_a_panning_one(demo, pan_speed, is_static, stride):
    detector = StaticCameraDetector()
    for frame in demo[:45]:
        image = np.roll(frame.image, round(pan_speed * frame.time), 1)
        static_seconds = detector.update(subsample(image, stride), frame.time, stride)
    assert (static_seconds > 1) == is_static


def test_the_grid_holds_the_green_channel_of_the_last_two_images(rng):
    grid = PixelGrid()
    step = rng.integers(1, 9)
    images = rng.integers(0, 256, (3, *rng.integers(1, 50, 2), 3), np.uint8)
    for image in images:
        grid.sample(image, step)
    assert np.array_equal(grid.previous, images[1, ::step, ::step, 1])
    assert np.array_equal(grid.current, images[2, ::step, ::step, 1])


@pytest.mark.parametrize(("channel_count", "stride"), [(1, 1), (3, 0), (3, -1), (3, 5)])
def test_a_wrong_channel_count_or_stride_is_rejected(channel_count, stride):
    with pytest.raises(ValueError, match=r"channels|stride"):
        CameraMotionEstimator().update(np.zeros((9, 9, channel_count), np.uint8), stride)
