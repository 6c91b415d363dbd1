"""A synthetic live camera. Each frame encodes its capture time in black and white stripes.

Usage: python camera.py FPS WxH[,WxH]... FORMAT URL
"""

import itertools
import sys
import time
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

Size = tuple[int, int]

_TIMESTAMP_BITS = 32
_WHITE = 255


def _get_timestamp_ms() -> int:
    return round(time.monotonic() * 1000)


def _create_timestamp_image(width: int, height: int) -> NDArray[np.uint8]:
    """Return a grey image with a vertical stripe for each bit of the time, lowest bit first."""
    bit_indices = np.arange(width) * _TIMESTAMP_BITS // width
    bits = (_get_timestamp_ms() >> bit_indices) & 1
    return np.tile((bits * _WHITE).astype(np.uint8), (height, 1))


def measure_frame_age(image: NDArray[np.uint8]) -> float:
    """Return the seconds since the decoded BGR `image` was captured."""
    height, width, _ = image.shape
    bit_indices = np.arange(_TIMESTAMP_BITS)
    stripe_centres = (2 * bit_indices + 1) * width // (2 * _TIMESTAMP_BITS)
    bits = image[height // 2, stripe_centres, 0] > _WHITE // 2
    capture_ms = int((bits << bit_indices).sum())
    age_ms = (_get_timestamp_ms() - capture_ms) % (1 << _TIMESTAMP_BITS)
    return age_ms / 1000


def _create_encoder(format_name: str, fps: int, size: Size) -> Any:
    """Return a JPEG encoder for `mpjpeg`, or else an H.264 encoder with a key frame each second."""
    is_jpeg = format_name == "mpjpeg"
    encoder: Any = av.CodecContext.create("mjpeg" if is_jpeg else "libx264", "w")
    encoder.width, encoder.height = size
    encoder.pix_fmt = "yuvj420p" if is_jpeg else "yuv420p"
    encoder.time_base = Fraction(1, fps)
    encoder.gop_size = fps
    encoder.thread_count = 1
    encoder.options = {} if is_jpeg else {"preset": "ultrafast", "tune": "zerolatency"}
    return encoder


def _serve_client(fps: int, sizes: list[Size], format_name: str, url: str) -> None:
    """Send frames in real time, until the client disconnects."""
    options = {"flush_packets": "1"}
    if format_name != "rtp":
        options["listen"] = "1"
    if format_name == "mpegts":
        options["omit_video_pes_length"] = "0"
    codec_name = "mjpeg" if format_name == "mpjpeg" else "h264"
    width, height = sizes[0]
    with av.open(url, "w", format_name, options) as container:
        stream = container.add_mux_stream(codec_name, fps, width=width, height=height)
        container.start_encoding()  # Over HTTP, this waits for a client.
        deadline = time.monotonic()
        encoder = None
        for frame_index in itertools.count():
            size = sizes[frame_index // fps % len(sizes)]
            if encoder is None or (encoder.width, encoder.height) != size:
                encoder = _create_encoder(format_name, fps, size)
            deadline = max(deadline + 1 / fps, time.monotonic())
            time.sleep(max(deadline - time.monotonic(), 0))
            frame = av.VideoFrame.from_ndarray(_create_timestamp_image(*size), "gray")
            frame.pts = frame_index
            for packet in encoder.encode(frame):
                packet.stream = stream
                container.mux(packet)


def _parse_size(text: str) -> Size:
    width, height = text.split("x")
    return int(width), int(height)


def main(fps: str, size_list: str, format_name: str, url: str) -> None:
    sizes = [_parse_size(text) for text in size_list.split(",")]
    print("ready", flush=True)
    while True:
        with suppress(OSError):  # The client has disconnected.
            _serve_client(int(fps), sizes, format_name, url)


if __name__ == "__main__":
    main(*sys.argv[1:])
