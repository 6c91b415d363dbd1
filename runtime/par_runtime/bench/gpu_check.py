"""Comparing each GPU back end with the CPU, and timing it."""

import multiprocessing
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from time import perf_counter

import numpy as np

from par_runtime.bench.environment import describe_environment, verify_loaded_engines
from par_runtime.bench.timing import Summary, Workload, measure_latency
from par_runtime.core import (
    Array,
    BackendUnavailableError,
    BundleError,
    ParError,
    Scene,
    compute_iou,
    generate_boxes,
    get_image_size,
)
from par_runtime.pipeline import Model, Recognizer
from par_runtime.sources import read_frames

# The engine and the precision of each check. The last is what `par-run` uses by default.
CONFIGURATIONS = (("tensorrt", "float"), ("tensorrt", "int8"), ("cuda", "float"), ("auto", "auto"))
PERSON_COUNT = 20
MIN_MATCH_IOU = 0.8
MIN_AGREEMENT = 0.9


def _recognize_demo(model: Model) -> list[Scene]:
    recognizer = Recognizer(model)
    requires_boxes = "boxes" in model.settings.input.required
    scenes = []
    for frame in read_frames("demo"):
        size = get_image_size(frame.image)
        boxes = generate_boxes(PERSON_COUNT, size, frame.time) if requires_boxes else None
        scenes.append(recognizer(frame.image, frame.time, boxes=boxes))
    return scenes


def _get_boxes(scene: Scene) -> Array:
    return np.reshape([person.box for person in scene.people], (-1, 4))


def measure_agreement(actual: list[Scene], expected: list[Scene]) -> dict[str, float]:
    """Return the fraction of people that both report, and of those, with the same actions."""
    person_count = match_count = same_actions_count = 0
    for actual_scene, expected_scene in zip(actual, expected, strict=True):
        person_count += max(len(actual_scene.people), len(expected_scene.people))
        overlaps = compute_iou(_get_boxes(actual_scene), _get_boxes(expected_scene))
        for person, row in zip(actual_scene.people, overlaps, strict=True):
            if row.max(initial=0) >= MIN_MATCH_IOU:
                match_count += 1
                expected_actions = expected_scene.people[row.argmax()].actions
                same_actions_count += person.actions.keys() == expected_actions.keys()
    return {
        "people": round(match_count / person_count, 4) if person_count else 1.0,
        "actions": round(same_actions_count / match_count, 4) if match_count else 1.0,
    }


def _compare_and_time(model: Model, expected: list[Scene], frame_count: int) -> Summary:
    start_time = perf_counter()
    Recognizer(model).warmup(expected[0].size)
    warmup_seconds = round(perf_counter() - start_time, 1)
    if not model.is_on_gpu:
        return {"status": "unavailable", "error": "the backbone runs on the CPU"}
    if "resize" not in model.engines:
        return {"status": "FAILED", "error": "its resize graph cannot run; see the warning"}
    agreement = measure_agreement(_recognize_demo(model), expected)
    workloads = [Workload(person_count=PERSON_COUNT, pinned=pinned) for pinned in (False, True)]
    if "boxes" not in model.settings.input.required:
        workloads += [Workload(pinned=pinned) for pinned in (False, True)]
    timings = [measure_latency(model, workload, frame_count) for workload in workloads]
    checks = verify_loaded_engines(model)
    is_verified = all(check["error"] <= check["allowed"] for check in checks)
    return {
        "status": "passed"
        if is_verified and min(agreement.values()) >= MIN_AGREEMENT
        else "FAILED",
        "warmup_seconds": warmup_seconds,
        "agreement": agreement,
        "probe": checks,
        "timings": timings,
    }


def check_configuration(
    bundle: Path | None, engine: str, precision: str, expected: list[Scene], frame_count: int
) -> Summary:
    """The status is "passed", "FAILED", or "unavailable" if the back end cannot be used here."""
    try:
        with Model(bundle, engine, precision=precision) as model:
            return _compare_and_time(model, expected, frame_count)
    except (BackendUnavailableError, BundleError) as error:
        return {"status": "unavailable", "error": str(error)}
    except ParError as error:
        return {"status": "FAILED", "error": str(error), "traceback": traceback.format_exc()}


def check_gpu(bundle: Path | None, frame_count: int) -> Summary:
    """Check each of `CONFIGURATIONS` in its own process, so that a crash is reported too."""
    with Model(bundle, "cpu", precision="float") as model:
        expected = _recognize_demo(model)
    results = []
    for engine, precision in CONFIGURATIONS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            arguments = bundle, engine, precision, expected, frame_count
            try:
                result = pool.submit(check_configuration, *arguments).result()
            except BrokenProcessPool:
                result = {"status": "FAILED", "error": "its process crashed"}
        results.append({"engine": engine, "precision": precision} | result)
    return describe_environment() | {"back_ends": results}
