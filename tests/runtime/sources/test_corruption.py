"""Truncated and corrupt recordings, and intact ones that resemble them."""

import av
import numpy as np
import pytest

from par_runtime import SourceError, read_frames
from par_runtime.cli.run import main as par_run
from support.commands import invoke_command, parse_json_lines
from support.media import count_frames, write_video

FRAME_COUNT = 45
KEYFRAME_INTERVAL = 10
ENCODINGS = {  # the codec and the pixel format, by file name
    "h264.mp4": ("libx264", "yuv420p"),
    "hevc.mp4": ("libx265", "yuv420p"),
    "h264.mkv": ("libx264", "yuv420p"),
    "vp9.webm": ("libvpx-vp9", "yuv420p"),
    "h264.ts": ("libx264", "yuv420p"),
    "mjpeg.avi": ("mjpeg", "yuvj420p"),
    "mpeg4.avi": ("mpeg4", "yuv420p"),
}


def set_keyframe_interval(stream):
    stream.cctx.gop_size = KEYFRAME_INTERVAL


@pytest.fixture(scope="module", params=ENCODINGS)
def intact_video(request, tmp_path_factory, demo):
    path = tmp_path_factory.mktemp("intact") / request.param
    images = [frame.image[::3, ::3] for frame in demo[:FRAME_COUNT]]
    codec, pixel_format = ENCODINGS[path.name]
    return write_video(
        path, images, 15, codec, pixel_format, configure_stream=set_keyframe_interval
    )


def get_packet_offsets(path):
    with av.open(path) as container:
        return [packet.pos for packet in container.demux() if packet.size]


def write_truncated_copy(path, directory, packet_index, extra_bytes):
    """Return a copy of `path` that ends `extra_bytes` after the start of a packet."""
    length = get_packet_offsets(path)[packet_index] + extra_bytes
    truncated_path = directory / path.name
    truncated_path.write_bytes(path.read_bytes()[:length])
    return truncated_path


def read_until_error(path):
    """Return the frames before the `SourceError`, asserting that it gives their count and time."""
    frames = []
    pattern = rf"{path.name}: reading failed after \d+ frames, at"
    with pytest.raises(SourceError, match=pattern) as error_info:
        frames.extend(read_frames(path))
    assert f"after {len(frames)} frames, at {frames[-1].time:.2f} s" in str(error_info.value)
    return frames


def test_intact_file_yields_every_frame(intact_video):
    assert count_frames(intact_video) == FRAME_COUNT


@pytest.mark.parametrize("packet_index", [15, 30, FRAME_COUNT - 3])
@pytest.mark.parametrize("extra_bytes", [0, 30], ids=["between-frames", "within-a-frame"])
def test_truncated_file_yields_its_frames_and_reports_the_position(
    intact_video, tmp_path, packet_index, extra_bytes
):
    if intact_video.suffix == ".ts" and not extra_bytes:
        pytest.skip("a transport stream declares no length, so this one is valid")
    path = write_truncated_copy(intact_video, tmp_path, packet_index, extra_bytes)
    assert packet_index - 3 <= len(read_until_error(path)) <= packet_index


@pytest.mark.parametrize(
    "generate_bytes", [bytes, np.random.default_rng(0).bytes], ids=["zeros", "noise"]
)
def test_corruption_in_the_middle_is_detected(intact_video, tmp_path, generate_bytes):
    offsets = get_packet_offsets(intact_video)
    start = offsets[21] + 60
    end = offsets[25] + 60
    data = bytearray(intact_video.read_bytes())
    data[start:end] = generate_bytes(end - start)
    corrupt_path = tmp_path / intact_video.name
    corrupt_path.write_bytes(data)
    assert 15 <= len(read_until_error(corrupt_path)) <= 26


@pytest.mark.parametrize("intact_video", ["h264.mp4"], indirect=True)
def test_par_run_keeps_the_results_and_video_before_the_truncation(intact_video, tmp_path):
    path = write_truncated_copy(intact_video, tmp_path, packet_index=20, extra_bytes=30)
    result = invoke_command(par_run, path, "-o", "-", "--video-out", tmp_path / "out.mp4")
    record_count = len(parse_json_lines(result.stdout))
    assert result.exit_code == 1
    assert f"after {record_count} frames" in result.stderr
    assert count_frames(tmp_path / "out.mp4") == record_count > 15


def test_recording_may_begin_between_key_frames(tmp_path, demo):
    images = [frame.image[::3, ::3] for frame in demo[:30]]
    path = write_video(tmp_path / "a.ts", images, configure_stream=set_keyframe_interval)
    start = get_packet_offsets(path)[4]
    path.write_bytes(path.read_bytes()[start:])
    assert count_frames(path) == len(images) - KEYFRAME_INTERVAL


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_audio_longer_than_the_video_is_not_truncation(tmp_path, name):
    with av.open(tmp_path / name, "w") as container:
        video_stream = container.add_stream("mpeg4", 10, width=64, height=48)
        audio_stream = container.add_stream("aac", 8000, layout="mono")
        for _ in range(10):
            container.mux(video_stream.encode(av.VideoFrame.solid(64, 48)))
        samples = np.random.default_rng(0).uniform(-1, 1, (1, 32000)).astype(np.float32)
        audio_frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
        audio_frame.sample_rate = 8000
        audio_frame.pts = 0
        container.mux(video_stream.encode())
        container.mux(audio_stream.encode(audio_frame))
        container.mux(audio_stream.encode())
    assert count_frames(tmp_path / name) == 10


def test_file_without_a_duration_is_truncated_only_if_it_ends_within_a_frame(tmp_path):
    """Browsers write such files, and so does a recorder that is killed."""
    path = tmp_path / "a.webm"
    images = np.random.default_rng(0).integers(256, size=(9, 64, 96, 3), dtype=np.uint8)
    with av.open(path, "w", options={"live": "1"}) as container:
        stream = container.add_stream("libvpx-vp9", 10, {"crf": "10"}, width=96, height=64)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    assert count_frames(path) == 9
    path.write_bytes(path.read_bytes()[:-100])
    assert len(read_until_error(path)) == 8
