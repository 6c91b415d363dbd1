"""The maps between Python names and the keys that checkpoints and resume files store."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import msgspec
from torch import Tensor, nn

from par_train.models import (
    Backbone,
    BodyRegressor,
    ClassificationHeads,
    DistilledRelationNetwork,
    EdgeRelationNetwork,
    KeypointNetwork,
    Lifter,
    LinearSceneHead,
    MeshClassifierHead,
    MeshNetwork,
    Network,
    PairLayer,
    VisualActionHead,
)
from par_train.schema import Architecture, BackboneKind, NetworkKind

# field of `Architecture`: stored key, where the two differ
_ARCHITECTURE_KEYS = {
    "pyramid_channels": "pyramid",
    "node_dim": "node",
    "pair_dim": "pair",
    "roi_size": "roi",
    "attention_heads": "heads",
    "head_hidden_dims": "hidden",
    "has_layout_features": "layout",
    "is_distilled": "lean",
    "has_linear_scene_head": "census",
    "visual_action_count": "cues",
    "body_size": "body",
    "map_channels": "maps",
}

# module class: {attribute: stored name}, where the two differ
_WEIGHT_NAMES: dict[type[nn.Module], dict[str, str]] = {
    Network: {"relation_network": "graph", "heads": "dann", "body_regressor": "poser"},
    MeshNetwork: {"classifier": "dann", "body_regressor": "poser"},
    Backbone: {"visual_action_head": "cues"},
    VisualActionHead: {"projections": "narrow"},
    EdgeRelationNetwork: {
        "appearance_projection": "look",
        "input_pair_layer": "first",
        "output_pair_layer": "second",
    },
    PairLayer: {"pair_projection": "pair", "node_projection": "ends"},
    DistilledRelationNetwork: {
        "appearance_projection": "look",
        "input_projection": "sense",
        "pair_query": "taste",
        "partner_projection": "partner",
    },
    ClassificationHeads: {
        "group_pool": "to_group",
        "scene_pool": "to_scene",
        "action_head": "action",
        "activity_head": "activity",
        "scene_head": "scene",
        "collective_head": "dann",
        "linear_scene_head": "census",
    },
    LinearSceneHead: {"is_enabled": "in_use"},
    BodyRegressor: {"keypoint_network": "keypoints"},
    KeypointNetwork: {"heatmap_head": "heat", "visibility_head": "shown"},
    Lifter: {"rest_pose": "usual", "input_layer": "first", "output_layer": "last"},
    MeshClassifierHead: {"projection_signs": "signs", "feature_mean": "middle"},
}


def _derive_kind(stored: Mapping[str, Any]) -> NetworkKind:
    """Checkpoints do not store the kinds. They give a width of 0 to each absent part."""
    if not stored["node"]:
        return "mesh-gar"
    return "edge" if stored["pair"] else "par"


def _derive_backbone_kind(stored: Mapping[str, Any]) -> BackboneKind:
    if stored.get("maps"):
        return "centre-maps"
    return "detector" if stored["pyramid"] else "appearance"


def parse_architecture(stored: Mapping[str, Any]) -> Architecture:
    """Raises `ValueError`, `TypeError` or `KeyError` if `stored` is not a valid architecture."""
    kinds = {"kind": _derive_kind(stored), "backbone_kind": _derive_backbone_kind(stored)}
    field_names = {key: field for field, key in _ARCHITECTURE_KEYS.items()}
    fields = {field_names.get(key, key): value for key, value in stored.items()}
    return msgspec.convert(fields | kinds, Architecture)


def serialize_architecture(architecture: Architecture) -> dict[str, Any]:
    """The inverse of `parse_architecture`."""
    fields = asdict(architecture)
    del fields["kind"], fields["backbone_kind"]
    if not architecture.multi_scale:
        del fields["multi_scale"]  # Readers that predate the key reject it.
    return {_ARCHITECTURE_KEYS.get(field, field): value for field, value in fields.items()}


def _get_stored_name(module: nn.Module, weight_name: str) -> str:
    """Translate a key of `module.state_dict()`, one attribute at a time."""
    stored_parts = []
    owner = module
    for attribute in weight_name.split("."):
        stored_parts.append(_WEIGHT_NAMES.get(type(owner), {}).get(attribute, attribute))
        owner = getattr(owner, attribute)
    return ".".join(stored_parts)


def serialize_weights(module: nn.Module) -> dict[str, Tensor]:
    """Return `module.state_dict()` under the stored names. The tensors are not copied."""
    return {_get_stored_name(module, name): value for name, value in module.state_dict().items()}


def parse_weights(module: nn.Module, stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return `stored` under the names that `module.load_state_dict` expects."""
    weight_names = {_get_stored_name(module, name): name for name in module.state_dict()}
    return {weight_names.get(name, name): value for name, value in stored.items()}
