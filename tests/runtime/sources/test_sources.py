"""Order, timing and pixels of the frames from video files and images."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorTrc
from PIL import Image

from par_runtime import Recognizer, read_frames
from par_runtime.core import compute_iou
from support.media import count_frames, make_numbered_frames, read_frame_number, write_video

EXIF_ORIENTATION_TAG = 0x0112
EXIF_ROTATE_90_CLOCKWISE = 6
BT2020 = 9  # FFmpeg's code for both the colour space and the primaries
UINT8_TO_UINT16 = 257


@pytest.fixture(scope="module")
def originals(demo):
    return [np.ascontiguousarray(frame.image[:, 64:704]) for frame in demo[98:101]]


@pytest.fixture(scope="module")
def assert_matches(model):
    """A function that asserts that a source has the expected pixels, and the same detections."""

    def assert_source_matches(source, expected_images):
        images = [frame.image for frame in read_frames(source)]
        for image, expected_image in zip(images, expected_images, strict=True):
            assert image.shape == expected_image.shape
            assert cv2.absdiff(image, expected_image).mean() < 3
        expected_people = Recognizer(model)(expected_images[0]).people
        expected_boxes = np.array([person.box for person in expected_people if person.score > 0.6])
        actual_boxes = np.array([person.box for person in Recognizer(model)(images[0]).people])
        assert compute_iou(expected_boxes, actual_boxes).max(axis=1).min() > 0.8

    return assert_source_matches


def test_video_yields_every_frame_with_its_time(tmp_path):
    path = write_video(tmp_path / "é 50% a:b.MP4", make_numbered_frames(8), fps=4)
    frames = list(read_frames(path))
    assert [read_frame_number(frame.image) for frame in frames] == list(range(8))
    assert [frame.index for frame in frames] == list(range(8))
    assert [frame.time for frame in frames] == [index / 4 for index in range(8)]
    assert list(read_frames(path, fps=2))[-1].time == 3.5


def test_metadata_that_is_not_utf8_is_ignored(tmp_path):
    path = write_video(tmp_path / "old.mkv", make_numbered_frames(3))
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4vf"))
    assert count_frames(path) == 3


def test_directory_is_read_in_natural_order_without_other_files(tmp_path):
    for index, image in enumerate(make_numbered_frames(12)):
        suffix = "PNG" if index % 2 else "jpg"
        cv2.imwrite(tmp_path / f"f{index}.{suffix}", image)
    (tmp_path / "notes.txt").write_text("x")
    (tmp_path / "album.jpg").mkdir()
    (tmp_path / "._f1.jpg").write_text("x")
    assert [read_frame_number(frame.image) for frame in read_frames(tmp_path)] == list(range(12))


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("hevc.MOV", "libx265", "yuv420p"),
        ("ten bits.mp4", "libx265", "yuv420p10le"),
        ("vp9 100%d.webm", "libvpx-vp9", "yuv420p"),
        ("alpha.webm", "libvpx-vp9", "yuva420p"),
        ("alpha.mkv", "ffv1", "bgra"),
        ("café.AVI", "mjpeg", "yuvj422p"),
        ("recorder.ts", "libx264", "yuv420p"),
    ],
)
def test_each_codec_and_pixel_format_is_decoded(
    tmp_path, originals, assert_matches, name, codec, pixel_format
):
    path = write_video(tmp_path / name, originals, codec=codec, pixel_format=pixel_format)
    assert_matches(path, originals)


def test_video_of_odd_size_is_decoded(tmp_path, originals, assert_matches):
    images = [image[:431, :639] for image in originals]
    assert_matches(write_video(tmp_path / "odd.webm", images, codec="libvpx-vp9"), images)


def test_greyscale_video_is_decoded(tmp_path, originals, assert_matches):
    grey_images = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in originals]
    images = [cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) for image in grey_images]
    path = write_video(tmp_path / "grey.mkv", images, codec="ffv1", pixel_format="gray")
    assert_matches(path, images)


@pytest.mark.parametrize(
    "colour_options",
    [
        {"dst_colorspace": "ITU709", "dst_color_range": "JPEG"},
        {
            "dst_colorspace": BT2020,
            "dst_color_primaries": BT2020,
            "dst_color_trc": ColorTrc.ARIB_STD_B67,
        },
    ],
    ids=["full-range", "hdr"],
)
def test_colour_metadata_is_applied(tmp_path, originals, assert_matches, colour_options):
    frame = av.VideoFrame.from_ndarray(originals[0], "bgr24")
    frame.color_trc = ColorTrc.BT709
    frame.color_primaries = ColorPrimaries.BT709
    frame = frame.reformat(format="yuv420p10le", **colour_options)
    path = tmp_path / "phone.mkv"
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", 30, width=640, height=432, pix_fmt="yuv420p10le")
        for tag in ("colorspace", "color_range", "color_trc", "color_primaries"):
            setattr(stream.cctx, tag, getattr(frame, tag))
        container.mux([*stream.encode(frame), *stream.encode()])
    assert_matches(path, originals[:1])


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_display_matrix_is_applied(tmp_path, originals, assert_matches, degrees, is_mirrored):
    """FFmpeg's rotation is anticlockwise, and precedes its flip."""

    def set_display_matrix(stream):
        stream.set_display_rotation(degrees, hflip=is_mirrored)

    images = [image[:, ::-1] if is_mirrored else image for image in originals]
    stored_images = [np.rot90(image, -degrees // 90) for image in images]
    path = write_video(tmp_path / "phone.mp4", stored_images, configure_stream=set_display_matrix)
    assert_matches(path, originals)


@pytest.mark.parametrize("name", ["dvd.mp4", "dvd.mkv", "dvd.ts"])
def test_pixel_aspect_ratio_is_applied(tmp_path, originals, assert_matches, name):
    def set_aspect_ratio(stream):
        stream.cctx.sample_aspect_ratio = Fraction(4, 3)

    stored_images = [
        cv2.resize(image, (480, 432), interpolation=cv2.INTER_AREA) for image in originals
    ]
    expected_images = [cv2.resize(image, (640, 432)) for image in stored_images]
    path = write_video(tmp_path / name, stored_images, configure_stream=set_aspect_ratio)
    assert_matches(path, expected_images)


@pytest.mark.parametrize("name", ["screen.mp4", "screen.mkv"])
def test_variable_frame_rate_follows_the_timestamps(tmp_path, name):
    times_ms = [0, 30, 70, 1500, 1520, 4000]
    path = write_video(tmp_path / name, make_numbered_frames(6), times_ms=times_ms)
    assert [1000 * frame.time for frame in read_frames(path)] == pytest.approx(times_ms)


@pytest.mark.parametrize("name", ["IMG 1.JPG", "é%.png", "a.webp"])
def test_exif_orientation_is_applied(tmp_path, originals, assert_matches, name):
    exif = Image.Exif()
    exif[EXIF_ORIENTATION_TAG] = EXIF_ROTATE_90_CLOCKWISE
    stored_rgb_image = np.rot90(originals[0])[..., ::-1]
    Image.fromarray(stored_rgb_image).save(tmp_path / name, exif=exif, quality=98)
    assert_matches(tmp_path / name, originals[:1])


def test_images_with_alpha_or_16_bits_are_converted(tmp_path, originals, assert_matches):
    cv2.imwrite(tmp_path / "1.png", cv2.cvtColor(originals[0], cv2.COLOR_BGR2BGRA))
    cv2.imwrite(tmp_path / "2.png", originals[1].astype(np.uint16) * UINT8_TO_UINT16)
    cv2.imwrite(tmp_path / "3.tif", originals[2].astype(np.uint16) * UINT8_TO_UINT16)
    assert_matches(tmp_path, originals)
