"""Checkpoints: safetensors files whose metadata says how to rebuild and use the network."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from par_runtime.bundle import parse_settings, serialize_settings
from par_runtime.core import BundleError, InputError, write_atomically
from par_train.checkpoints.stored_keys import (
    parse_architecture,
    parse_weights,
    serialize_architecture,
    serialize_weights,
)
from par_train.checkpoints.third_party.romp import read_romp
from par_train.models import AnyNetwork, build_network

CHECKPOINT_FORMAT = 7
METADATA_KEY = "par-edge"
MAX_CAUSE_LENGTH = 200
SAFETENSORS_HEADER_OFFSET = 8  # The JSON header follows its length.


def save_checkpoint(network: AnyNetwork, path: Path) -> None:
    header = {
        "format": CHECKPOINT_FORMAT,
        "architecture": serialize_architecture(network.architecture),
        "settings": serialize_settings(network.settings),
        "training": network.training_record,
    }
    weights = {name: value.cpu().contiguous() for name, value in serialize_weights(network).items()}
    with write_atomically(path) as temporary_path:
        save_file(weights, temporary_path, {METADATA_KEY: json.dumps(header)})


def load_checkpoint(path: Path) -> AnyNetwork:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[METADATA_KEY])
        if header["format"] > CHECKPOINT_FORMAT:
            raise BundleError(f"{path}: format {header['format']} needs a newer par-edge")
        architecture = parse_architecture(header["architecture"])
        trunk = architecture.trunk
        if ":" in trunk or "/" in trunk:  # timm would fetch such a name from a hub.
            raise BundleError(f"{path}: the trunk {trunk!r} is not a built-in timm model")
        network = build_network(architecture, parse_settings(header["settings"]))
        network.load_state_dict(parse_weights(network, load_file(path)))
        network.training_record = header["training"]
    except (OSError, SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:MAX_CAUSE_LENGTH]
        raise BundleError(f"{path}: not a par-edge checkpoint ({cause})") from error
    return network.eval()


def _is_safetensors_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(SAFETENSORS_HEADER_OFFSET + 1)[SAFETENSORS_HEADER_OFFSET:] == b"{"


def load_weights(path: Path, smpl_path: Path | None) -> AnyNetwork:
    """Load a par-edge checkpoint, or ROMP's weights with the SMPL model at `smpl_path`."""
    if not _is_safetensors_file(path):
        return read_romp(path, smpl_path)
    if smpl_path:
        raise InputError(f"--smpl goes with ROMP's weights; {path} has its own body model")
    return load_checkpoint(path)
