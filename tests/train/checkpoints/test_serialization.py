import shutil

import pytest
import torch

from par_runtime import BundleError
from par_train.checkpoints.serialization import load_checkpoint, load_weights
from support.paths import CHECKPOINT


def test_truncated_checkpoint_is_rejected(tmp_path):
    path = tmp_path / "truncated.safetensors"
    path.write_bytes(CHECKPOINT.read_bytes()[:-9])
    with pytest.raises(BundleError, match="not a par-edge checkpoint"):
        load_checkpoint(path)


def test_checkpoint_is_identified_by_content(tmp_path):
    assert load_weights(shutil.copy(CHECKPOINT, tmp_path / "best.pt"), None).settings.body.has_mesh
    (tmp_path / "empty.safetensors").touch()
    with pytest.raises(BundleError, match="not a par-edge checkpoint"):
        load_weights(tmp_path / "empty.safetensors", None)


def test_other_files_are_not_checkpoints(tmp_path):
    torch.save({"weights": torch.ones(1)}, tmp_path / "pickle.pt")
    with pytest.raises(BundleError, match="not a par-edge checkpoint"):
        load_checkpoint(tmp_path / "pickle.pt")
