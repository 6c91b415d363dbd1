"""ONNX Runtime's CUDA back end without a GPU: the real library runs each binding on the CPU."""

import pytest

from par_runtime import Model, Recognizer
from par_runtime.engines.onnx_runtime import onnxruntime
from support.similarity import assert_similar_people

pytestmark = pytest.mark.no_gpu


@pytest.fixture(autouse=True)
def _redirect_to_cpu(fake_cuda, monkeypatch):
    create_session = onnxruntime.InferenceSession

    def create_cpu_session(onnx, options, providers, **arguments):
        if providers == ["CPUExecutionProvider"]:
            return create_session(onnx, options, providers, **arguments)
        stream = int(providers[0][1]["user_compute_stream"])
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "0")
        session = create_session(onnx, options, ["CPUExecutionProvider"], **arguments)
        run = session.run_with_iobinding

        def enqueue_run(binding, run_options):
            assert (
                run_options.get_run_config_entry("disable_synchronize_execution_providers") == "1"
            )
            fake_cuda.enqueue(stream, lambda: run(binding))

        session.run_with_iobinding = enqueue_run
        return session

    for name in ("bind_input", "bind_output"):
        bind = getattr(onnxruntime.IOBinding, name)
        monkeypatch.setattr(
            onnxruntime.IOBinding,
            name,
            lambda self, name, _, *rest, bind=bind: bind(self, name, "cpu", *rest),
        )
    monkeypatch.setattr(onnxruntime, "InferenceSession", create_cpu_session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])


def test_every_graph_gives_the_cpus_people(fake_cuda, float_model, demo):
    with Model(engine="cuda") as model:
        for frame in demo[100:140:20]:
            assert_similar_people(
                Recognizer(model)(frame.image), Recognizer(float_model)(frame.image)
            )
        assert all(engine.startswith("cuda") for engine in model.engines.values())
    assert not fake_cuda.memory and not fake_cuda.handles
