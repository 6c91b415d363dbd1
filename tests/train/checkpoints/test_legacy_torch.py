"""Files from `torch.save`, in both of its formats."""

import os
import pickle

import pytest
import torch

from par_train.checkpoints.third_party.legacy_torch import load_tensors


@pytest.mark.parametrize("zipped", [False, True])
def test_tensors_round_trip(tmp_path, zipped):
    table = torch.arange(24.0).view(4, 6)
    state = torch.nn.BatchNorm2d(3).state_dict() | {
        "views": [table, table.T, table[1:, 2::2]],
        "others": [table.half(), table > 9, torch.zeros(0), torch.nn.Parameter(table + 1)],
    }
    torch.save(state, tmp_path / "a", _use_new_zipfile_serialization=zipped)
    torch.testing.assert_close(load_tensors(tmp_path / "a"), state, rtol=0, atol=0)


@pytest.mark.parametrize("zipped", [False, True])
def test_nothing_in_a_file_is_run(tmp_path, zipped):
    class CodeExecutingObject:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(
        {"weights": CodeExecutingObject()}, tmp_path / "a", _use_new_zipfile_serialization=zipped
    )
    with pytest.raises(pickle.UnpicklingError):
        load_tensors(tmp_path / "a")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("removed_bytes", [1, 3000])
def test_truncated_file_is_rejected(tmp_path, removed_bytes):
    torch.save(torch.ones(1000), path := tmp_path / "a", _use_new_zipfile_serialization=False)
    path.write_bytes(path.read_bytes()[:-removed_bytes])
    with pytest.raises(pickle.UnpicklingError):
        load_tensors(path)
