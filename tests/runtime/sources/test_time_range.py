import math

import cv2
import numpy as np
import pytest

from par_runtime import InputError, SourceError, read_frames
from support.media import make_numbered_frames, read_frame_number, write_video

FPS = 10
IMAGES = make_numbered_frames(8)


@pytest.fixture(params=["video", "directory"])
def recording(request, tmp_path):
    if request.param == "video":
        return write_video(tmp_path / "a.mp4", IMAGES, fps=FPS)
    for index, image in enumerate(IMAGES):
        cv2.imwrite(str(tmp_path / f"{index}.png"), image)
    return tmp_path


@pytest.mark.parametrize(
    ("start", "end", "expected_indices"),
    [(0.3, 0.6, [3, 4, 5]), (0.55, None, [6, 7]), (None, 0.2, [0, 1]), (0.7, 99, [7])],
)
def test_range_keeps_the_indices_and_times_of_the_source(recording, start, end, expected_indices):
    frames = list(read_frames(recording, start=start, end=end))
    assert [frame.index for frame in frames] == expected_indices
    assert [read_frame_number(frame.image) for frame in frames] == expected_indices
    assert [frame.time for frame in frames] == [index / FPS for index in expected_indices]


def test_range_uses_the_overridden_frame_rate(recording):
    assert [frame.index for frame in read_frames(recording, 2, start=1, end=2)] == [2, 3]


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [(5, None, "its last frame is at 0.7 s"), (0.31, 0.39, "no frames from start")],
)
def test_range_without_frames_is_an_error(recording, start, end, message):
    with pytest.raises(SourceError, match=message):
        list(read_frames(recording, start=start, end=end))


@pytest.mark.parametrize(
    ("start", "end"), [(-1, None), (math.nan, None), (2, 1), (1, 1), (None, 0), (0, math.nan)]
)
def test_invalid_range_is_rejected(start, end):
    with pytest.raises(InputError, match="must be finite"):
        read_frames("demo", start=start, end=end)


def test_end_stops_a_camera_during_an_outage(monkeypatch):
    results = iter([(True, np.zeros((8, 8, 3), np.uint8))])

    class FakeVideoCapture:
        def read(self):
            return next(results, (False, None))

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", lambda _: FakeVideoCapture())
    assert len(list(read_frames(0, end=0.2, reconnect=10))) == 1
