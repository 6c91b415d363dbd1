import shutil

import pytest

from par_export import bundle_writer
from par_export.bundle_writer import export_bundle
from par_runtime import BundleError, InputError
from par_runtime.bundle import Bundle
from par_train.checkpoints import load_checkpoint


@pytest.fixture
def tiny_network(tiny_fixture_directory):
    return load_checkpoint(tiny_fixture_directory / "checkpoint.safetensors")


def test_a_directory_of_other_files_is_never_replaced(tiny_network, tmp_path):
    (tmp_path / "notes.txt").write_text("content")
    with pytest.raises(InputError, match="not part of a bundle"):
        export_bundle(tiny_network, tmp_path, ["fp32"], [], print)
    assert (tmp_path / "notes.txt").read_text() == "content"


def test_a_failed_verification_keeps_the_earlier_bundle(
    tiny_network, tiny_fixture_directory, tmp_path, monkeypatch
):
    """The earlier bundle's graphs replace the tracing, and do not match the modified network."""
    directory = shutil.copytree(tiny_fixture_directory / "bundle", tmp_path / "bundle")
    earlier = Bundle(directory)
    monkeypatch.setattr(
        bundle_writer,
        "export_graph",
        lambda network, name, precision, inputs: earlier.load_graph(name, precision).onnx,
    )
    for parameter in tiny_network.backbone.parameters():
        parameter.data += 0.1
    with pytest.raises(BundleError, match="backbone in fp32 differs from PyTorch"):
        export_bundle(tiny_network, directory, ["fp32"], [], print)
    assert list(tmp_path.iterdir()) == [directory]
    assert Bundle(directory).file_digests == earlier.file_digests
    earlier.verify_files()
