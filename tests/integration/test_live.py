"""Live streams from real servers on loopback."""

import functools
import http.server
import itertools
import logging
import signal
import threading
import time
import traceback
from contextlib import closing

import pytest

from par_runtime import Recognizer, SourceError, read_frames
from support.commands import launch_par_run, parse_json_lines
from support.fake_allocator import install_recording_allocator
from support.media import count_frames, make_numbered_frames, read_frame_number, write_video
from tools.streams import PASSWORD, SERVER_KINDS, Server, has_rtsp_server
from tools.streams.camera import measure_frame_age

SERVER_FPS = 30
TEST_TIMEOUT_SECONDS = 90


@pytest.fixture(params=SERVER_KINDS)
def server(request):
    if request.param == "rtsp" and not has_rtsp_server():
        pytest.skip("needs Debian's gir1.2-gst-rtsp-server-1.0, which ./check installs as root")
    with Server(request.param, SERVER_FPS) as stream_server:
        yield stream_server


@pytest.fixture
def read_server_frames(server):
    """`read_frames` on the server's URL. It stops after a timeout, so that no test hangs."""
    stop = threading.Event()
    timer = threading.Timer(TEST_TIMEOUT_SECONDS, stop.set)
    timer.start()
    yield functools.partial(read_frames, server.url, stop=stop)
    timer.cancel()


def read_frame_captured_after(frames, monotonic_time):
    return next(
        frame
        for frame in frames
        if time.monotonic() - measure_frame_age(frame.image) >= monotonic_time
    )


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)


def test_slow_consumer_gets_the_latest_frame_and_the_dropped_count(server, read_server_frames):
    server.start()
    with closing(read_server_frames()) as frames:
        first = read_frame_captured_after(frames, time.monotonic() + 0.2)
        time.sleep(2)
        second = next(frames)
    interval = measure_frame_age(first.image) - measure_frame_age(second.image)
    assert second.index == first.index + 1
    assert interval > 1
    assert second.time - first.time == pytest.approx(interval, rel=0.3)
    assert second.dropped + 1 == pytest.approx(SERVER_FPS * interval, rel=0.3)


def test_reconnects_to_a_server_restarted_at_another_size(
    server, read_server_frames, model, caplog
):
    caplog.set_level(logging.DEBUG)
    server.start()
    recognizer = Recognizer(model)
    with closing(read_server_frames()) as frames:
        before = next(frames)
        recognizer(before.image, before.time)
        server.kill()
        time.sleep(1)
        server.start("320x240")
        after = next(frame for frame in frames if frame.image.shape == (240, 320, 3))
    assert recognizer(after.image, after.time).size == (320, 240)
    assert after.time >= before.time + 1
    assert caplog.text.count("reconnected after") == 1
    assert PASSWORD not in caplog.text


def test_frame_size_may_change_within_a_connection(server, read_server_frames):
    server.start("640x360", "352x288")
    with closing(read_server_frames()) as frames:
        shapes = (shape for shape, _ in itertools.groupby(frame.image.shape for frame in frames))
        assert set(itertools.islice(shapes, 3)) == {(360, 640, 3), (288, 352, 3)}


def test_pinned_frames_of_a_stream_come_from_allocate_frame(
    server, read_server_frames, monkeypatch
):
    allocator = install_recording_allocator(monkeypatch)
    server.start("640x360", "360x288")
    with closing(read_server_frames(pinned=True)) as frames:
        for width in (640, 360):  # converted in place, and copied
            image = next(frame.image for frame in frames if frame.image.shape[1] == width)
            assert allocator.has_allocated(image)
            assert measure_frame_age(image) < TEST_TIMEOUT_SECONDS


def test_reconnects_after_a_stalled_server_times_out(server, read_server_frames, caplog):
    server.start()
    with closing(read_server_frames(timeout=3)) as frames:
        next(frames)
        server.stall()
        wait_until(lambda: "reconnecting" in caplog.text)
        server.resume()
        read_frame_captured_after(frames, time.monotonic() + 1)
    assert "reconnected after" in caplog.text


def test_connection_errors_name_the_stream_without_its_password(server, read_server_frames):
    with pytest.raises(SourceError, match="cannot open it") as open_error:
        next(read_server_frames())
    server.start()
    frames = read_server_frames(reconnect=0.5)
    next(frames)
    server.kill()
    with pytest.raises(SourceError, match=r"//127\.0\.0\.1:\d+/live") as reconnect_error:
        list(frames)
    for error_info in (open_error, reconnect_error):
        assert PASSWORD not in "".join(traceback.format_exception(error_info.value))


def test_par_run_reconnects_and_exits_cleanly_during_an_outage(server, tmp_path):
    server.start()
    outputs = {"--video-out": "a.mp4", "--timeline-out": "t.png", "--report": "r.json"}
    output_arguments = itertools.chain.from_iterable(outputs.items())
    with launch_par_run(server.url, "-o", "-", *output_arguments, cwd=tmp_path) as process:
        try:
            lines = [process.stdout.readline() for _ in range(5)]
            server.kill()
            server.start("320x240")
            while lines[-1] and '"size": [320, 240]' not in lines[-1]:
                lines.append(process.stdout.readline())
            server.kill()
        finally:
            process.terminate()
        stdout = "".join(lines) + process.stdout.read()
        stderr = process.stderr.read()
    records = parse_json_lines(stdout)
    assert process.returncode == 128 + signal.SIGTERM
    assert all("dropped" in record for record in records)
    assert count_frames(tmp_path / "a.mp4") == len(records)
    assert "reconnected" in stderr
    assert PASSWORD not in stdout + stderr
    for name in outputs.values():
        assert PASSWORD.encode() not in (tmp_path / name).read_bytes()


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_file_on_a_web_server_is_read_completely_and_once(tmp_path, name):
    frame_count = 10
    write_video(tmp_path / name, make_numbered_frames(frame_count))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as file_server:
        threading.Thread(target=file_server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{file_server.server_port}/{name}"
        frames = list(itertools.islice(read_frames(url), frame_count + 1))
        file_server.shutdown()
    assert [read_frame_number(frame.image) for frame in frames] == list(range(frame_count))


def test_par_run_interleaves_two_streams():
    with Server("mpegts") as first_server, Server("mpjpeg") as second_server:
        first_server.start()
        second_server.start("320x240")
        with launch_par_run(first_server.url, second_server.url, "-o", "-") as process:
            records = (parse_json_lines(line)[0] for line in itertools.islice(process.stdout, 3000))
            keys = ((record["stream"], record["size"][0]) for record in records)
            alternating_keys = [key for key, _ in itertools.islice(itertools.groupby(keys), 10)]
            process.terminate()
            process.communicate()
    assert len(alternating_keys) == 10
    assert set(alternating_keys) == {(0, 640), (1, 320)}


@pytest.mark.parametrize("server", ["rtsp"], indirect=True)
def test_wrong_password_is_not_retried_at_launch(server, caplog):
    server.start()
    with pytest.raises(SourceError, match="401"):
        next(read_frames(server.url.replace(PASSWORD, "wrong"), reconnect=TEST_TIMEOUT_SECONDS))
    assert not caplog.text
