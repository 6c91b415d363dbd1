"""Atomic writes of the kinds used for checkpoints, bundles and plans."""

import subprocess
import sys

import pytest

from par_runtime.core import write_atomically

FILE_SIZE = 100_000
WRITER_SCRIPT = f"""
import sys, tempfile
from pathlib import Path
from par_runtime.core import filesystem
from par_runtime.engines.tensorrt_plans import save_plan

character, can_exchange = sys.argv[1:]
data = character.encode() * {FILE_SIZE}
if can_exchange == "False":
    assert callable(filesystem._try_exchange_paths)
    filesystem._try_exchange_paths = lambda *_: False
for _ in range(60):
    save_plan(Path(), "shared", data)
    save_plan(Path(), "separate-" + character, data)
    with filesystem.write_atomically(Path("checkpoint")) as temporary_path:
        temporary_path.write_bytes(data)
    with tempfile.TemporaryDirectory(dir=".") as temporary_directory:
        staging_directory = Path(temporary_directory, "staging")
        staging_directory.mkdir()
        for name in ("first", "second"):
            (staging_directory / name).write_bytes(data)
        filesystem.replace_directory(staging_directory, Path("bundle"))
"""


def test_failed_write_leaves_only_the_original_file(tmp_path):
    path = tmp_path / "weights"
    path.write_text("original")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "original"


@pytest.mark.parametrize("can_exchange", [True, False])
def test_two_processes_may_write_the_same_paths_concurrently(tmp_path, can_exchange):
    valid_contents = {b"a" * FILE_SIZE, b"b" * FILE_SIZE}
    checkpoint_path = tmp_path / "checkpoint"
    bundle_directory = tmp_path / "bundle"
    command = [sys.executable, "-c", WRITER_SCRIPT]
    writers = [
        subprocess.Popen([*command, character, str(can_exchange)], cwd=tmp_path)
        for character in "ab"
    ]
    bundle_existed = False
    while any(writer.poll() is None for writer in writers):
        if checkpoint_path.exists():
            assert checkpoint_path.read_bytes() in valid_contents
        bundle_exists = bundle_directory.exists()
        if can_exchange and bundle_existed:
            assert bundle_exists
        bundle_existed = bundle_exists
    assert [writer.returncode for writer in writers] == [0, 0]
    assert (bundle_directory / "first").read_bytes() == (bundle_directory / "second").read_bytes()
    separate_plans = list(tmp_path.glob("separate-*"))
    assert sorted(path.read_bytes() for path in separate_plans) == sorted(valid_contents)
    shared_plans = list(tmp_path.glob("shared.*"))  # Each writer deletes the other's.
    assert len(shared_plans) <= 1
    assert {path.read_bytes() for path in shared_plans} <= valid_contents
    expected_paths = {checkpoint_path, bundle_directory, *separate_plans, *shared_plans}
    assert set(tmp_path.iterdir()) == expected_paths
