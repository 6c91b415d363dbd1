"""The latency of each stage of `mesh-gar` at the paper's shapes, with random weights.

python benchmarks/mesh_gar.py [ENGINE]
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import torch

from par_export.bundle_writer import export_bundle
from par_runtime.bench import Workload, measure_latency
from par_runtime.bundle import LabelSet
from par_runtime.outputs import format_latency_table
from par_runtime.pipeline import Model
from par_train.checkpoints import SMPL_VERTEX_COUNT
from par_train.models import BodyModel, MeshNetwork, load_anny
from par_train.schema import MESH_GAR

SMPL_POSE_FEATURE_COUNT = 207
CLASS_NAMES = tuple("abcde")
PERSON_COUNTS = (7, 64)
FRAME_COUNT = 40


def build_random_network() -> MeshNetwork:
    """Its body model is Anny's with SMPL's vertex count and pose blend shapes."""
    pose_blends = 1e-3 * torch.randn(SMPL_POSE_FEATURE_COUNT, 3, SMPL_VERTEX_COUNT)
    tensors = load_anny(SMPL_VERTEX_COUNT).state_dict() | {"pose_blends": pose_blends}
    body = BodyModel.from_tensors(tensors)
    labels = LabelSet(CLASS_NAMES, (0.5,) * len(CLASS_NAMES), CLASS_NAMES)
    settings = MESH_GAR.settings.replace_heads({"collective": labels})
    network = MeshNetwork(replace(MESH_GAR.architecture, body_size=body.size), settings).eval()
    network.body = body
    return network


def main(engine: str = "auto") -> None:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as directory:
        export_bundle(build_random_network(), Path(directory), ["fp16", "fp32"], [], lambda _: None)
        with Model(directory, engine) as model:
            for person_count in PERSON_COUNTS:
                summary = measure_latency(model, Workload(person_count=person_count), FRAME_COUNT)
                print(f"\n{person_count} external boxes")
                print(format_latency_table(summary), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
