"""The choice of back end and precision, and the errors of loading a bundle."""

import json
import shutil

import numpy as np
import pytest

from par_runtime import BundleError, EngineError, Model
from par_runtime.bundle import DEFAULT_BUNDLE, Bundle, load_reference_cases
from par_runtime.bundle.reference_cases import MIN_COMPARED_SCORE
from par_runtime.core import find_package_conflicts
from par_runtime.engines.selection import CUDA_FALLBACK


def load_backbone(model):
    return model.get_engine("backbone", model.settings.input.sizes[0])


def get_placement(model):
    load_backbone(model)
    return {graph: engine.split(" on ")[0] for graph, engine in model.engines.items()}


@pytest.mark.no_gpu
def test_auto_without_a_gpu_takes_the_quantized_cpu_backbone():
    model = Model()
    assert not model.is_on_gpu
    assert get_placement(model) == {
        "backbone": "cpu uint8",
        "graph": "cpu fp32",
        "dann": "cpu fp32",
    }


@pytest.mark.no_gpu
@pytest.mark.parametrize("engine", ["tensorrt", "cuda", "quantum"])
def test_naming_an_engine_that_cannot_run_is_an_error(engine):
    with pytest.raises(EngineError, match=engine):
        Model(engine=engine)


@pytest.mark.no_gpu
def test_auto_puts_the_backbone_on_the_gpu_and_small_graphs_on_the_cpu(
    install_backend, fake_backend_class, caplog
):
    install_backend("tensorrt", fake_backend_class)
    with Model() as model:
        assert model.is_on_gpu
        placement = get_placement(model)
    assert placement == {"backbone": "fake fp16", "graph": "cpu fp32", "dann": "cpu fp32"}
    assert not caplog.text


@pytest.mark.no_gpu
def test_an_engine_that_fails_verification_is_skipped_with_a_warning(
    fake_cuda, install_backend, fake_backend_class, caplog
):
    class WrongBackend(fake_backend_class):
        def run(self, inputs, person_count):
            return {name: 0.8 * value for name, value in super().run(inputs, person_count).items()}

    install_backend("tensorrt", WrongBackend)
    model = Model()
    assert load_backbone(model).backend.name == "cpu"
    assert not model.is_on_gpu
    assert "backbone graph fails verification" in caplog.text
    with pytest.raises(EngineError, match="fails verification"):
        Model(engine="tensorrt")
    assert not fake_cuda.memory and not fake_cuda.handles


@pytest.mark.no_gpu
def test_cuda_falls_back_to_channels_first(install_backend, fake_backend_class, caplog):
    class FailingBackend(fake_backend_class):
        def bind_tensors(self, addresses, person_count):
            raise RuntimeError("no NHWC kernel")

    install_backend("cuda", FailingBackend)
    install_backend(CUDA_FALLBACK, fake_backend_class)
    with Model(engine="cuda") as model:
        assert set(get_placement(model).values()) == {"fake fp16"}
    assert caplog.text.count("no NHWC kernel") == 3


@pytest.mark.no_gpu
def test_a_driver_that_is_too_old_is_named():
    cuda_api = pytest.importorskip("par_runtime.core.cuda_api")

    def cudaSetDevice(index):
        return (cuda_api.cudart.cudaError_t.cudaErrorInsufficientDriver,)

    with pytest.raises(EngineError, match="driver 580 or later"):
        cuda_api.call_cuda(cudaSetDevice, 0)


def test_the_reference_cases_hold_people_at_every_input_size():
    bundle = Bundle()
    for size in bundle.settings.backbone_sizes:
        case = load_reference_cases(bundle, bundle.load_graph("backbone", "fp16", size))[0]
        assert (case.expected["scores"] > MIN_COMPARED_SCORE).sum() >= 4


def test_wrong_inputs_are_named(model):
    with pytest.raises(EngineError, match=r"needs nodes as float32"):
        model.get_engine("dann").run({"nodes": np.zeros((2, 3)), "membership": np.eye(2)}, 2)


def test_damaged_newer_and_missing_bundles_are_rejected(tmp_path):
    directory = shutil.copytree(DEFAULT_BUNDLE, tmp_path / "bundle")
    (directory / "graph.onnx").write_bytes(b"other")
    with pytest.raises(BundleError, match="damaged or changed"):
        Model(directory)
    (directory / "bundle.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(BundleError, match="newer par-edge"):
        Model(directory)
    with pytest.raises(BundleError, match="not a bundle"):
        Model(tmp_path / "absent")


@pytest.mark.parametrize(
    "pair", [("onnxruntime", "onnxruntime-gpu"), ("opencv-python-headless", "opencv-python")]
)
def test_packages_that_overwrite_each_other_are_named(tmp_path, monkeypatch, pair):
    for name in pair:
        (tmp_path / f"{name.replace('-', '_')}-1.0.dist-info").mkdir()
        (tmp_path / f"{name.replace('-', '_')}-1.0.dist-info" / "METADATA").write_text(
            f"Name: {name}"
        )
    monkeypatch.syspath_prepend(tmp_path)
    assert any(
        f"pip uninstall -y {' '.join(pair)}" in conflict for conflict in find_package_conflicts()
    )
