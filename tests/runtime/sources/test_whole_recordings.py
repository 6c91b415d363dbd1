"""Every frame, once and at its time, from unusual containers, pipes and multi-frame images."""

import os
import threading
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from par_runtime import SourceError, read_frames
from support.media import encode_video, make_numbered_frames, read_frame_number, write_video

FRAME_COUNT = 12
IMAGES = make_numbered_frames(FRAME_COUNT)


def assert_whole(source, repeat_count=1, fps=10):
    frames = list(read_frames(source))
    numbers = [read_frame_number(frame.image) for frame in frames]
    assert numbers == list(range(FRAME_COUNT)) * repeat_count
    assert [frame.time for frame in frames] == pytest.approx(np.arange(len(frames)) / fps)


@pytest.mark.parametrize("format_name", ["avi", "asf", "matroska", "flv", "nut", "h264"])
def test_b_frames_written_through_a_pipe(tmp_path, caplog, format_name):
    path = tmp_path / "video"
    with path.open("wb") as file:
        encode_video(SimpleNamespace(write=file.write), IMAGES, format_name)
    assert_whole(path)
    assert not caplog.text


def write_joined_stream(path, pids):
    with path.open("wb") as file:
        for pid in pids.split():
            encode_video(SimpleNamespace(write=file.write), IMAGES, "mpegts", mpegts_start_pid=pid)
    return path


@pytest.mark.parametrize("pids", ["256 256", "256 400", "256 400 256", "256 400 500 400"])
def test_joined_transport_streams(tmp_path, pids):
    assert_whole(write_joined_stream(tmp_path / "joined.ts", pids), len(pids.split()))


@pytest.mark.parametrize("pids", ["256 400", "256 400 256"])
def test_pid_change_in_a_pipe_is_followed_and_skipped_frames_are_logged(tmp_path, caplog, pids):
    data = write_joined_stream(tmp_path / "joined.ts", pids).read_bytes()
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=(data,), daemon=True).start()
    frame_count = len(list(read_frames(tmp_path / "pipe")))
    skipped_count = caplog.text.count("video PID changes")
    assert skipped_count < len(pids.split())
    assert frame_count + skipped_count == FRAME_COUNT * len(pids.split())


def test_part_of_another_program_in_a_pipe_is_an_error(tmp_path):
    chunks = []
    for number in ("1", "2"):
        options = {"mpegts_start_pid": f"{number}00", "mpegts_service_id": number}
        encode_video(
            SimpleNamespace(write=lambda data: chunks.append(bytes(data))),
            IMAGES * 8,
            "mpegts",
            **options,
        )
    os.mkfifo(tmp_path / "pipe")
    data = b"".join(chunks)
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=(data,), daemon=True).start()
    with pytest.raises(SourceError, match="another program number"):
        list(read_frames(tmp_path / "pipe"))


def test_exhausted_memory_is_named_when_no_frame_decodes(tmp_path, monkeypatch):
    """The free memory that the decoder requires is raised beyond any address space."""
    monkeypatch.setattr("par_runtime.sources.video_decoder._MIN_FREE_BYTES", 1 << 60)
    monkeypatch.setattr(
        "par_runtime.sources.video_decoder.VideoDecoder._decode_packet", lambda *_: []
    )
    encode_video(tmp_path / "video", IMAGES, "mp4")
    with pytest.raises(SourceError, match="out of memory"):
        list(read_frames(tmp_path / "video"))


@pytest.mark.parametrize("format_name", ["mp4", "mpegts"])
def test_recording_read_from_a_pipe(tmp_path, format_name):
    """The MP4's index follows its samples."""
    encode_video(tmp_path / "video", IMAGES, format_name)
    pipe_path = tmp_path / "pipe"
    os.mkfifo(pipe_path)
    data = (tmp_path / "video").read_bytes()
    threading.Thread(target=pipe_path.write_bytes, args=(data,), daemon=True).start()
    assert_whole(pipe_path)


@pytest.mark.parametrize("format_name", ["mjpeg", "mpjpeg"])
def test_assumed_frame_rate_is_logged(tmp_path, caplog, format_name):
    encode_video(tmp_path / "video", IMAGES, format_name, "mjpeg", "yuvj420p")
    list(read_frames(tmp_path / "video", fps=5))
    assert not caplog.text
    assert_whole(tmp_path / "video", fps=25)
    assert caplog.text.count("25 fps is assumed") == 1


@pytest.mark.parametrize(
    ("name", "fps"),
    [("a.png", 5), ("a.webp", 5), ("a.gif", 5), ("a.tif", 10), (os.fsdecode(b"\xe9.tif"), 10)],
    ids=["png", "webp", "gif", "tiff", "name-not-utf8"],
)
def test_multi_frame_image(tmp_path, name, fps):
    first, *others = map(Image.fromarray, IMAGES)
    first.save(tmp_path / name, save_all=True, append_images=others, duration=200)
    assert_whole(tmp_path / name, fps=fps)


def test_multi_frame_images_in_a_directory(tmp_path):
    first, *others = map(Image.fromarray, IMAGES)
    for name in ("1.tif", "2.png"):
        first.save(tmp_path / name, save_all=True, append_images=others)
    assert_whole(tmp_path, repeat_count=2)


@pytest.mark.parametrize(("pixel_format", "offset"), [("gray16le", 29000), ("gray12le", 1000)])
def test_thermal_video_is_stretched(tmp_path, pixel_format, offset):
    ramp = np.tile(np.arange(256, dtype=np.uint16), (32, 1))
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", 10, width=256, height=32, pix_fmt=pixel_format)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(ramp + offset, pixel_format)))
        container.mux(stream.encode())
    [frame] = read_frames(tmp_path / "a.mkv")
    assert cv2.absdiff(frame.image[..., 0], ramp.astype(np.uint8)).max() <= 2


def test_dark_10_bit_video_is_not_stretched(tmp_path):
    path = write_video(tmp_path / "a.mkv", IMAGES, codec="ffv1", pixel_format="yuv420p10le")
    assert_whole(path)
