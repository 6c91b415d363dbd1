import pytest
import torch

from par_export.verification import CaseGenerator, verify_graph
from par_runtime import BundleError
from par_runtime.bundle import Bundle
from par_train.inference import build_export_module


@pytest.mark.parametrize("name", ["backbone", "pose", "mesh", "graph", "dann"])
def test_the_default_bundle_matches_the_checkpoint_but_not_other_weights(network, name):
    assert Bundle().settings == network.settings
    graph = Bundle().load_graph(name, "fp32", (480, 352) if name == "backbone" else None)
    assert verify_graph(graph, CaseGenerator(network)) < 1e-3
    with torch.no_grad():
        for weight in [*build_export_module(network, name).parameters()] or [network.body.template]:
            weight *= 1.01
    with pytest.raises(BundleError, match="differs from PyTorch"):
        verify_graph(graph, CaseGenerator(network))
