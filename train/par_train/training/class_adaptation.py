"""Adapting a network's classification heads to the classes of its training data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from par_runtime.bundle import DISABLED_THRESHOLD, HEADS, LabelSet
from par_runtime.core import Array
from par_train.models import Network
from par_train.schema import (
    DEFAULT_LABEL_THRESHOLD,
    VISUAL_ACTIONS,
    VISUAL_ACTIVITIES,
    VISUAL_POSTURES,
    AnnotatedFrame,
    Clip,
    collect_canonical_names,
    find_class_indices,
    normalize_class_name,
)

DOWNSCALED_VIEW_SIZE = (256, 256)


def create_label_set(
    names: tuple[str, ...], exclusive_classes: tuple[str, ...], allow_empty: bool = False
) -> LabelSet:
    """Return a label set whose thresholds are not yet tuned."""
    thresholds = (DEFAULT_LABEL_THRESHOLD,) * len(names)
    return LabelSet(names, thresholds, exclusive_classes, allow_empty)


def list_labelled_heads(clips: Sequence[Clip]) -> list[str]:
    return [head for head in HEADS if any(clip.classes[head] for clip in clips)]


def _get_label_rows(frame: AnnotatedFrame, head: str) -> Array:
    """Return the labels of `head`, with a row for each person, for each group, or for the frame."""
    if head == "actions":
        return frame.actions
    if head == "activities":
        cluster_sizes = np.bincount(frame.clusters, minlength=len(frame.ids))
        return frame.activities[cluster_sizes > 1]
    return frame.scene[None]


def _count_positive_labels(clips: Sequence[Clip], head: str, names: Sequence[str]) -> Array:
    """Return, for each labelled row of `head` in `clips`, how many of `names` are positive."""
    counts = []
    for clip in clips:
        rows = np.concatenate([_get_label_rows(frame, head) for frame in clip.frames])
        labelled_rows = rows[~np.isnan(rows).all(1)]
        is_counted = find_class_indices(clip.classes[head], names) >= 0
        counts.append((labelled_rows[:, is_counted] == 1).sum(1))
    return np.concatenate(counts)


def _derive_label_set(head: str, previous: LabelSet, clips: Sequence[Clip]) -> LabelSet:
    """Return the classes of `clips`. Those in `previous` come first and keep their spelling."""
    clip_names = collect_canonical_names(name for clip in clips for name in clip.classes[head])
    kept_names = [name for name in previous.names if normalize_class_name(name) in clip_names]
    kept_keys = {normalize_class_name(name) for name in kept_names}
    new_names = [name for key, name in clip_names.items() if key not in kept_keys]
    names = (*kept_names, *new_names)
    if head == "collective":
        return create_label_set(names, exclusive_classes=names)

    exclusive_classes = tuple(name for name in previous.exclusive_classes if name in kept_names)
    exclusive_counts = _count_positive_labels(clips, head, exclusive_classes)
    is_exclusive = len(exclusive_counts) > 0 and (exclusive_counts == 1).all()
    # Public data sets have a few rows with two postures or none; in user data that is intended.
    if not is_exclusive and any(clip.is_user_data for clip in clips):
        exclusive_classes = ()
    allow_empty = bool((_count_positive_labels(clips, head, names) == 0).any())
    return create_label_set(names, exclusive_classes, allow_empty)


def _copy_hidden_weights(source: Network, target: Network) -> None:
    """Copy every weight whose shape does not depend on the classes."""
    output_layers = [target.heads.get_output_layer(head) for head in HEADS]
    output_addresses = {
        parameter.data_ptr() for layer in output_layers for parameter in layer.parameters()
    }
    source_weights = source.state_dict()
    for name, weight in target.state_dict().items():
        if weight.data_ptr() not in output_addresses and ".linear_scene_head." not in name:
            weight.copy_(source_weights[name])


def _copy_class_weights(source: Network, target: Network, head: str) -> None:
    """Copy the output layer's rows for the classes of `head` that both networks have."""
    source_indices = find_class_indices(
        target.settings.labels.heads[head].names, source.settings.labels.heads[head].names
    )
    is_shared = source_indices >= 0
    source_parameters = source.heads.get_output_layer(head).parameters()
    target_parameters = target.heads.get_output_layer(head).parameters()
    for source_rows, target_rows in zip(source_parameters, target_parameters, strict=True):
        target_rows[torch.from_numpy(is_shared)] = source_rows[source_indices[is_shared]]


@torch.no_grad()
def adapt_class_heads(network: Network, clips: Sequence[Clip]) -> Network:
    """Return a copy of `network` with the classes of `clips`. Existing classes keep their weights.

    A head that `clips` do not label keeps its classes.
    """
    label_sets = dict(network.settings.labels.heads)
    for head in list_labelled_heads(clips):
        label_sets[head] = _derive_label_set(head, label_sets[head], clips)
    adapted_network = Network(network.architecture, network.settings.replace_heads(label_sets))
    adapted_network.training_record = dict(network.training_record)
    _copy_hidden_weights(network, adapted_network)
    for head in HEADS:
        _copy_class_weights(network, adapted_network, head)
    return adapted_network


def add_visual_action_head(network: Network) -> Network:
    """Return `network` if it has a visual action head, and otherwise a copy with a new one.

    The new head's classes are disabled until validation chooses their thresholds.
    """
    if network.architecture.visual_action_count:
        return network
    thresholds = (DISABLED_THRESHOLD,) * len(VISUAL_ACTIONS)
    labels = replace(
        network.settings.labels,
        visual_actions=LabelSet(VISUAL_ACTIONS, thresholds, VISUAL_POSTURES),
        visual_activities=VISUAL_ACTIVITIES,
    )
    detection = replace(network.settings.detection, downscaled_view_size=DOWNSCALED_VIEW_SIZE)
    settings = replace(network.settings, detection=detection, labels=labels)
    architecture = replace(network.architecture, visual_action_count=len(VISUAL_ACTIONS))
    extended_network = Network(architecture, settings)
    extended_network.load_state_dict(network.state_dict(), strict=False)
    extended_network.training_record = dict(network.training_record)
    return extended_network
