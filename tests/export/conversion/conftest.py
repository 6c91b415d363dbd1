from typing import NamedTuple

import pytest
import torch

from par_export.conversion import export_graph
from par_export.verification import CaseGenerator
from par_runtime.bundle import ReferenceCase
from par_train.checkpoints import load_checkpoint


class ExportedBackbone(NamedTuple):
    onnx: bytes
    case: ReferenceCase


@pytest.fixture(scope="session")
def exported_backbone(tiny_fixture_directory):
    """A tiny fp32 backbone, whose batch normalizations all differ from the identity."""
    network = load_checkpoint(tiny_fixture_directory / "checkpoint.safetensors")
    generator = torch.Generator().manual_seed(0)
    for layer in network.backbone.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_mean.uniform_(-0.1, 0.1, generator=generator)
            layer.running_var.uniform_(0.5, 1.5, generator=generator)
    case = CaseGenerator(network).create_cases("backbone", (192, 128), person_count=5)[-1]
    return ExportedBackbone(export_graph(network, "backbone", "fp32", case.inputs), case)
