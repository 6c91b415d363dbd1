"""The back ends on a real GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from par_runtime import EngineError, Model, Recognizer, allocate_frame
from par_runtime.core import compute_iou, generate_boxes
from par_runtime.engines import tensorrt_plans
from par_runtime.engines.onnx_runtime import onnxruntime
from support.scenes import strip_latency
from support.similarity import assert_similar_people

pytestmark = pytest.mark.gpu


def list_installed_backends():
    backends = ["cuda"] if "CUDAExecutionProvider" in onnxruntime.get_available_providers() else []
    with suppress(EngineError):
        tensorrt_plans.select_local_target()
        backends.append("tensorrt")
    return backends


@pytest.fixture(scope="module", params=["tensorrt", "tensorrt int8", "cuda", "auto"])
def gpu_model(request):
    engine, precision, *_ = *request.param.split(), "float"
    backends = list_installed_backends()
    if not backends or engine not in ("auto", *backends):
        pytest.skip(f"no library for the {engine} engine supports this GPU")
    with Model(engine=engine, precision=precision) as model:
        yield model


def recognize_image(model, image, **arguments):
    return strip_latency(Recognizer(model)(image, 0, **arguments))


def test_the_demo_gives_the_cpus_people(gpu_model, float_model, demo):
    for frame in demo[::20]:
        actual, expected = (
            Recognizer(model, threshold=0.3)(frame.image).people
            for model in (gpu_model, float_model)
        )
        confident = np.array([person.box for person in expected if person.score > 0.6])
        boxes = np.array([person.box for person in actual])
        assert compute_iou(confident, boxes).max(1).min() > 0.8
    assert not gpu_model.engines["backbone"].startswith("cpu")


def test_every_bucket_gives_the_cpus_actions(gpu_model, float_model, demo):
    for person_count in (1, 16, 17, 64, 200, 3):
        boxes = generate_boxes(person_count, (768, 432), 0)
        scenes = (Recognizer(m)(demo[0].image, boxes=boxes) for m in (gpu_model, float_model))
        best = [[max(person.actions.values()) for person in scene.people] for scene in scenes]
        limit = 0.04 if "int8" in gpu_model.engines["backbone"] else 0.01
        assert np.median(np.abs(np.subtract(*best))) < limit


def test_a_large_person_gets_the_cpus_actions(gpu_model, float_model, demo):
    image = cv2.resize(demo[100].image[160:400, 30:456], (768, 432))
    actual, expected = (
        Recognizer(model)(image, boxes=[[200, 20, 500, 420]]).people[0].actions
        for model in (gpu_model, float_model)
    )
    assert actual == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("size", [(1280, 720), (1920, 1080), (3840, 2160)])
def test_larger_frames_give_the_cpus_people(gpu_model, float_model, demo, size):
    image = cv2.resize(demo[100].image, size)
    pinned = allocate_frame(size)
    pinned[:] = image
    expected = Recognizer(float_model)(image)
    for frame in (image, pinned):
        scene = Recognizer(gpu_model)(frame)
        assert_similar_people(scene, expected, tolerance=size[0] / 150, compares_actions=False)


def test_meshes_are_the_cpus(gpu_model, float_model, demo):
    boxes = [person.box for person in Recognizer(float_model)(demo[100].image).people]
    actual, expected = (
        [p.keypoints for p in Recognizer(model, mesh=True)(demo[100].image, boxes=boxes).people]
        for model in (gpu_model, float_model)
    )
    assert np.abs(np.subtract(actual, expected)).mean() < 0.5


def test_pinned_and_device_frames_give_the_same_scene_as_pageable_ones(gpu_model, demo):
    from par_runtime.core.cuda_api import call_cuda, cudart
    from par_runtime.engines.cuda.memory import is_pinned

    image = demo[100].image
    pinned = allocate_frame((768, 432))
    pinned[:] = image
    assert is_pinned(pinned) and not is_pinned(image)
    padded = np.pad(image, [(0, 0), (0, 9), (0, 0)])
    address = call_cuda(cudart.cudaMalloc, padded.nbytes)
    direction = cudart.cudaMemcpyKind.cudaMemcpyHostToDevice
    call_cuda(cudart.cudaMemcpy, address, padded.ctypes.data, padded.nbytes, direction)
    interface = padded[:, :-9].__array_interface__ | {"data": (address, False), "stream": 1}
    expected = recognize_image(gpu_model, image)
    for frame in (pinned, SimpleNamespace(__cuda_array_interface__=interface)):
        recognize_image(gpu_model, demo[0].image)  # It overwrites the buffers.
        assert recognize_image(gpu_model, frame) == expected
    call_cuda(cudart.cudaFree, address)


def test_a_pytorch_tensor_gives_the_same_scene(gpu_model, demo):
    torch = pytest.importorskip("torch")
    expected = recognize_image(gpu_model, demo[100].image)
    tensor = torch.from_numpy(demo[100].image)
    for frame in (tensor.cuda(), tensor.pin_memory()):
        recognize_image(gpu_model, demo[0].image)
        assert recognize_image(gpu_model, frame) == expected


def test_threads_share_a_model(gpu_model, demo):
    images = [frame.image for frame in demo[:40]]
    expected = [recognize_image(gpu_model, image) for image in images]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(recognize_image, [gpu_model] * 40, images)) == expected


def test_capture_is_unaffected_by_another_threads_frames(gpu_model, demo):
    expected = recognize_image(gpu_model, demo[100].image)
    stop = threading.Event()

    def recognize_until_stopped():
        while not stop.is_set():
            assert recognize_image(gpu_model, demo[100].image) == expected

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(recognize_until_stopped)
        try:
            for width in range(560, 570):  # more sizes than are kept, on another backbone size
                assert recognize_image(gpu_model, demo[100].image[:, :width])["people"]
        finally:
            stop.set()
        future.result()
