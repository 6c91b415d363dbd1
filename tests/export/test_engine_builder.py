import shutil

from par_export.engine_builder import build_engines
from par_runtime.bundle import Bundle
from par_runtime.engines import tensorrt_plans
from support.paths import ROOT


def test_an_fp32_only_bundle_is_built_for_every_target_but_turing(rtx, tmp_path):
    directory = shutil.copytree(ROOT / "tests" / "formats" / "2" / "bundle", tmp_path / "bundle")
    build_engines(Bundle(directory), [(192, 128)], print)
    targets = [path.name.split(".")[-4] for path in directory.glob("*.engine")]
    assert targets == [tensorrt_plans.AMPERE_AND_LATER] * 3
