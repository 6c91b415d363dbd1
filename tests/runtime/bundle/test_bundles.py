"""Verification of a bundle's manifest and files."""

import json
import shutil

import onnxruntime
import pytest

from par_runtime import BundleError, Model
from par_runtime.bundle import DEFAULT_BUNDLE, MANIFEST_FILE, Bundle, add_checksum, compute_digest


@pytest.fixture
def bundle_directory(tmp_path):
    return shutil.copytree(DEFAULT_BUNDLE, tmp_path / "bundle")


def read_manifest(directory):
    return json.loads((directory / MANIFEST_FILE).read_text())


def write_manifest(directory, manifest):
    (directory / MANIFEST_FILE).write_text(json.dumps(manifest))


@pytest.mark.parametrize("name", sorted(path.name for path in DEFAULT_BUNDLE.iterdir()))
def test_truncated_or_missing_file_is_reported_on_load(bundle_directory, name):
    path = bundle_directory / name
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(BundleError, match=f"{name}: damaged|not a bundle"):
        Model(bundle_directory)
    path.unlink()
    with pytest.raises(BundleError, match=name):
        Model(bundle_directory)


def test_checksum_covers_the_settings_but_not_the_json_formatting(bundle_directory):
    manifest = read_manifest(bundle_directory)
    write_manifest(bundle_directory, manifest)
    assert Bundle(bundle_directory).settings == Bundle().settings
    manifest["settings"]["eigenvalue"] = 0.1
    write_manifest(bundle_directory, manifest)
    with pytest.raises(BundleError, match=r"bundle\.json: damaged or changed"):
        Model(bundle_directory)


@pytest.mark.parametrize("value", [None, 3, [], {"graph": {}}])
@pytest.mark.parametrize("key", ["settings", "graphs", "files"])
def test_manifest_with_an_invalid_structure_is_rejected(bundle_directory, key, value):
    manifest = read_manifest(bundle_directory)
    manifest[key] = value
    write_manifest(bundle_directory, add_checksum(manifest))
    with pytest.raises(BundleError):
        Model(bundle_directory)


@pytest.mark.parametrize("reference_kind", ["relative", "absolute", "symlink"])
def test_manifest_cannot_reference_a_file_outside_the_bundle(bundle_directory, reference_kind):
    external_path = bundle_directory.parent / "graph.onnx"
    (bundle_directory / "graph.onnx").rename(external_path)
    names = {"relative": "../graph.onnx", "absolute": str(external_path), "symlink": "graph.onnx"}
    name = names[reference_kind]
    if reference_kind == "symlink":
        (bundle_directory / name).symlink_to(external_path)
    manifest = read_manifest(bundle_directory)
    manifest["files"][name] = manifest["files"].pop("graph.onnx")
    manifest["graphs"]["graph"]["files"]["fp32"] = name
    write_manifest(bundle_directory, add_checksum(manifest))
    with pytest.raises(BundleError, match="outside the bundle's directory"):
        Model(bundle_directory)


def save_with_external_data(source_path, destination_path):
    """Save the graph with its weights in external.bin, next to `destination_path`."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(destination_path)
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "external.bin"
    )
    onnxruntime.InferenceSession(source_path, options, ["CPUExecutionProvider"])
    assert destination_path.with_name("external.bin").stat().st_size


def test_onnx_graph_cannot_reference_external_data(bundle_directory, monkeypatch):
    monkeypatch.chdir(bundle_directory.parent)
    graph_path = bundle_directory / "graph.onnx"
    moved_path = bundle_directory.parent / "moved.onnx"
    save_with_external_data(graph_path, moved_path)
    shutil.copy(moved_path, graph_path)
    manifest = read_manifest(bundle_directory)
    manifest["files"]["graph.onnx"] = compute_digest(graph_path.read_bytes())
    write_manifest(bundle_directory, add_checksum(manifest))
    with pytest.raises(BundleError, match="outside the bundle's directory"):
        Model(bundle_directory)


def test_bundle_whose_files_are_all_symlinks_loads(tmp_path):
    for path in DEFAULT_BUNDLE.iterdir():
        (tmp_path / path.name).symlink_to(path)
    assert Model(tmp_path).settings == Bundle().settings
