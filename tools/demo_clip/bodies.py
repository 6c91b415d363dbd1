"""Skinned bodies from the Anny model. At rest a body faces -y, with its left hand towards +x."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import anny
import numpy as np

from .geometry import Floats, Mesh, merge_meshes


@dataclass(frozen=True)
class Physique:
    """Stature in metres, and Anny's shape parameters from 0 to 1 (`gender` 0 is male)."""

    stature: float
    gender: float
    weight: float = 0.5
    muscle: float = 0.5
    age: float = 0.75


@dataclass(frozen=True)
class Pose:
    """Where the root joint is, and each bone's rotation from rest in the body's own axes.

    A bone that is left out turns with its parent.
    """

    root: Floats
    rotations: dict[str, Floats]


@dataclass(frozen=True)
class Body:
    """A mesh standing on z = 0, its joints (parents first) and its vertex-by-bone weights."""

    mesh: Mesh
    joints: dict[str, Floats]
    parents: list[int]
    weights: Floats

    def sum_bone_weights(self, *prefixes: str) -> Floats:
        """How much of each vertex follows the bones whose names start with one of `prefixes`."""
        chosen = [name.startswith(prefixes) for name in self.joints]
        return np.asarray(self.weights[:, chosen].sum(axis=1))

    def attach_mesh(self, item: Mesh, bone: str) -> Body:
        rigid = np.tile([name == bone for name in self.joints], (len(item.vertices), 1))
        return replace(
            self,
            mesh=merge_meshes([self.mesh, item]),
            weights=np.concatenate([self.weights, rigid]),
        )

    def skin_vertices(self, pose: Pose) -> Floats:
        """The vertices after linear blend skinning."""
        transforms = np.empty((len(self.joints), 3, 4))
        for bone, (name, joint) in enumerate(self.joints.items()):
            if bone == 0:
                rotation, position = pose.rotations[name], pose.root
            else:
                parent = transforms[self.parents[bone]]
                rotation = pose.rotations.get(name, parent[:, :3])
                position = parent[:, :3] @ joint + parent[:, 3]
            transforms[bone] = np.column_stack([rotation, position - rotation @ joint])
        blended = (self.weights @ transforms.reshape(-1, 12)).reshape(-1, 3, 4)
        rotated = np.einsum("vij,vj->vi", blended[..., :3], self.mesh.vertices)
        return np.asarray(rotated + blended[..., 3])


@cache
def _load_model() -> Any:
    # This rig and topology derive from MakeHuman's CC0 assets; Anny's SMPL ones are not free.
    return anny.Anny(rig="anny", topology="anny", skinning_method="lbs")


def make_body(physique: Physique) -> Body:
    model = _load_model()
    shape = {name: getattr(physique, name) for name in ("gender", "weight", "muscle", "age")}
    rest = model(phenotype_kwargs=shape)
    vertices, joints = rest["rest_vertices"][0].numpy(), rest["rest_bone_heads"][0].numpy()
    floor = np.array([0, 0, vertices[:, 2].min()])
    scale = physique.stature / np.ptp(vertices[:, 2])
    weights = np.zeros((len(vertices), len(joints)))
    rows = np.arange(len(vertices))[:, None]
    np.add.at(weights, (rows, model.vertex_bone_indices.numpy()), model.vertex_bone_weights.numpy())
    return Body(
        Mesh((vertices - floor) * scale, model.faces.numpy(), np.zeros_like(vertices)),
        dict(zip(model.bone_labels, (joints - floor) * scale, strict=True)),
        [int(parent) for parent in model.bone_parents],
        weights,
    )
