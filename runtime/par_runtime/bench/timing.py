"""Timing whole frames of the demo clip, at any size and with any number of people."""

import itertools
import math
from collections.abc import Generator
from contextlib import closing
from time import perf_counter
from typing import Any, NamedTuple

import cv2
import numpy as np

from par_runtime.core import Array, LatencyLog, Size, allocate_frame, generate_boxes
from par_runtime.pipeline import Model, Recognizer
from par_runtime.sources import read_frames

FPS = 15
WARMUP_FRAMES = 20
BOX_JITTER = 0.015  # standard deviation in body heights, like a detector's
DEFAULT_FRAME_SIZE = (1280, 720)
PERSON_COUNTS = (0, 1, 4, 8, 12, 16, 17, 20, 22, 32, 33, 48, 64)  # on both sides of GPU buckets
FRAME_SIZES = ((640, 480), (1280, 720), (1920, 1080), (3840, 2160), (3760, 480))

Summary = dict[str, Any]


class Workload(NamedTuple):
    size: Size = DEFAULT_FRAME_SIZE
    person_count: int | None = None  # synthetic boxes to track, in place of the detected people
    mesh: bool = False
    pinned: bool = False  # whether the frames are in page-locked memory


def generate_frames(size: Size, pinned: bool = False) -> Generator[Array]:
    """Yield the demo clip in a loop, scaled to the height of `size` and tiled to its width."""
    width, height = size
    while True:
        for frame in read_frames("demo", threads=1):  # More threads would decode during timing.
            tile_width = max(1, round(frame.image.shape[1] * height / frame.image.shape[0]))
            tile = cv2.resize(frame.image, (tile_width, height))
            strip = cv2.repeat(tile, 1, math.ceil(width / tile_width))
            left = (strip.shape[1] - width) // 2
            image = allocate_frame(size) if pinned else np.empty((height, width, 3), np.uint8)
            image[:] = strip[:, left : left + width]
            yield image


def generate_jittered_boxes(person_count: int, size: Size, frame_index: int) -> Array:
    boxes = generate_boxes(person_count, size, frame_index / FPS)
    noise = np.random.default_rng(frame_index).normal(0, BOX_JITTER, boxes.shape)
    jittered: Array = boxes + noise * (boxes[:, 3:] - boxes[:, 1:2])
    return jittered


def measure_latency(
    model: Model, workload: Workload, frame_count: int, warmup_frames: int = WARMUP_FRAMES
) -> Summary:
    size, person_count, mesh, pinned = workload
    recognizer = Recognizer(model, mesh=mesh)
    recognizer.warmup(size)
    log = LatencyLog()
    busy_seconds = 0.0
    reported_people = 0
    with closing(generate_frames(size, pinned)) as images:
        for index, image in enumerate(itertools.islice(images, warmup_frames + frame_count)):
            boxes = None
            if person_count is not None:
                boxes = generate_jittered_boxes(person_count, size, index)
            start_time = perf_counter()
            scene = recognizer(image, index / FPS, boxes=boxes)
            if index >= warmup_frames:
                busy_seconds += perf_counter() - start_time
                reported_people += len(scene.people)
                log.add(scene.latency_ms, 0)
    summary = log.report(model.engines)
    del summary["latency_ms"]["decode"]
    return summary | {
        "size": list(size),
        "pinned": pinned,
        "people": round(reported_people / frame_count, 1),
        "frames_per_second": round(frame_count / busy_seconds, 1),
    }
