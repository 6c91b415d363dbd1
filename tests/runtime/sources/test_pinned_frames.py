"""`pinned=True` changes where a frame's pixels are stored, and nothing else."""

import gc
from fractions import Fraction

import cv2
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc

from par_runtime import Model, read_frames
from par_runtime.cli.run import main as par_run
from par_runtime.sources import frame_converter
from support.commands import invoke_command
from support.fake_allocator import install_recording_allocator
from support.media import make_numbered_frames, write_video


@pytest.fixture
def allocator(monkeypatch):
    return install_recording_allocator(monkeypatch)


def make_random_images(width, height=48):
    return list(np.random.default_rng(0).integers(256, size=(3, height, width, 3), dtype=np.uint8))


def assert_pinned_frames_match(source, allocator):
    expected_frames = list(read_frames(source))
    assert allocator.count_allocations() == 0
    actual_frames = list(read_frames(source, pinned=True))
    assert allocator.count_allocations() == len(expected_frames)
    assert allocator.has_intact_guards()
    for actual, expected in zip(actual_frames, expected_frames, strict=True):
        assert allocator.has_allocated(actual.image)
        assert actual.time == expected.time
        np.testing.assert_array_equal(actual.image, expected.image, strict=True)


def set_rotation(stream):
    stream.set_display_rotation(90)


def set_aspect_ratio(stream):
    stream.cctx.sample_aspect_ratio = Fraction(3, 2)


def set_full_range(stream):
    stream.cctx.colorspace = Colorspace.ITU709
    stream.cctx.color_range = ColorRange.JPEG


def set_hdr(stream):
    stream.cctx.color_trc = ColorTrc.ARIB_STD_B67
    stream.cctx.color_primaries = ColorPrimaries.BT2020


@pytest.mark.parametrize("size", [(64, 48), (16, 2), (80, 45), (72, 48), (63, 47)], ids=str)
@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("a.webm", "libvpx-vp9", "yuv420p"),
        ("a.avi", "mjpeg", "yuvj422p"),
        ("a.mkv", "ffv1", "yuv420p10le"),
        ("a.mkv", "ffv1", "gray"),
        ("a.avi", "rawvideo", "bgr24"),
    ],
)
def test_video_of_any_size_and_pixel_format(tmp_path, allocator, size, name, codec, pixel_format):
    images = make_random_images(*size)
    path = write_video(tmp_path / name, images, codec=codec, pixel_format=pixel_format)
    assert_pinned_frames_match(path, allocator)


@pytest.mark.parametrize("configure", [set_rotation, set_aspect_ratio, set_full_range, set_hdr])
def test_video_with_display_metadata(tmp_path, allocator, configure):
    path = write_video(tmp_path / "a.mp4", make_random_images(64), configure_stream=configure)
    assert_pinned_frames_match(path, allocator)


def test_directory_of_images(tmp_path, allocator):
    for index, image in enumerate(make_random_images(63)):
        cv2.imwrite(tmp_path / f"{index}.png", image)
    assert_pinned_frames_match(tmp_path, allocator)


def test_camera(monkeypatch, allocator):
    expected_image = make_random_images(64)[0]
    results = iter([(True, expected_image), (False, None)])

    class FakeVideoCapture:
        def read(self):
            return next(results)

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", lambda _: FakeVideoCapture())
    image = next(read_frames(0, reconnect=0, pinned=True)).image
    assert allocator.has_allocated(image)
    np.testing.assert_array_equal(image, expected_image)


def test_width_that_is_a_multiple_of_16_needs_no_copy(tmp_path, monkeypatch, allocator):
    monkeypatch.delattr(frame_converter, "copy_to_pinned_memory")
    assert_pinned_frames_match(write_video(tmp_path / "a.mp4", make_random_images(64)), allocator)


def test_memory_is_released_with_the_frame_without_cycle_collection(allocator):
    gc.disable()
    try:
        for _ in read_frames("demo", pinned=True):
            assert len(allocator.list_blocks_in_use()) == 1
    finally:
        gc.enable()


@pytest.mark.parametrize("is_on_gpu", [False, True])
def test_par_run_pins_frames_only_for_a_gpu(tmp_path, monkeypatch, allocator, is_on_gpu):
    monkeypatch.setattr(Model, "is_on_gpu", is_on_gpu)
    path = write_video(tmp_path / "a.mp4", make_numbered_frames(3))
    assert invoke_command(par_run, path, "-o", "-", "--engine", "cpu").exit_code == 0
    assert allocator.count_allocations() == (3 if is_on_gpu else 0)
