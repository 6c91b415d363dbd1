"""Reconnection and packet dropping, with fake cameras, connections and clocks."""

import math
import threading

import cv2
import numpy as np
import pytest

from par_runtime import SourceError, read_frames
from par_runtime.sources.lazy_frame import LazyFrame
from par_runtime.sources.live_capture import PacketDropPolicy
from par_runtime.sources.live_reader import read_with_reconnection


@pytest.mark.parametrize("device", [0, "/dev/v4l/by-id/usb-camera"])
def test_unplugged_camera_is_reopened(monkeypatch, device):
    """The fake camera delivers a frame, is absent, delivers another, and then stays absent."""
    brightness_by_connection = iter([[1], [], [2]])

    class FakeVideoCapture:
        def __init__(self, opened_device, *_):
            assert opened_device == device
            self._brightness_values = next(brightness_by_connection, [])

        def read(self):
            if not self._brightness_values:
                return False, None
            return True, np.full((8, 8, 3), self._brightness_values.pop(), np.uint8)

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", FakeVideoCapture)
    frames = []
    with pytest.raises(SourceError, match=f"camera {device}: cannot open it"):
        frames.extend(read_frames(device, reconnect=1))
    assert frames[-1].image.max() == 2
    assert frames[-1].time > 0.5
    assert sum(1 + frame.dropped for frame in frames) == 2


def test_retry_delay_doubles_up_to_a_limit_and_resets_after_a_frame():
    frame_counts = iter([1, 0, 0, 0, 0, 1, 0])
    delays = []

    def connect():
        yield from [LazyFrame(None, 0.0)] * next(frame_counts)
        raise SourceError("disconnected")

    def record_delay(seconds):
        delays.append(seconds)
        return len(delays) == 7

    closed = threading.Event()
    closed.wait = record_delay
    list(read_with_reconnection("camera", connect(), connect, math.inf, closed))
    assert delays == [0.25, 0.5, 1, 2, 2, 0.25, 0.5]


@pytest.mark.parametrize(
    ("decode_seconds", "keyframe_interval"), [(0.02, 30), (0.05, 30), (0.2, 30), (0.05, 1)]
)
def test_slow_decoder_drops_packets_and_has_bounded_lag(decode_seconds, keyframe_interval):
    """Simulates one hour of a stream."""
    fps = 30
    packet_count = 3600 * fps
    policy = PacketDropPolicy()
    clock = 0.0
    lags = []
    has_reference_frame = True
    for index in range(packet_count):
        arrival_time = index / fps
        is_keyframe = index % keyframe_interval == 0
        read_seconds = max(arrival_time - clock, 0)
        clock += read_seconds
        is_decoded = policy.should_decode(read_seconds, is_keyframe)
        if is_decoded:
            assert has_reference_frame or is_keyframe
            policy.record_decode_time(decode_seconds)
            clock += decode_seconds
            lags.append(clock - arrival_time)
        has_reference_frame = is_decoded
    assert max(lags) < 0.7
    if decode_seconds < 1 / fps:
        assert len(lags) == packet_count
    else:
        assert len(lags) > 10_000


def test_camera_that_is_absent_at_launch_is_awaited_and_configured(monkeypatch, caplog):
    availability = iter([False, True])
    properties = {}

    class FakeVideoCapture:
        set = properties.__setitem__
        get = properties.__getitem__

        def __init__(self, _):
            self._is_available = next(availability)

        def read(self):
            return self._is_available, np.zeros((48, 64, 3), np.uint8)

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", FakeVideoCapture)
    mode = {"camera_size": (1280, 720), "camera_fps": 30, "camera_format": "mjpg"}
    next(read_frames(0, reconnect=30, **mode))
    assert list(properties.items()) == [
        (cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG")),
        (cv2.CAP_PROP_FRAME_WIDTH, 1280),
        (cv2.CAP_PROP_FRAME_HEIGHT, 720),
        (cv2.CAP_PROP_FPS, 30),
    ]
    assert "it delivers 64x48, not 1280x720" in caplog.text
