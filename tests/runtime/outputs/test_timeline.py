import cv2
import numpy as np
import pytest

from par_runtime.outputs.timeline import MAX_FINISHED_ROWS, Timeline
from support.events import collect_events, generate_random_events

PLOT_LEFT = 190
PLOT_WIDTH = 1170
FIRST_PERSON_ROW_Y = 85
SINGLE_LANE_ROW_HEIGHT = 24


def render_timeline(events, duration, start_time=0):
    timeline = Timeline()
    timeline.add_events(events)
    png = timeline.render_png("title", start_time + duration, start_time)
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)


@pytest.mark.parametrize("start_time", [0, 2])
def test_span_is_drawn_between_its_start_and_end_times(start_time):
    events = collect_events(lambda index: {"actions": {1: "walking"} if 25 <= index <= 50 else {}})
    image = render_timeline(events, duration=10, start_time=start_time)
    coloured_columns = np.flatnonzero(np.ptp(image[FIRST_PERSON_ROW_Y], axis=1) > 50)
    times = start_time + 10 * (coloured_columns[[0, -1]] - PLOT_LEFT) / PLOT_WIDTH
    assert times == pytest.approx([2.5, 5], abs=0.02)


def test_row_count_of_a_long_run_is_bounded():
    events = generate_random_events(np.random.default_rng(0), frame_count=20_000)
    height, _, _ = render_timeline(events, duration=4000).shape
    assert SINGLE_LANE_ROW_HEIGHT < height / MAX_FINISHED_ROWS < 50
