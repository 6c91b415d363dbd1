"""The GPU frame path, on the fake CUDA runtime."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from par_runtime import EngineError, InputError, Model, Recognizer, allocate_frame
from par_runtime.core import generate_boxes, pinned_memory
from par_runtime.engines import CpuBackend
from par_runtime.engines.resize_graph import load_resize_graph
from par_runtime.preprocessing import Letterbox, create_downscaled_view
from support.scenes import strip_latency
from support.similarity import assert_similar_people

pytestmark = pytest.mark.no_gpu
FRAME_SIZE = (768, 432)
INPUT_BYTES = 544 * 320 * 3
LARGE_PERSON = [[200, 20, 500, 420]]
PER_FRAME_CALLS = {
    *("cudaSetDevice", "cudaPointerGetAttributes", "cudaGraphLaunch", "cudaStreamSynchronize"),
    *("cudaMemcpyAsync", "cudaMemcpy2DAsync"),
}


@pytest.fixture
def gpu_model(fake_cuda, install_backend, fake_backend_class):
    install_backend("tensorrt", fake_backend_class)
    with Model() as model:
        yield model
    assert not fake_cuda.handles


def export_dlpack(array):
    return SimpleNamespace(
        __dlpack_device__=lambda: (2, 0), __dlpack__=lambda stream: array.__dlpack__()
    )


def export_cuda_array(array, stream):
    interface = array.__array_interface__ | {"version": 3, "stream": stream}
    return SimpleNamespace(__cuda_array_interface__=interface)


def copy_to_pinned(image):
    frame = allocate_frame(image.shape[1::-1])
    frame[:] = image
    return frame


@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_frame_is_one_launch_and_one_wait(fake_cuda, gpu_model, float_model, demo, is_pinned):
    image = copy_to_pinned(demo[100].image) if is_pinned else demo[100].image
    recognizer = Recognizer(gpu_model)
    recognizer.warmup(FRAME_SIZE)
    fake_cuda.calls.clear()
    fake_cuda.downloaded_bytes = 0
    scene = recognizer(image)
    assert fake_cuda.calls["cudaGraphLaunch"] == fake_cuda.calls["cudaStreamSynchronize"] == 1
    assert fake_cuda.calls["cudaMemcpyAsync"] == is_pinned
    assert fake_cuda.downloaded_bytes < 0.6 * INPUT_BYTES
    assert "resize" in gpu_model.engines
    assert_similar_people(scene, Recognizer(float_model)(demo[100].image))


def test_no_frame_after_the_first_prepares_anything(
    fake_cuda, install_backend, fake_backend_class, demo
):
    install_backend("tensorrt", fake_backend_class)
    image = demo[100].image
    pinned = copy_to_pinned(image)
    with Model(engine="tensorrt", precision="float") as model:
        recognizer = Recognizer(model, mesh=True)
        assert not recognizer(np.zeros_like(image)).people
        fake_cuda.calls.clear()
        for boxes in (None, LARGE_PERSON, generate_boxes(17, FRAME_SIZE, 0)):
            assert recognizer(pinned, boxes=boxes).people
        recognizer.from_boxes(generate_boxes(200, FRAME_SIZE, 0), size=FRAME_SIZE)
        assert fake_cuda.calls.keys() <= PER_FRAME_CALLS


def test_on_the_cpu_no_engine_is_loaded_after_the_first_frame(demo):
    with Recognizer(engine="cpu", mesh=True) as recognizer:
        recognizer(np.zeros_like(demo[0].image))
        engines = recognizer.model.loaded_engines
        recognizer(demo[100].image, boxes=LARGE_PERSON)
        assert recognizer.model.loaded_engines == engines


def test_a_large_person_gets_the_cpus_actions(gpu_model, float_model, demo):
    image = cv2.resize(demo[100].image[160:400, 30:456], FRAME_SIZE)
    actual, expected = (
        Recognizer(model)(image, boxes=LARGE_PERSON).people[0].actions
        for model in (gpu_model, float_model)
    )
    assert actual == pytest.approx(expected, abs=0.02)


def test_a_large_pageable_frame_is_resized_on_the_host(fake_cuda, gpu_model, float_model, demo):
    image = cv2.resize(demo[100].image, (1920, 1080))
    expected = Recognizer(float_model)(image)
    recognizer = Recognizer(gpu_model)
    assert_similar_people(recognizer(image), expected, tolerance=5)
    pinned = copy_to_pinned(image)
    fake_cuda.calls.clear()
    assert_similar_people(Recognizer(gpu_model)(pinned), expected, tolerance=5)
    assert fake_cuda.calls.keys() <= PER_FRAME_CALLS


def test_a_failing_resize_graph_falls_back_to_the_host(
    fake_cuda, install_backend, fake_backend_class, float_model, demo, caplog
):
    class SkippedResizeBackend(fake_backend_class):
        def bind_tensors(self, addresses, person_count):
            enqueue = super().bind_tensors(addresses, person_count)
            return (lambda: None) if self.graph.name == "resize" else enqueue

    install_backend("tensorrt", SkippedResizeBackend)
    with Model() as model:
        scene = Recognizer(model)(demo[100].image)
        assert "resize" not in model.engines and model.is_on_gpu
    assert "resized on the host" in caplog.text and "differs from OpenCV" in caplog.text
    assert_similar_people(scene, Recognizer(float_model)(demo[100].image))
    assert not fake_cuda.memory


def test_two_threads_never_set_up_at_once(install_backend, fake_backend_class):
    active_threads, overlaps = set(), []

    class RecordingBackend(fake_backend_class):
        def bind_tensors(self, addresses, person_count):
            active_threads.add(threading.get_ident())
            time.sleep(0.05)
            overlaps.append(len(active_threads) > 1)
            active_threads.remove(threading.get_ident())
            return super().bind_tensors(addresses, person_count)

    install_backend("tensorrt", RecordingBackend)
    with Model() as model, ThreadPoolExecutor(2) as pool:
        for size in ((544, 320), (320, 544)):
            model.get_frame_engine(size)
        list(pool.map(Recognizer(model).warmup, [(160, 90), (90, 160)]))
    assert overlaps and not any(overlaps)


def test_the_buffers_of_old_frame_sizes_are_released(fake_cuda, gpu_model):
    block_counts = []
    for width in range(160, 172):
        Recognizer(gpu_model)(np.zeros((90, width, 3), np.uint8))
        block_counts.append(len(fake_cuda.memory))
    assert block_counts[0] < block_counts[7] == block_counts[-1]
    gpu_model.close()
    assert not fake_cuda.memory


def test_threads_share_the_frame_buffers(gpu_model, demo):
    def recognize_frame(frame):
        return strip_latency(Recognizer(gpu_model)(frame.image, 0))

    frames = demo[::30]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(recognize_frame, frames)) == list(map(recognize_frame, frames))


@pytest.mark.parametrize("device_index", [None, 1])
def test_the_callers_current_device_is_restored(fake_cuda, gpu_model, demo, device_index):
    fake_cuda.thread.device_index = device_index
    Recognizer(gpu_model)(export_dlpack(fake_cuda.create_pending_image(demo[0].image, 1)))
    gpu_model.close()
    assert fake_cuda.thread.device_index == device_index


def test_a_closed_model_raises(gpu_model, demo):
    recognizer = Recognizer(gpu_model)
    recognizer(demo[0].image)
    gpu_model.close()
    with pytest.raises(EngineError, match="closed"):
        recognizer(demo[1].image)


@pytest.mark.parametrize("is_on_gpu", [True, False])
def test_a_device_frame_is_read_after_its_stream_has_written_it(
    fake_cuda, gpu_model, float_model, demo, is_on_gpu
):
    model, image = gpu_model if is_on_gpu else float_model, demo[100].image
    expected = strip_latency(Recognizer(model, mesh=True)(image, 0))
    assert len(expected["people"]) >= 6
    for frame in (
        export_dlpack(fake_cuda.create_pending_image(image, 1)),
        export_cuda_array(fake_cuda.create_pending_image(image, 7), 7),
    ):
        Recognizer(model)(demo[0].image)  # It overwrites the buffers.
        assert strip_latency(Recognizer(model, mesh=True)(frame, 0)) == expected


def test_an_invalid_device_frame_is_rejected_with_the_cause(fake_cuda, model, demo):
    def fail_export(stream):
        raise BufferError("it requires a gradient")

    image = fake_cuda.create_pending_image(demo[0].image, 1)
    for cause, frame in {
        "BGR uint8": export_dlpack(image.view(np.int8)),
        r"\(3, 432, 768\)": export_cuda_array(image.transpose(2, 0, 1), 1),
        "contiguous rows": export_dlpack(image[:, ::2]),
        "not in CUDA's memory": export_cuda_array(demo[0].image, 1),
        "gradient": SimpleNamespace(__dlpack_device__=lambda: (2, 0), __dlpack__=fail_export),
    }.items():
        with pytest.raises(InputError, match=cause):
            Recognizer(model)(frame)


def test_pinned_frames_are_reused_only_after_their_last_view_is_gone(fake_cuda):
    frame = allocate_frame((64, 48))
    address, row = frame.ctypes.data, frame[3]
    del frame
    other = allocate_frame((64, 48))
    assert other.ctypes.data != address and other.shape == (48, 64, 3)
    del row
    gc.collect()
    assert allocate_frame((64, 48)).ctypes.data == address


def test_pinned_memory_is_bounded(fake_cuda, monkeypatch):
    monkeypatch.setattr(pinned_memory, "MAX_PINNED_BYTES", 3 * 64 * 48 * 3)
    frames = [allocate_frame((64, 48)) for _ in range(5)]
    assert [frame.ctypes.data in fake_cuda.memory for frame in frames] == [True] * 3 + [False] * 2
    frames.clear()
    assert allocate_frame((96, 96)).ctypes.data in fake_cuda.memory


def test_without_a_gpu_a_frame_is_ordinary_memory():
    assert allocate_frame((64, 48)).flags.owndata
    with pytest.raises(InputError, match="size"):
        allocate_frame((0, 48))


def run_resize_graph(frame, input_size, grid):
    backend = CpuBackend(load_resize_graph(frame.shape[1::-1], input_size), 0, 1)
    outputs = backend.run({"frame": frame, **grid}, 1)
    assert np.array_equal(outputs["thumbnail"], outputs["image"][::2, ::2])
    return outputs["image"].astype(int)


@pytest.mark.parametrize("panorama", [False, True])
def test_the_resize_graph_gives_opencvs_letterbox(rng, panorama):
    size = tuple(rng.integers(40, 1500, 2).tolist())
    letterbox = Letterbox(size, [(480, 352), (1024, 256)], panorama, centred=size[0] % 2)
    frame = rng.integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    resized = run_resize_graph(frame, letterbox.input_size, letterbox.sampling_grid)
    assert np.abs(resized - letterbox(frame)).max() <= 1


@pytest.mark.parametrize("size", [(544, 320), (352, 480), (416, 416), (2016, 256)])
def test_the_resize_graph_gives_opencvs_downscaled_view(rng, size):
    canvas = rng.integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    corner = rng.uniform(0, np.subtract(size, 230))
    box = np.hstack([corner, corner + 230]) / (size * 2)
    view = create_downscaled_view(box[None], size, 256)
    resized = run_resize_graph(canvas, (256, 256), view.create_sampling_grid(size))
    assert np.abs(resized - view.render(canvas)).max() <= 1
