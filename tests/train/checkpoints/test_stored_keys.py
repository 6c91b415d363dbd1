import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

from par_train.checkpoints.serialization import save_checkpoint
from par_train.checkpoints.stored_keys import parse_architecture, serialize_architecture
from par_train.schema.presets import PRESETS
from support.paths import CHECKPOINT


def read_stored_architecture(path):
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["par-edge"])["architecture"]


def test_saving_a_released_checkpoint_keeps_its_stored_keys(network, tmp_path):
    path = tmp_path / "copy.safetensors"
    save_checkpoint(network, path)
    torch.testing.assert_close(load_file(path), load_file(CHECKPOINT), rtol=0, atol=0)
    assert read_stored_architecture(path).items() >= read_stored_architecture(CHECKPOINT).items()


@pytest.mark.parametrize("preset_name", PRESETS)
def test_the_kinds_are_derived_from_the_stored_widths(preset_name):
    architecture = PRESETS[preset_name].architecture
    stored = serialize_architecture(architecture)
    assert not {"kind", "backbone_kind"} & stored.keys()
    assert parse_architecture(stored) == architecture
