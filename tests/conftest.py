"""Markers and fixtures for all tests. Only the runtime is imported at module level."""

import importlib.util

import numpy as np
import pytest

from par_runtime import EngineError, Model, read_frames
from par_runtime.core.system import get_gpu_name
from support.paths import CHECKPOINT, ROOT


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")
    config.addinivalue_line("markers", "no_gpu: checks what happens without one")


def pytest_runtest_setup(item):
    try:
        get_gpu_name(0)
    except EngineError as error:
        if item.get_closest_marker("gpu"):
            pytest.skip(f"needs a GPU: {error}")
    else:
        if item.get_closest_marker("no_gpu"):
            pytest.skip("checks a machine without a GPU")


@pytest.fixture(autouse=True)
def _isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PAR_EDGE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def model():
    """The default bundle, on one thread so that parallel pytest workers do not compete."""
    with Model(engine="cpu", threads=1) as loaded_model:
        yield loaded_model


@pytest.fixture(scope="session")
def demo():
    return list(read_frames("demo"))


@pytest.fixture(scope="session")
def shared():
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the labelled data sets in ../shared/data")
    return directory


@pytest.fixture
def network():
    from par_train.checkpoints import load_checkpoint

    return load_checkpoint(CHECKPOINT)


@pytest.fixture(scope="session")
def rtx():
    if not importlib.util.find_spec("tensorrt_rtx"):
        pytest.skip("needs tensorrt-rtx")
    return importlib.import_module("tensorrt_rtx")


@pytest.fixture(params=range(5))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def fake_cuda(monkeypatch):
    """A fake CUDA runtime. Its tests are marked `no_gpu`."""
    pytest.importorskip("cuda.bindings.runtime")
    from support.fake_cuda import FakeCuda

    fake = FakeCuda()
    fake.install(monkeypatch)
    return fake
