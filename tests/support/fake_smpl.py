"""Fake SMPL and ROMP files with random values. The real ones require registration."""

import pickle
import re
import sys
import types
from dataclasses import replace
from unittest import mock

import numpy as np
import torch
from scipy.sparse import csc_matrix

from par_train.models import BONE_PARENTS, CentreMapNetwork, convert_axis_angle_to_matrix, load_anny
from par_train.schema import MESH_GAR


def make_smpl_arrays(seed=0):
    """Anny's surface, so that it looks like someone, with random blend shapes."""
    rng, body = np.random.default_rng(seed), load_anny(6890)
    template, regressor = body.template.T.double().numpy(), np.zeros((24, 6890))
    for row, joint in zip(regressor, body.skeleton.numpy(), strict=True):
        row[np.linalg.norm(template - joint, axis=1).argsort()[:40]] = rng.dirichlet([5] * 40)
    return {
        "v_template": template,
        "shapedirs": rng.normal(0, 0.01, (6890, 3, 12)),
        "posedirs": rng.normal(0, 0.003, (6890, 3, 207)),
        "J_regressor": regressor,
        "weights": body.weights.T.double().numpy(),
        "kintree_table": np.array([BONE_PARENTS, range(24)]).astype(np.uint32),
        "f": body.faces.numpy().astype(np.uint32),
    }


def write_smpl(path, arrays, protocol=2):
    """As it is released: with chumpy's arrays and a sparse regressor."""
    modules = {name: types.ModuleType(name) for name in ("chumpy", "chumpy.ch")}
    modules["chumpy.ch"].Ch = type("Ch", (), {"__module__": "chumpy.ch"})
    shapes = modules["chumpy.ch"].Ch()
    vars(shapes).update(x=arrays["shapedirs"], _dirty_vars=set(), _itr=None)
    stored = {"shapedirs": shapes, "J_regressor": csc_matrix(arrays["J_regressor"])}
    with mock.patch.dict(sys.modules, modules):
        path.write_bytes(pickle.dumps(arrays | stored | {"bs_style": "lbs"}, protocol))
    return path


@torch.no_grad()
def write_romp(path, image):
    """Under ROMP's names. It finds about five people in `image`, which is 512 pixels square."""
    torch.manual_seed(0)
    maps = CentreMapNetwork(replace(MESH_GAR.architecture, map_channels=64))
    rgb = torch.from_numpy(image).permute(2, 0, 1).flip(0)[None].float()
    for layer in maps.modules():
        layer.momentum = 1
    centre = maps(rgb)[0]
    peaks = centre[centre == torch.max_pool2d(centre, 5, 1, 2)].topk(6).values
    gain, last = 0.2 / (peaks[0] - peaks[-1]), maps.centre[2]
    last.weight *= gain
    last.bias.fill_(0.19 - gain * peaks[-1])
    names = {"trunk": "backbone", "up": "backbone.deconv_layers", "body": "final_layers.1"}
    names |= {"centre": "final_layers.2", "camera": "final_layers.3"}
    state = {}
    for name, value in maps.state_dict().items():
        part, _, rest = name.partition(".")
        if part in names:
            rest = re.sub(r"^1\.(\d)\.", r"1.\1.0.", rest) if "final" in names[part] else rest
            state[f"module.{names[part]}.{rest}"] = value
    torch.save(state, path, _use_new_zipfile_serialization=False)
    return path


def make_random_bodies(rng, count=3):
    """Axis-angle poses, shapes, and the same as parameters."""
    pose = torch.tensor(rng.normal(0, 0.6, (count, 24, 3))).float()
    pose[:, 22:], shape = 0, torch.tensor(rng.normal(size=(count, 10))).float()
    rotations_6d = convert_axis_angle_to_matrix(pose[:, :22])[..., :2].flatten(1)
    return pose, shape, torch.cat([torch.ones(count, 3), rotations_6d, shape], 1)
