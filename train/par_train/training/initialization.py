"""The initial network of a run: from ImageNet weights, from a checkpoint, or from its backbone."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from par_runtime.core import InputError
from par_train.checkpoints import SMPL_VERTEX_COUNT, load_weights, read_smpl
from par_train.models import AnyNetwork, MeshNetwork, Network, build_network, load_anny
from par_train.schema import PRESETS

DEFAULT_PRESET = "edge"
# The stages that train classification heads. Only checkpoints of format 6 record "lean".
CLASSIFICATION_STAGES = ("activity", "lean")
# Each pair removes both terms of a sum.
CONFLICTING_ABLATIONS = (("no-context", "no-own-feature"), ("no-affinity", "no-distance"))


def _remove_classification_stages(training_record: dict[str, Any]) -> dict[str, Any]:
    return {
        stage: entry
        for stage, entry in training_record.items()
        if stage not in CLASSIFICATION_STAGES
    }


def _resolve_preset(preset: str | None, source: AnyNetwork | None, path: Path | None) -> str:
    """Return the preset to train, given the network `source` that was loaded from `path`."""
    if source is None:
        return preset or DEFAULT_PRESET
    source_preset = source.architecture.kind
    if preset is None or preset == source_preset:
        return source_preset
    if preset == "mesh-gar" and source.settings.body.has_mesh:
        return preset
    raise InputError(f"{path} is a checkpoint of {source_preset}, not of {preset}")


def _validate_ablations(preset: str, ablations: tuple[str, ...]) -> None:
    if ablations and preset != "par":
        raise InputError("--ablation is for the par preset")
    for first, second in CONFLICTING_ABLATIONS:
        if first in ablations and second in ablations:
            raise InputError(f"the ablations {first} and {second} cannot be combined")


def _create_mesh_network(smpl_path: Path | None) -> AnyNetwork:
    preset = PRESETS["mesh-gar"]
    body = read_smpl(smpl_path) if smpl_path else load_anny(SMPL_VERTEX_COUNT)
    architecture = replace(preset.architecture, body_size=body.size)
    network = build_network(architecture, preset.settings, pretrained=True)
    network.body = body
    return network


def _convert_to_mesh_network(source: Network) -> AnyNetwork:
    """Return a `mesh-gar` network whose Stage I is the detector and body regressor of `source`."""
    architecture = replace(
        source.architecture,
        kind="mesh-gar",
        node_dim=0,
        pair_dim=0,
        is_distilled=False,
        visual_action_count=0,
    )
    settings = replace(
        source.settings,
        pipeline="mesh",
        input=replace(source.settings.input, required=("image",)),
        detection=replace(source.settings.detection, downscaled_view_size=None),
        labels=replace(source.settings.labels, heads={}, visual_actions=None, visual_activities=()),
    )
    network = build_network(architecture, settings)
    network.load_state_dict(source.state_dict(), strict=False)
    network.training_record = _remove_classification_stages(source.training_record)
    return network


def _create_with_backbone(source: Network, ablations: tuple[str, ...]) -> AnyNetwork:
    """Return a new network of the preset of `source`, with its backbone and body regressor."""
    preset = PRESETS[source.architecture.kind]
    architecture = replace(
        preset.architecture,
        ablations=ablations,
        backbone_kind=source.architecture.backbone_kind,
        trunk=source.architecture.trunk,
        pyramid_channels=source.architecture.pyramid_channels,
        multi_scale=source.architecture.multi_scale,
        visual_action_count=source.architecture.visual_action_count,
        body_size=source.architecture.body_size,
    )
    labels = replace(
        preset.settings.labels,
        visual_actions=source.settings.labels.visual_actions,
        visual_activities=source.settings.labels.visual_activities,
    )
    settings = replace(
        preset.settings,
        input=replace(preset.settings.input, sizes=source.settings.input.sizes),
        detection=source.settings.detection,
        labels=labels,
        body=source.settings.body,
    )
    network = build_network(architecture, settings)
    network.backbone = source.backbone
    network.body_regressor = source.body_regressor
    network.body = source.body
    network.training_record = _remove_classification_stages(source.training_record)
    if architecture.kind == "par" and "activity" in source.training_record:
        # The backbone of `par` is trained in its activity stage.
        network.training_record["backbone"] = source.training_record["activity"]
    return network


def initialize_network(
    preset: str | None,
    checkpoint_path: Path | None,
    smpl_path: Path | None,
    backbone_only: bool,
    ablations: tuple[str, ...],
    seed: int,
) -> AnyNetwork:
    """Return the network to train. `preset` defaults to that of the checkpoint, or else `edge`."""
    if backbone_only and not checkpoint_path:
        raise InputError("--fresh needs --init")
    source = load_weights(checkpoint_path, smpl_path) if checkpoint_path else None
    preset = _resolve_preset(preset, source, checkpoint_path)
    if smpl_path and preset != "mesh-gar":
        raise InputError("--smpl is for the mesh-gar preset")
    ablations = tuple(sorted(set(ablations)))
    _validate_ablations(preset, ablations)

    torch.manual_seed(seed)
    if source is None:
        if preset == "mesh-gar":
            return _create_mesh_network(smpl_path)
        architecture = replace(PRESETS[preset].architecture, ablations=ablations)
        return build_network(architecture, PRESETS[preset].settings, pretrained=True)
    if isinstance(source, MeshNetwork):
        return source
    if preset == "mesh-gar":
        return _convert_to_mesh_network(source)
    if backbone_only:
        return _create_with_backbone(source, ablations)
    if ablations and ablations != source.architecture.ablations:
        raise InputError(f"{checkpoint_path} has other ablations; --fresh takes only its backbone")
    return source
