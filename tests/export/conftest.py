import shutil

import pytest

from par_runtime.bundle import Bundle
from support.paths import ROOT


@pytest.fixture(scope="session")
def tiny_fixture_directory(tmp_path_factory):
    """A tiny network with random weights, as checkpoint.safetensors and as bundle/."""
    directory = tmp_path_factory.mktemp("tiny")
    shutil.unpack_archive(ROOT / "tests" / "formats" / "7.tar.xz", directory, filter="data")
    return directory


@pytest.fixture(scope="session")
def load_backbone():
    """A function that returns the default bundle's backbone in a precision."""
    bundle = Bundle()
    return lambda precision, size=(480, 352): bundle.load_graph("backbone", precision, size)
