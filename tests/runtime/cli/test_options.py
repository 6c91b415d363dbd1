"""`--version`, and the options of `par-run` that select and configure its input."""

import http.server
import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from par_runtime.cli import bench, run
from par_runtime.cli.common import parse_time
from support.commands import invoke_command, parse_json_lines
from support.media import encode_video, write_video

FRAME_COUNT = 8


@pytest.fixture(scope="module")
def images(demo):
    return [frame.image for frame in demo[95 : 95 + FRAME_COUNT]]


@pytest.fixture(scope="module")
def encoded_clip(tmp_path_factory, images):
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", images, fps=10)


@pytest.fixture(autouse=True)
def _copy_clip_to_working_directory(tmp_path, monkeypatch, encoded_clip):
    monkeypatch.chdir(tmp_path)
    shutil.copy(encoded_clip, "clip.mp4")


def invoke_par_run(*arguments):
    return invoke_command(run.main, *arguments, "-o", "-")


def read_records(*arguments):
    result = invoke_par_run(*arguments)
    assert result.exit_code == 0, result.stderr
    return parse_json_lines(result.stdout)


@contextmanager
def serve_working_directory(tls_context=None):
    """Yield the URL of a server on loopback."""
    handler = http.server.SimpleHTTPRequestHandler
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls_context else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("command", [run.main, bench.main])
def test_version_needs_no_arguments(command):
    assert invoke_command(command, "--version").stdout == f"par-edge {version('par-edge')}\n"


def test_threshold_limits_the_reported_people():
    assert read_records("clip.mp4")[-1]["people"]
    assert not read_records("clip.mp4", "--threshold", 1)[-1]["people"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("clip.mp4 --threshold 0", "above 0 and at most 1"),
        ("clip.mp4 --threshold 50", "above 0 and at most 1"),
        ("clip.mp4 --threshold nan", "above 0 and at most 1"),
        ("clip.mp4 --start 1:75", "is not a time"),
        ("clip.mp4 --start 1:75:00", "is not a time"),
        ("clip.mp4 --start 1:00 --end 30", "after start (60 s), not 30 s"),
        ("0 --start 5", "this source is live"),
        ("0 --camera-size 720p", "is not a size"),
        ("0 --camera-fps 0", "camera_fps must be"),
        ("0 --camera-format MJPEG", "must be a FourCC"),
        ("clip.mp4 --ca-file clip.mp4", "not a PEM certificate file"),
    ],
)
def test_invalid_option_is_rejected_before_the_model_loads(monkeypatch, arguments, message):
    monkeypatch.delattr(run, "Model")
    result = invoke_par_run(*arguments.split())
    assert result.exit_code != 0
    assert message in result.stderr


@pytest.mark.parametrize(
    ("text", "expected_seconds"),
    [("1.5", 1.5), ("1:30", 90), ("90:00", 5400), ("1:02:03.5", 3723.5), ("1:08.04", 68.04)],
)
def test_time_is_parsed(text, expected_seconds):
    assert parse_time(text) == expected_seconds


def test_outputs_of_a_range_line_up_with_the_source():
    rows = [f"{number},7,{10 * number},50,40,120,1\n" for number in range(1, FRAME_COUNT + 1)]
    Path("boxes.txt").write_text("".join(rows))
    arguments = "clip.mp4 --start 0.3 --end 0:00.6 --boxes boxes.txt --mot-out tracks.txt "
    arguments += "--video-out out.mp4 --events-out events.jsonl --timeline-out timeline.png"
    result = invoke_par_run(*arguments.split())
    assert result.exit_code == 0
    assert "Warning" not in result.stderr
    records = parse_json_lines(result.stdout)
    assert [record["frame"] for record in records] == [3, 4, 5]
    assert [record["time"] for record in records] == [0.3, 0.4, 0.5]
    assert [record["people"][0]["box"][0] for record in records] == [40, 50, 60]
    assert np.loadtxt("tracks.txt", delimiter=",")[:, 0].tolist() == [4, 5, 6]
    with av.open("out.mp4") as container:
        assert [frame.time for frame in container.decode()] == pytest.approx([0, 0.1, 0.2])


def test_boxes_past_the_last_frame_are_reported_for_a_range():
    Path("boxes.txt").write_text("20,7,10,50,40,120,1\n")
    result = invoke_par_run("clip.mp4", "--start", 0.6, "--end", 99, "--boxes", "boxes.txt")
    assert f"ends at frame {FRAME_COUNT}," in result.stderr


def test_live_stream_takes_an_end_but_no_start(images):
    playlist_path = Path("live.m3u8").absolute()
    encode_video(playlist_path, images, "hls", hls_time="0.4", hls_flags="omit_endlist")
    with serve_working_directory() as url:
        assert "this source is live" in invoke_par_run(f"{url}/live.m3u8", "--start", 1).stderr
        assert read_records(f"{url}/live.m3u8", "--end", 2, "--timeout", 1)[-1]["time"] < 2


def test_camera_options_are_requested(monkeypatch, images):
    properties = {}
    results = iter([(True, images[0])])

    class FakeVideoCapture:
        set = properties.__setitem__
        get = properties.__getitem__

        def read(self):
            return next(results, (False, None))

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", lambda _: FakeVideoCapture())
    arguments = "0 --camera-size 1280x720 --camera-fps 25 --camera-format mjpg --end 0.2"
    assert len(read_records(*arguments.split())) == 1
    assert properties == {
        cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"MJPG"),
        cv2.CAP_PROP_FRAME_WIDTH: 1280,
        cv2.CAP_PROP_FRAME_HEIGHT: 720,
        cv2.CAP_PROP_FPS: 25,
    }


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl command")
def test_ca_file_trusts_a_self_signed_certificate(images):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem "
    command += "-subj /CN=camera -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificate.pem", "key.pem")
    encode_video(Path("clip.mkv"), images, "matroska")
    with serve_working_directory(context) as url:
        assert "certificate is not trusted" in invoke_par_run(f"{url}/clip.mkv").stderr
        assert len(read_records(f"{url}/clip.mkv", "--ca-file", "certificate.pem")) == FRAME_COUNT
