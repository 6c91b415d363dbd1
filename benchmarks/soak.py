"""Memory and latency over a long stream whose people keep changing. Linux only.

    python benchmarks/soak.py [FRAMES] [ids | tracker | pixels]...

`ids` gives 20 boxes, one of which has a new id in each frame. `tracker` omits the ids, and moves
one box in every third frame to a new position. `pixels` loops the demo clip. Events, the timeline
and the latency log run too. The exit status is 1 if memory grows by 5 MB.
"""

import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from par_runtime import Events, Model, Recognizer, Scene, read_frames
from par_runtime.core import Array, LatencyLog, generate_boxes
from par_runtime.outputs import Timeline

FRAME_SIZE = (1280, 720)
PERSON_COUNT = 20
FPS = 15
START_TIME = 1.8e9  # Unix time
MAX_SHIFT_PIXELS = 200
DEFAULT_FRAME_COUNT = 200_000
WARMUP_SEGMENTS = [700] * 3  # frame counts
SEGMENT_COUNT = 10
# The last frames of a segment alternate with those of a new stream, which has the same noise.
INTERLEAVED_FRAMES = 360
MAX_GROWTH_MB = 5


def get_resident_megabytes() -> float:
    (kibibytes,) = re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def generate_scenes(recognizer: Recognizer, mode: str, images: list[Array]) -> Iterator[Scene]:
    rng = np.random.default_rng(0)
    ids = list(range(PERSON_COUNT))
    shifts = np.zeros((PERSON_COUNT, 1))
    for index in itertools.count():
        time = START_TIME + index / FPS
        if images:
            yield recognizer(images[index % len(images)], time)
            continue
        ids[rng.integers(PERSON_COUNT)] = PERSON_COUNT + index
        if mode == "tracker" and index % 3 == 0:
            shifts[rng.integers(PERSON_COUNT)] = rng.uniform(-MAX_SHIFT_PIXELS, MAX_SHIFT_PIXELS)
        boxes = generate_boxes(PERSON_COUNT, FRAME_SIZE, index / FPS) + shifts * (1, 0, 1, 0)
        external_ids = ids if mode == "ids" else None
        yield recognizer.from_boxes(boxes, time, size=FRAME_SIZE, ids=external_ids)


def measure_memory_growth(model: Model, mode: str, frame_count: int) -> float:
    """Return the growth of resident memory in MB, after a warmup."""
    images = [frame.image for frame in read_frames("demo")] if mode == "pixels" else []
    scenes = generate_scenes(Recognizer(model), mode, images)
    events = Events()
    log = LatencyLog()
    timeline = Timeline()
    resident_sizes = []
    latency_ratios = []
    max_id = 0
    for segment_length in WARMUP_SEGMENTS + [frame_count // SEGMENT_COUNT] * SEGMENT_COUNT:
        new_scenes = generate_scenes(Recognizer(model), mode, images)
        latency_pairs = []
        for index, scene in enumerate(itertools.islice(scenes, segment_length)):
            timeline.add_events(events.update(scene))
            log.add(scene.latency_ms, 0)
            max_id = max([max_id, *(person.id for person in scene.people)])
            if index >= segment_length - INTERLEAVED_FRAMES:
                new_scene = next(new_scenes)
                latency_pairs.append([scene.latency_ms["total"], new_scene.latency_ms["total"]])
        old_median, new_median = np.median(latency_pairs, 0)
        latency_ratios.append(f"{old_median / new_median:.2f}")
        resident_sizes.append(get_resident_megabytes())

    growth = max(resident_sizes[-SEGMENT_COUNT:]) - resident_sizes[-SEGMENT_COUNT - 1]
    print(f"{mode}: {frame_count} frames and {max_id} ids; memory grew by {growth:.2f} MB")
    ratios = " ".join(latency_ratios[-SEGMENT_COUNT:])
    print(f"  p50 over a new stream's, after each tenth: {ratios}", flush=True)
    return growth


def main() -> None:
    frame_count = int(sys.argv[1]) if sys.argv[1:] else DEFAULT_FRAME_COUNT
    modes = sys.argv[2:] or ("ids", "tracker")
    with Model() as model:
        growths = [measure_memory_growth(model, mode, frame_count) for mode in modes]
    sys.exit(max(growths) >= MAX_GROWTH_MB)


if __name__ == "__main__":
    main()
