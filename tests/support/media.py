"""Generated images and videos."""

from fractions import Fraction

import av
import numpy as np

from par_runtime import read_frames

_DEFAULT_ENCODER_OPTIONS = {"crf": "10"}
_ENCODER_OPTIONS = {  # nearly lossless
    "mjpeg": {"qmax": "2"},
    "mpeg4": {"qmax": "2"},
    "ffv1": {},
    "rawvideo": {},
    "libx265": {"crf": "10", "x265-params": "log-level=none"},
}
_BRIGHTNESS_STEP = 20


def write_video(
    path,
    images,
    fps=10,
    codec="libx264",
    pixel_format="yuv420p",
    times_ms=None,
    configure_stream=None,
):
    """Encode the BGR `images` and return `path`. `configure_stream(stream)` runs first."""
    encoder_options = dict(_ENCODER_OPTIONS.get(codec, _DEFAULT_ENCODER_OPTIONS))
    container_options = {"movflags": "faststart"} if str(path).endswith(".mp4") else {}
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(codec, fps, encoder_options)
        encoder = stream.cctx
        encoder.height, encoder.width = images[0].shape[:2]
        encoder.pix_fmt = pixel_format
        if times_ms:
            encoder.time_base = Fraction(1, 1000)
        if configure_stream:
            configure_stream(stream)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "bgr24")
            if times_ms:
                frame.pts = times_ms[index]
                frame.time_base = encoder.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def encode_video(file, images, format_name, codec="libx264", pixel_format="yuv420p", **options):
    """Encode at 10 fps to a path or file object, with the muxer `options`.

    H.264 has a key frame every 4 frames, and B-frames between them.
    """
    height, width, _ = images[0].shape
    encoder_options = {"x264-params": "keyint=4:scenecut=0:b-adapt=0:crf=10"}
    with av.open(file, "w", format_name, container_options=options) as container:
        stream = container.add_stream(
            codec, 10, encoder_options if codec == "libx264" else {}, width=width, height=height
        )
        stream.cctx.pix_fmt = pixel_format
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())


def make_numbered_frames(count):
    """Return `count` uniform images whose brightness encodes their index."""
    return [
        np.full((48, 64, 3), _BRIGHTNESS_STEP * index + _BRIGHTNESS_STEP // 2, np.uint8)
        for index in range(count)
    ]


def read_frame_number(image):
    """Return the index of an image from `make_numbered_frames`."""
    return int(image.mean() // _BRIGHTNESS_STEP)


def count_frames(source):
    return sum(1 for _ in read_frames(source))
