"""This version beside another installation of par-edge on the CPU, interleaved in one run.

    python -m benchmarks.versions OTHER_PYTHON

Each version runs in its own process, through the public API, on the same frames and boxes. The
times are those that the scenes report.
"""

import itertools
import pickle
import subprocess
import sys
from typing import NamedTuple

from benchmarks.interleaving import Timings, interleave, print_comparison
from par_runtime.bench import DEFAULT_FRAME_SIZE, describe_environment
from par_runtime.bench.timing import FPS, generate_frames, generate_jittered_boxes

BATCH_SIZE = 25
WORKER_PROGRAM = """
import pickle, sys
from par_runtime import Recognizer

recognizer = Recognizer(engine="cpu")
while sys.stdin.buffer.peek(1):
    scenes = [
        recognizer.from_boxes(boxes, time, size=size)
        if image is None
        else recognizer(image, time, boxes=boxes)
        for image, time, boxes, size in pickle.load(sys.stdin.buffer)
    ]
    pickle.dump([scene.latency_ms for scene in scenes], sys.stdout.buffer)
    sys.stdout.flush()
"""


class Case(NamedTuple):
    person_count: int
    has_pixels: bool
    stages: tuple[str, ...]
    frame_count: int = 600


CASES = {
    "after the backbone, 20 people": Case(20, True, ("track", "graph", "cluster", "dann")),
    "whole 720p frame, 20 people": Case(20, True, ("total",)),
    **{f"from_boxes, {count} people": Case(count, False, ("total",)) for count in (1, 8, 22, 64)},
    "from_boxes, 256 people": Case(256, False, ("total",), 200),
}


def time_version(python: str, case: Case) -> Timings:
    size = DEFAULT_FRAME_SIZE
    images = generate_frames(size) if case.has_pixels else itertools.repeat(None)
    requests = (
        (image, index / FPS, generate_jittered_boxes(case.person_count, size, index), size)
        for index, image in zip(range(case.frame_count), images, strict=False)
    )
    command = [python, "-P", "-c", WORKER_PROGRAM]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        assert worker.stdin and worker.stdout
        for batch in itertools.batched(requests, BATCH_SIZE, strict=True):
            pickle.dump(batch, worker.stdin)
            worker.stdin.flush()
            for latency_ms in pickle.load(worker.stdout):
                yield sum(latency_ms[stage] for stage in case.stages)


if __name__ == "__main__":
    print(describe_environment())
    interpreters = {"the other version": sys.argv[1], "this version": sys.executable}
    for title, case in CASES.items():
        contenders = {name: time_version(python, case) for name, python in interpreters.items()}
        print_comparison(title, interleave(contenders, BATCH_SIZE))
