"""`par-bench --check-gpu`'s check of one back end, on the fake CUDA runtime."""

import copy

import pytest

from par_runtime import Recognizer
from par_runtime.bench import describe_environment, format_gpu_check, gpu_check
from par_runtime.engines.selection import CUDA_FALLBACK

pytestmark = pytest.mark.no_gpu


@pytest.fixture
def expected_scenes(float_model, demo, monkeypatch):
    frames = demo[100:110]
    monkeypatch.setattr(gpu_check, "read_frames", lambda source: frames)
    recognizer = Recognizer(float_model)
    return [recognizer(frame.image, frame.time) for frame in frames]


def test_a_correct_back_end_passes_and_is_timed(
    install_backend, fake_backend_class, expected_scenes
):
    install_backend("tensorrt", fake_backend_class)
    result = gpu_check.check_configuration(None, "auto", "auto", expected_scenes, 2)
    assert result["status"] == "passed" and min(result["agreement"].values()) > 0.95
    assert [timing["pinned"] for timing in result["timings"]] == [False, True] * 2
    report = describe_environment() | {"back_ends": [result | {"engine": "a", "precision": "b"}]}
    for text in ("fake GPU", "cuda-driver 13.0", "20 people, pinned", "passes verification"):
        assert text in format_gpu_check(report)


def test_a_back_end_that_raises_fails_with_its_traceback(
    install_backend, fake_backend_class, expected_scenes
):
    class BrokenBackend(fake_backend_class):
        def bind_tensors(self, addresses, person_count):
            raise RuntimeError("out of memory")

    install_backend("cuda", BrokenBackend)
    install_backend(CUDA_FALLBACK, BrokenBackend)
    result = gpu_check.check_configuration(None, "cuda", "float", expected_scenes, 2)
    assert result["status"] == "FAILED" and "out of memory" in result["error"]
    assert "bind_tensors" in result["traceback"]


def test_missing_people_and_changed_actions_lower_the_agreement(expected_scenes):
    expected = expected_scenes[-1]
    actual = copy.deepcopy(expected)
    del actual.people[2:]
    actual.people[0].actions = {"flying": 1.0}
    agreement = gpu_check.measure_agreement([actual], [expected])
    assert agreement == pytest.approx(
        {"people": 2 / len(expected.people), "actions": 0.5}, abs=1e-3
    )
