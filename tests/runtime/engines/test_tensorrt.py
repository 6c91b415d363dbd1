"""The TensorRT back end without a GPU: plans are really built, and their execution is faked."""

import pytest

from par_runtime import EngineError, Model, Recognizer
from par_runtime.bundle import Bundle
from par_runtime.engines import tensorrt_plans
from support.similarity import assert_similar_people

fake_tensorrt = pytest.importorskip("support.fake_tensorrt")
pytestmark = pytest.mark.no_gpu
_plans = {}  # by name, built once for the module


@pytest.fixture(autouse=True)
def _install_fake_runtime(fake_cuda, rtx, monkeypatch):
    graphs_by_plan, build_plan = {}, tensorrt_plans.build_plan

    def build_once(graph, target):
        name = tensorrt_plans.get_plan_name(graph, target)
        if name not in _plans:
            _plans[name] = build_plan(graph, target)
        graphs_by_plan[_plans[name]] = graph
        fake_cuda.calls["build"] += 1
        return _plans[name]

    def deserialize(plan):
        graph = graphs_by_plan.get(plan)
        return graph and fake_tensorrt.create_fake_engine(rtx, fake_cuda, graph)

    runtime = fake_tensorrt.create_fake(rtx.Runtime, deserialize_cuda_engine=deserialize)
    monkeypatch.setattr(rtx, "Runtime", lambda logger: runtime)
    monkeypatch.setattr(tensorrt_plans, "build_plan", build_once)


def get_heads_plan_name():
    return tensorrt_plans.get_plan_name(Bundle().load_graph("dann", "fp16"), tensorrt_plans.TURING)


def test_the_fakes_reject_what_the_real_libraries_do(rtx):
    from cuda.bindings import runtime as cudart

    context = fake_tensorrt.create_fake(rtx.IExecutionContext, set_tensor_address=lambda *_: True)
    for arguments in [("image",), (1, "image"), ("image", 1, 2)]:
        with pytest.raises(TypeError):
            context.set_tensor_address(*arguments)
    with pytest.raises(AttributeError):
        context.execute_async_v2([], 0)
    with pytest.raises(TypeError):
        cudart.cudaMemcpyAsync(1, 2, 3)


@pytest.mark.parametrize("precision", ["float", "int8"])
def test_each_of_three_stages_is_one_launch_and_one_wait(fake_cuda, model, demo, precision):
    with Model(engine="tensorrt", precision=precision) as gpu_model:
        recognizer = Recognizer(gpu_model)
        recognizer.warmup((768, 432))
        fake_cuda.calls.clear()
        scene = recognizer(demo[100].image)
        del fake_cuda.calls["cudaSetDevice"], fake_cuda.calls["cudaPointerGetAttributes"]
        assert fake_cuda.calls == {"cudaGraphLaunch": 3, "cudaStreamSynchronize": 3}
        assert ("int8" in gpu_model.engines["backbone"]) == (precision == "int8")
    assert not fake_cuda.memory and not fake_cuda.handles
    expected = Recognizer(model)(demo[100].image)
    assert_similar_people(scene, expected, tolerance=5, compares_actions=False)


def test_buckets_share_scratch_memory_and_are_compiled_at_the_first_start_only(fake_cuda, tmp_path):
    for expected_compilations in (6, 0):
        fake_cuda.calls.clear()
        with Model(engine="tensorrt") as model:
            model.get_engine("dann").prepare_shapes()
            block_sizes = [len(block) - 256 for block, _ in fake_cuda.memory.values()]
        assert block_sizes.count(fake_tensorrt.SCRATCH_BYTES) == 2  # graph and dann
        assert fake_cuda.calls["compile"] == expected_compilations
    assert len(list((tmp_path / "cache").glob("dann.*.kernels"))) == 1


def test_the_supported_compute_capabilities_are_the_librarys(rtx):
    names = {name for name in dir(rtx.ComputeCapability) if name.startswith("SM")}
    assert names == {f"SM{number}" for number in tensorrt_plans.RTX_COMPUTE_CAPABILITIES}


def test_the_library_is_chosen_by_compute_capability(fake_cuda, monkeypatch):
    fake_cuda.compute_capability = 90
    with pytest.raises(EngineError, match="does not support"):
        Model(engine="tensorrt")
    assert fake_cuda.calls["build"] == 0 and not fake_cuda.handles
    monkeypatch.setattr(tensorrt_plans, "_is_installed", lambda name: True)
    assert tensorrt_plans.select_local_target() == "fake GPU"
    fake_cuda.compute_capability = 89
    assert tensorrt_plans.select_local_target() == tensorrt_plans.AMPERE_AND_LATER


def test_every_logged_error_is_reported(rtx):
    logger = tensorrt_plans.get_logger(rtx)
    logger.pop_errors()
    for message in ("the cause", "a generic error"):
        logger.log(rtx.ILogger.Severity.ERROR, message)
    assert logger.pop_errors() == "the cause; a generic error"


def test_plans_are_cached_and_a_corrupt_one_is_rebuilt(fake_cuda, tmp_path):
    for _ in range(2):
        Model(engine="tensorrt").close()
    assert fake_cuda.calls["build"] == 2
    (path,) = (tmp_path / "cache").glob(f"{get_heads_plan_name()}.*.engine")
    (other_path,) = (tmp_path / "cache").glob("graph.*.engine")
    path.write_bytes(other_path.read_bytes())  # TensorRT itself would load this.
    for _ in range(2):
        Model(engine="tensorrt").close()
    assert fake_cuda.calls["build"] == 3


def test_an_intact_plan_that_tensorrt_rejects_is_rebuilt(tmp_path):
    tensorrt_plans.save_plan(tmp_path / "cache", get_heads_plan_name(), b"for another driver")
    with Model(engine="tensorrt") as model:
        assert model.engines["dann"].startswith("tensorrt")
