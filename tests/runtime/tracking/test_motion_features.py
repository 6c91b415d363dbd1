import numpy as np
import pytest

from par_runtime.tracking import MotionHistory, RowAllocator
from support.scenes import SIZE, make_box, make_street_boxes

LAGS = (1, 2, 4)


def compute_last_features(get_boxes, fps, seconds=5, size=SIZE, panorama=False, start_time=0.0):
    allocator = RowAllocator(4)
    history = MotionHistory(LAGS, panorama)
    for time in np.arange(round(seconds * fps) + 1) / fps:
        boxes = np.array(get_boxes(time))
        rows = allocator.allocate_rows(range(len(boxes)), start_time + time)
        features = history.update(rows, boxes, start_time + time, size)
    return features


@pytest.mark.parametrize("fps", [1, 7, 30, 60])
def test_velocity_is_in_body_heights_per_second_at_any_frame_rate(fps):
    motion = compute_last_features(make_street_boxes, fps)["motion"]
    assert motion[0, :, 0] == pytest.approx(130 / 200, abs=1e-4)
    assert motion[2, :, :4] == pytest.approx(0, abs=1e-6)
    assert motion[..., 4] == pytest.approx(1, abs=0.08)


def test_features_do_not_depend_on_resolution_or_start_time():
    expected = compute_last_features(make_street_boxes, 10)
    actual = compute_last_features(
        lambda time: make_street_boxes(time) * 3, 10, size=(3840, 2160), start_time=1.8e9
    )
    for name in expected:
        assert actual[name] == pytest.approx(expected[name], abs=1e-4)


def test_a_pan_appears_as_camera_velocity():
    def get_boxes(time):
        return [make_box(600 - 80 * time, 500, 100), make_box(900 - 80 * time, 500, 300)]

    motion = compute_last_features(get_boxes, 10)["motion"]
    assert motion[..., 0] == pytest.approx(motion[..., 5], abs=1e-5)
    assert motion[0, 0, 5] == pytest.approx(-0.8, abs=1e-4)


@pytest.mark.parametrize("count", [1, 2, 9, 255])
def test_camera_velocity_is_the_median_over_tracks_that_are_not_new(rng, count):
    velocities = rng.normal(0, 50, (count + 1, 2))

    def get_boxes(time):
        boxes = np.array(make_box(600, 400)) + time * np.tile(velocities, 2)
        return boxes if time == 5 else boxes[:count]

    camera_velocity = compute_last_features(get_boxes, 2)["motion"][:, 0, 5:]
    expected = np.tile(np.median(velocities[:count], 0) / 200, (count, 1))
    assert camera_velocity[:count] == pytest.approx(expected, abs=1e-6)
    assert not camera_velocity[count].any()


def test_a_young_track_reports_its_coverage_of_each_lag():
    assert not compute_last_features(make_street_boxes, 10, seconds=0)["motion"].any()
    motion = compute_last_features(make_street_boxes, 10, seconds=1)["motion"]
    assert motion[0, :, 4] == pytest.approx([1, 0.5, 0.25])


def test_velocity_is_continuous_across_a_panoramas_seam():
    features = compute_last_features(
        lambda time: [make_box((1000 + 100 * time) % 1280, 400)], 5, panorama=True
    )
    assert features["motion"][0, :, 0] == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize("panorama", [False, True])
def test_box_features_hold_the_foot_position_size_and_truncation(panorama):
    boxes = np.asfortranarray([[0, 72, 144, 360], [360, 360, 504, 720]], np.float32)
    features = compute_last_features(lambda _: boxes, 1, seconds=0, panorama=panorama)
    expected = np.array([[0.1, 0.5, 0.2, 0.4, not panorama, 0], [0.6, 1, 0.2, 0.5, 0, 1]])
    assert features["place"] == pytest.approx(expected)


def test_camera_velocity_is_zero_for_lags_within_static_seconds():
    allocator = RowAllocator(4)
    history = MotionHistory(LAGS, False)
    for time in range(5):
        rows = allocator.allocate_rows(range(3), time)
        motion = history.update(rows, make_street_boxes(time), time, SIZE, 2.5)["motion"]
    assert motion[0, :, 5] == pytest.approx([0, 0, 0.65])


@pytest.mark.parametrize("shape", [(1, 4), (3, 4), (2, 3)])
def test_boxes_of_the_wrong_shape_are_rejected(shape):
    rows = RowAllocator(4).allocate_rows([1, 2], 0)
    with pytest.raises(ValueError, match=r"shape \[2, 4\]"):
        MotionHistory(LAGS, False).update(rows, np.ones(shape), 0, SIZE)


@pytest.mark.parametrize("lags", [(), (0,), (-5, 1)])
def test_lags_must_be_positive(lags):
    with pytest.raises(ValueError, match="positive"):
        MotionHistory(lags, False)
