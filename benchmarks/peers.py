"""par-edge beside its peers on the CPU, interleaved in one run.

    pip install ultralytics spectralcluster lap      # in an environment of its own, with [train]
    python -m benchmarks.peers DATA [yolo] [spectral] [eager] [wall]

Ultralytics installs opencv-python, and so needs the package swap in docs/engines.md.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.interleaving import Timings, interleave, print_comparison, time_calls
from par_runtime import Model, Recognizer, read_frames
from par_runtime.bench import describe_environment
from par_runtime.core import Array, generate_boxes, resolve_thread_count
from par_runtime.engines.onnx_runtime import create_session_options, onnxruntime
from par_runtime.recognition import cluster_people, smoothing

PETS_VIDEO = Path("pets09-s2l1", "video.avi")
PETS_SIZE = (768, 576)
PANORAMA_SIZE = (3760, 480)
JRDB_REPEATS = 6
MIN_SPECTRAL_PEOPLE = 4  # spectralcluster fails on fewer.
WALL_CLOCK_RUNS = 5

Calls = Iterator[Callable[[], object]]


def compare_yolo(model: Model, data: Path) -> None:
    """Its weights are untrained, which cost the same and leave its tracker idle."""
    os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
    from ultralytics import YOLO

    read_video = partial(read_frames, data.resolve() / PETS_VIDEO, threads=1)
    letterbox = model.settings.input.create_letterbox(PETS_SIZE)
    input_shape = letterbox.input_size[::-1]

    def time_par_edge(loaded_model: Model) -> Timings:
        recognizer = Recognizer(loaded_model)
        return time_calls(partial(recognizer, frame.image, frame.time) for frame in read_video())

    def generate_network_calls(session: Any) -> Calls:
        for frame in read_video():
            tensor = letterbox(frame.image).transpose(2, 0, 1)[None].astype(np.float32, "C") / 255
            yield partial(session.run, None, {"images": tensor})

    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        path = YOLO("yolo26n.yaml").export(format="onnx", imgsz=input_shape, simplify=False)
        options = create_session_options(resolve_thread_count(None))
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        track_options = {"persist": True, "tracker": "bytetrack.yaml", "imgsz": input_shape}
        track = partial(
            YOLO(path, task="detect").track, verbose=False, device="cpu", **track_options
        )
        contenders = {
            "YOLO26n's network alone": time_calls(generate_network_calls(session)),
            "YOLO26n + ByteTrack": time_calls(partial(track, f.image) for f in read_video()),
            "par-edge": time_par_edge(model),
            "par-edge, --precision float": time_par_edge(Model(engine="cpu", precision="float")),
        }
        print_comparison("whole PETS frame", interleave(contenders, 53))


def compare_spectral(model: Model, data: Path) -> None:
    """It clusters our affinity matrices, with the arguments that the PAR authors use."""
    from spectralcluster import SpectralClusterer

    from par_train.datasets import read_jrdb

    clips = [clip for clip in read_jrdb(data / "jrdb-par") if clip.split == "test"]

    def generate_our_calls(uses_ids: bool, repeats: int) -> Calls:
        for clip in clips * repeats:
            recognize = partial(Recognizer(model, panorama=True).from_boxes, size=clip.size)
            for frame in clip.frames:
                if len(frame.ids) >= MIN_SPECTRAL_PEOPLE:
                    ids = frame.ids if uses_ids else None
                    yield partial(recognize, frame.boxes, frame.time, ids=ids)

    affinities = []

    def record_affinities(matrix: Array, *thresholds: float) -> Array:
        affinities.append(np.array(matrix, float))
        return cluster_people(matrix, *thresholds)

    with patch.object(smoothing, "cluster_people", record_affinities):
        for call in generate_our_calls(True, 1):
            call()

    def cluster_with_peer(matrix: Array) -> Any:
        count = len(matrix)
        clusterer = SpectralClusterer(min_clusters=max(int(0.6 * count), 1), max_clusters=count)
        return clusterer.predict(matrix)

    peer_calls = (partial(cluster_with_peer, matrix) for matrix in affinities * JRDB_REPEATS)
    contenders = {
        "spectralcluster alone": time_calls(peer_calls),
        "from_boxes, with ids": time_calls(generate_our_calls(True, JRDB_REPEATS)),
        "from_boxes, with our tracker": time_calls(generate_our_calls(False, JRDB_REPEATS)),
    }
    title = f"{len(affinities)} frames of {np.mean(list(map(len, affinities))):.1f} people"
    print_comparison(title, interleave(contenders, 57))


def compare_eager(model: Model, data: Path) -> None:
    """`par` has no detector, so it is given 22 boxes. Its weights are random, and cost the same."""
    from par_train.inference import TorchModel
    from par_train.models import Network
    from par_train.schema import PAR

    directory = next((data / "jrdb-par" / "image_stitched").iterdir())
    images = [frame.image for frame in read_frames(directory)]

    def time_model(loaded_model: Model, boxes: Array | None) -> Timings:
        recognize = partial(Recognizer(loaded_model, panorama=True), boxes=boxes)
        return time_calls(partial(recognize, image, time) for time, image in enumerate(images))

    paper_model = TorchModel(Network(PAR.architecture, PAR.settings))
    contenders = {
        "par in PyTorch": time_model(paper_model, generate_boxes(22, PANORAMA_SIZE, 0)),
        "par-edge": time_model(model, None),
    }
    print_comparison("whole panorama", interleave(contenders, 3))


def measure_wall_clock(model: Model, data: Path) -> None:
    """From the launch of `par-run` to its exit, with JSON Lines and video."""
    with tempfile.TemporaryDirectory() as directory:
        lines, video = Path(directory, "out.jsonl"), Path(directory, "out.mp4")
        options = ["--engine", "cpu", "-o", str(lines), "--video-out", str(video)]
        for _ in range(WALL_CLOCK_RUNS):
            start_time = perf_counter()
            subprocess.run(
                ["par-run", data / PETS_VIDEO, *options], capture_output=True, check=True
            )
            seconds = perf_counter() - start_time
            records = map(json.loads, lines.read_text().splitlines())
            ms = [record["latency_ms"]["total"] for record in records]
            print(
                f"{seconds:.2f} s, {1e3 * seconds / sum(ms):.2f} times the sum of the latencies; "
                f"p50 {np.median(ms):.2f} ms, p99 {np.percentile(ms, 99):.2f} ms"
            )


COMPARISONS = {
    "yolo": compare_yolo,
    "spectral": compare_spectral,
    "eager": compare_eager,
    "wall": measure_wall_clock,
}

if __name__ == "__main__":
    print(describe_environment())
    with Model(engine="cpu") as shared_model:
        for name in sys.argv[2:] or COMPARISONS:
            COMPARISONS[name](shared_model, Path(sys.argv[1]))
        print(shared_model.engines)
