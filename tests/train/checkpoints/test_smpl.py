import os
import pickle

import numpy as np
import pytest
import torch

from par_runtime import BundleError
from par_train.checkpoints.third_party.smpl import EXTRA_REGRESSOR_FILE, read_smpl
from support.fake_smpl import make_random_bodies, make_smpl_arrays, write_smpl


@pytest.fixture(scope="module")
def arrays():
    return make_smpl_arrays()


@pytest.mark.parametrize("protocol", [0, 5, "npz"])
def test_smpl_reads_the_same_however_it_was_saved(arrays, tmp_path, protocol):
    expected = read_smpl(write_smpl(tmp_path / "usual.pkl", arrays)).state_dict()
    if protocol == "npz":
        np.savez(path := tmp_path / "other.npz", **arrays)
    else:
        path = write_smpl(tmp_path / "other.PKL", arrays, protocol)
    torch.testing.assert_close(read_smpl(path).state_dict(), expected)


def test_extra_joints_come_from_the_extra_regressor_file(arrays, tmp_path, caplog):
    path = write_smpl(tmp_path / "smpl.pkl", arrays)
    read_smpl(path)
    assert EXTRA_REGRESSOR_FILE in caplog.text
    np.save(tmp_path / EXTRA_REGRESSOR_FILE, np.eye(9, 6890))
    posed = read_smpl(path)(make_random_bodies(np.random.default_rng(0))[2])
    assert posed.joints[:, 45:] == pytest.approx(posed.vertices[:, :9], abs=1e-6)


def test_nothing_in_an_smpl_file_is_run(tmp_path):
    class CodeExecutingObject:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "smpl.pkl").write_bytes(pickle.dumps({"v_template": CodeExecutingObject()}))
    with pytest.raises(BundleError, match=r"\w+\.mkdir is not allowed"):
        read_smpl(tmp_path / "smpl.pkl")
    assert not (tmp_path / "ran").exists()


def test_other_body_model_or_truncated_file_is_rejected(arrays, tmp_path):
    path = write_smpl(tmp_path / "x.pkl", arrays | {"v_template": np.zeros((10475, 3))})
    with pytest.raises(BundleError, match=r"v_template .* not \(10475, 3\)"):
        read_smpl(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(BundleError, match="not an SMPL model"):
        read_smpl(path)
