"""The map between `Settings` fields and the keys that bundles and checkpoints store.

A key that an older format lacks takes the default of its field.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from par_runtime.bundle.config import Settings

# stored key: (section of `Settings`, field)
_SETTINGS_KEYS = {
    "input_sizes": ("input", "sizes"),
    "centred": ("input", "is_centred"),
    "needs": ("input", "required"),
    "detection_threshold": ("detection", "threshold"),
    "appearance": ("detection", "embedding_size"),
    "clutter_margin": ("detection", "static_score_margin"),
    "most_people": ("detection", "max_people"),
    "detector": ("detection", "external_detector"),
    "close_up": ("detection", "downscaled_view_size"),
    "lags": ("motion", "lags"),
    "weakest_link": ("clustering", "min_affinity"),
    "eigenvalue": ("clustering", "eigenvalue_threshold"),
    "anchor_link": ("clustering", "min_peak_affinity"),
    "labels": ("labels", "heads"),
    "memory": ("labels", "smoothing_seconds"),
    "gaits": ("labels", "locomotion_classes"),
    "cues": ("labels", "visual_actions"),
    "group_cues": ("labels", "visual_activities"),
    "meshes": ("body", "has_mesh"),
    "crop": ("body", "crop_size"),
}
# stored key: field of `LabelSet` or `ExternalDetector`
_NESTED_KEYS = {
    "one_of": "exclusive_classes",
    "may_be_empty": "allow_empty",
    "stretch": "max_stretch",
}
_NESTED_FIELDS = {field: key for key, field in _NESTED_KEYS.items()}


def _rename_keys(value: Any, new_names: Mapping[str, str]) -> Any:
    if not isinstance(value, dict):
        return value
    return {new_names.get(key, key): _rename_keys(item, new_names) for key, item in value.items()}


def parse_settings(stored: Mapping[str, Any]) -> Settings:
    """Raises `ValueError` or `KeyError` if `stored` is not valid settings of a released format."""
    sections: dict[str, dict[str, Any]] = defaultdict(dict)
    for key in stored.keys() - {"pipeline"}:
        section, field = _SETTINGS_KEYS[key]
        sections[section][field] = _rename_keys(stored[key], _NESTED_KEYS)
    # Before format 7, only the absence of an action head marked the mesh pipeline.
    pipeline = stored.get("pipeline", "relation" if "actions" in stored["labels"] else "mesh")
    return msgspec.convert({"pipeline": pipeline, **sections}, Settings)


def serialize_settings(settings: Settings) -> dict[str, Any]:
    """The inverse of `parse_settings`."""
    sections = msgspec.to_builtins(settings)
    stored = {
        key: _rename_keys(sections[section][field], _NESTED_FIELDS)
        for key, (section, field) in _SETTINGS_KEYS.items()
    }
    return {"pipeline": settings.pipeline, **stored}
