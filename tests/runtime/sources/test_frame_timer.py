"""Capture times from timestamps that are reordered, invalid, restarted or missing."""

import pytest

from par_runtime.sources.frame_timer import FrameTimer


def get_times(timestamps, is_real_time=False):
    timer = FrameTimer(1.0, 16, is_real_time)
    released = [pair for item in enumerate(timestamps) for pair in timer.add_frame(*item)]
    indices, times = zip(*released, *timer.flush_frames(), strict=True)
    assert list(indices) == list(range(len(timestamps)))
    return list(times)


@pytest.mark.parametrize(
    "timestamps",
    [
        pytest.param([1, 4, 3, 5, 2, 8, 7, 9, 6], id="b-pyramid"),
        pytest.param([1, 3, 4, 5, 2, 7, 8, 9, 6], id="b-frames"),
        pytest.param([0, 1, 900, 3, 4, 5], id="forward-outlier"),
        pytest.param([0, 1, 5, 3, 4, 5, 6], id="small-outlier"),
        pytest.param([50, 51, 0, 53, 54], id="backward-outlier"),
        pytest.param([0, 1, 900, 901, 902, 5, 6], id="run-of-outliers"),
        pytest.param([900, 1, 2, 3], id="first-outlier"),
        pytest.param([0, 1, 2, 0, 1, 2, 3, 4, 5, 6, 7], id="restart"),
        pytest.param([2**32 - 2, 2**32 - 1, 0, 1], id="wraparound"),
        pytest.param([0, None, None, 3, None], id="missing"),
        pytest.param([None, None, 7, 8], id="first-missing"),
        pytest.param([0, 0, 0, 3, 3, 3, 6], id="coarse"),
    ],
)
def test_constant_frame_rate_is_recovered(timestamps):
    assert get_times(timestamps) == pytest.approx(range(len(timestamps)))


@pytest.mark.parametrize("timestamps", [[0, 1, 600, 601, 603], [0, 1, 7, 5, 8, 9]])
def test_gaps_are_preserved(timestamps):
    assert get_times(timestamps) == sorted(timestamps)


@pytest.mark.parametrize("outlier", [0, 9000])
def test_outlier_in_a_live_stream_costs_no_time(outlier):
    assert get_times([50, 51, outlier, 53, 54], is_real_time=True) == pytest.approx(range(5))
