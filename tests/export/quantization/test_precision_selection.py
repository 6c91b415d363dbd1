"""How the quantization errors that a bundle stores select the precision that runs."""

import json
import shutil

import pytest

from par_runtime import BundleError, EngineError, Model
from par_runtime.bundle import DEFAULT_BUNDLE, add_checksum
from support.paths import ROOT


@pytest.mark.parametrize(
    ("precision", "error", "expected_precision"),
    [("auto", 0.9, "uint8"), ("auto", 1.0, "fp32"), ("int8", 4.0, "uint8"), ("float", 0.0, "fp32")],
)
def test_auto_selects_8_bits_only_if_the_error_is_under_one_point(
    tmp_path, precision, error, expected_precision
):
    directory = shutil.copytree(DEFAULT_BUNDLE, tmp_path / "bundle")
    manifest = json.loads((directory / "bundle.json").read_text())
    manifest["graphs"]["backbone"]["losses"]["uint8"] = {"people": 0, "cues": error}
    (directory / "bundle.json").write_text(json.dumps(add_checksum(manifest)))
    with Model(directory, "cpu", precision=precision) as model:
        assert model.get_engine("backbone", (480, 352)).graph.precision == expected_precision


def test_requesting_int8_where_it_is_unavailable_is_an_error():
    with pytest.raises(BundleError, match="without --precision int8"):
        Model(ROOT / "tests" / "formats" / "3" / "bundle", precision="int8")
    with pytest.raises(EngineError, match="has no int8"):
        Model(engine="cuda", precision="int8")
