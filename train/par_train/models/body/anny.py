"""The open Anny body, as `tools/reduce_anny.py` saves it."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from par_train.models.body.skinning import PER_VERTEX_TENSORS, BodyModel

ANNY_PATH = Path(__file__).parents[2] / "assets" / "anny.safetensors"
ANNY_TERMS = "Anny (NAVER Corp.): Apache-2.0"


def _subdivide_largest_faces(tensors: dict[str, Tensor], max_face_count: int) -> None:
    """Split up to `max_face_count` faces, and at most a quarter of all, at their centroids."""
    vertices = tensors["template"].T
    faces = tensors["faces"]
    a, b, c = vertices[faces].unbind(1)
    areas = torch.linalg.cross(b - a, c - a).norm(dim=1)
    order = areas.argsort(descending=True, stable=True)
    split_count = min(max_face_count, len(faces) // 4)
    split_faces = faces[order[:split_count]]
    for name in PER_VERTEX_TENSORS:
        centroid_values = tensors[name][..., split_faces].mean(-1)
        tensors[name] = torch.cat([tensors[name], centroid_values], -1)
    centroid_indices = len(vertices) + torch.arange(split_count, dtype=torch.int32)[:, None]
    edges = [0, 1], [1, 2], [2, 0]
    new_faces = [torch.cat([split_faces[:, edge], centroid_indices], 1) for edge in edges]
    tensors["faces"] = torch.cat([faces[order[split_count:]], *new_faces])
    tensors["regressor"] = functional.pad(tensors["regressor"], (0, split_count))


def load_anny(min_vertex_count: int = 0) -> BodyModel:
    """Load the body, subdivided to `min_vertex_count` vertices. Subdivision adds no detail."""
    tensors = load_file(ANNY_PATH)
    while (missing_count := min_vertex_count - tensors["template"].shape[1]) > 0:
        _subdivide_largest_faces(tensors, missing_count)
    return BodyModel.from_tensors(tensors)
