"""Matching of class names, and mapping of labels between class sets."""

import itertools
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from par_runtime.bundle import HEADS, Settings
from par_runtime.core import Array
from par_train.schema.annotations import AnnotatedFrame, Clip

_FIELDS_BY_HEAD = {
    "actions": ("actions",),
    "activities": ("activities",),
    "global": ("scene",),
    "collective": ("votes", "collective"),
}


def normalize_class_name(name: str) -> str:
    """Return a key that is equal for names that differ only in case or Unicode composition."""
    decomposed = unicodedata.normalize("NFD", name)
    return unicodedata.normalize("NFC", decomposed.casefold())


def collect_canonical_names(names: Iterable[str]) -> dict[str, str]:
    """Map each normalized name to its first spelling in `names`, in order of first occurrence."""
    canonical_names: dict[str, str] = {}
    for name in names:
        canonical_names.setdefault(normalize_class_name(name), name)
    return canonical_names


def find_class_indices(names: Sequence[str], class_names: Sequence[str]) -> Array:
    """Return the index in `class_names` of each of `names`, or -1 where no class matches."""
    indices = {normalize_class_name(name): index for index, name in enumerate(class_names)}
    return np.array([indices.get(normalize_class_name(name), -1) for name in names], int)


def _select_columns(labels: Array, indices: Array, fill_value: float) -> Array:
    """Return the columns `indices` of `labels`. An index of -1 gives a column of `fill_value`."""
    fill_column = np.full((*labels.shape[:-1], 1), fill_value, np.float32)
    return np.concatenate([labels, fill_column], -1)[..., indices]


def remap_clip_classes(clip: Clip, settings: Settings) -> Clip:
    """Return `clip` with a column for each class of `settings`.

    A class that the clip lacks is unknown (NaN), or 0 in the mutually exclusive collective head.
    """
    classes = {head: labels.names for head, labels in settings.labels.heads.items()}
    indices = {head: find_class_indices(classes[head], clip.classes[head]) for head in HEADS}

    def remap_frame(frame: AnnotatedFrame) -> AnnotatedFrame:
        fields: dict[str, Any] = {}
        for head in HEADS:
            fill_value = 0 if head == "collective" else np.nan
            for field in _FIELDS_BY_HEAD[head]:
                fields[field] = _select_columns(getattr(frame, field), indices[head], fill_value)
        return replace(frame, **fields)

    return replace(clip, frames=[remap_frame(frame) for frame in clip.frames], classes=classes)


def _match_class_names(class_names: Sequence[str], names: Iterable[str]) -> set[str]:
    """Return the members of `class_names` that match one of `names`."""
    is_matched = find_class_indices(class_names, list(names)) >= 0
    return set(itertools.compress(class_names, is_matched))


def disable_visual_labels(settings: Settings, names: Iterable[str]) -> Settings:
    """Return a copy of `settings` that does not predict the classes `names` from the image."""
    actions = settings.labels.visual_actions
    class_names = [*(actions.names if actions else ()), *settings.labels.visual_activities]
    return settings.disable_visual_labels(_match_class_names(class_names, names))


def disable_labels(
    settings: Settings, names: Sequence[str], report: Callable[[str], None]
) -> Settings:
    """Disable the classes `names` in every head.

    An unknown name is passed to `report` and raises nothing, so that a finished run is still saved.
    """
    heads = settings.labels.heads
    class_names = [name for labels in heads.values() for name in labels.names]
    unknown_names = collect_canonical_names(names).keys() - collect_canonical_names(class_names)
    for name in sorted(unknown_names):
        report(f"--mute: the model has no label {name!r}")
    matched_names = _match_class_names(class_names, names)
    new_heads = {head: labels.disable_classes(matched_names) for head, labels in heads.items()}
    return disable_visual_labels(settings, names).replace_heads(new_heads)
