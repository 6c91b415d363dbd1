import pytest

from par_export.bundle_files import validate_output_directory
from par_runtime import InputError
from par_runtime.bundle import DEFAULT_BUNDLE
from support.paths import ROOT


def test_a_missing_directory_an_empty_one_and_a_bundle_may_be_replaced(tmp_path):
    for directory in (tmp_path / "missing", tmp_path, DEFAULT_BUNDLE):
        validate_output_directory(directory)


@pytest.mark.parametrize(
    "file_names", [["backbone.onnx"], ["bundle.json", "other.onnx"], ["bundle.json", "pose.txt"]]
)
def test_a_directory_without_a_manifest_or_with_other_files_is_rejected(tmp_path, file_names):
    for name in file_names:
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="not part of a bundle"):
        validate_output_directory(tmp_path)


def test_the_default_bundle_is_small_and_contains_no_local_paths():
    assert sum(path.stat().st_size for path in DEFAULT_BUNDLE.iterdir()) < 30e6
    for path in DEFAULT_BUNDLE.iterdir():
        assert b"site-packages" not in path.read_bytes()
        assert str(ROOT).encode() not in path.read_bytes()
