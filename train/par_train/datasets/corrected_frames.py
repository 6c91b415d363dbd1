"""Parsing and validation of one line of corrected results."""

import difflib
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from par_runtime.core import InputError, PersonBoxes, Size, validate_person_boxes, validate_size
from par_train.schema import normalize_class_name

JsonObject = dict[str, Any]
ClassNames = list[str] | None  # None if the labels are unknown


class _ObjectSchema(NamedTuple):
    name: str
    required_keys: tuple[str, ...]
    label_keys: tuple[str, ...]  # Omitting one of these means "unknown".
    other_keys: tuple[str, ...]

    @property
    def keys(self) -> tuple[str, ...]:
        return self.required_keys + self.label_keys + self.other_keys


_FRAME_SCHEMA = _ObjectSchema(
    name="frame",
    required_keys=("frame", "time", "size", "people"),
    label_keys=("groups", "global", "collective"),
    other_keys=("source", "panorama", "stream", "dropped", "truncated", "latency_ms"),
)
_PERSON_SCHEMA = _ObjectSchema("person", ("id", "box"), ("actions",), ("score", "keypoints"))
_GROUP_SCHEMA = _ObjectSchema("group", ("members",), ("activities",), ("id",))

# An unrecognized key that resembles one of these is a typo or is in the wrong object.
_RESERVED_KEYS = (
    *_FRAME_SCHEMA.label_keys,
    *_PERSON_SCHEMA.label_keys,
    *_GROUP_SCHEMA.label_keys,
    *("source", "panorama", "label", "class"),
)
_MIN_KEY_SIMILARITY = 0.7
_USER_KEY_PREFIX = "_"


@dataclass(frozen=True)
class CorrectedFrame:
    index: int
    time: float
    size: Size
    is_panorama: bool
    source: str | None
    people: PersonBoxes
    labels: dict[str, list[ClassNames]]  # by head: one entry per person, or one for the frame
    warnings: list[str]  # about labels that are valid but cannot be used


def _build_json_object(pairs: Iterable[tuple[str, Any]]) -> JsonObject:
    """Return `pairs` as a dict. By default, `json` would keep the last value of a repeated key."""
    json_object: JsonObject = {}
    for key, value in pairs:
        if key in json_object and json_object[key] != value:
            raise InputError(f"the key {key!r} occurs twice, with different values")
        json_object[key] = value
    return json_object


def _normalize_keys(json_object: JsonObject) -> JsonObject:
    return _build_json_object(
        (normalize_class_name(key.strip()), value) for key, value in json_object.items()
    )


def _validate_keys(json_object: JsonObject, schema: _ObjectSchema) -> JsonObject:
    """Return `json_object` with normalized keys.

    An unrecognized key is ignored only if it cannot be a misspelling of a key that holds labels.
    """
    fields = _normalize_keys(json_object)
    for key in schema.required_keys:
        if key not in fields:
            raise InputError(f"{key!r} is missing from a {schema.name} with the keys {[*fields]}")
    has_all_labels = all(key in fields for key in schema.label_keys)
    for key in fields:
        if key in schema.keys or key.startswith(_USER_KEY_PREFIX):
            continue
        is_reserved = difflib.get_close_matches(key, _RESERVED_KEYS, cutoff=_MIN_KEY_SIMILARITY)
        if is_reserved or not has_all_labels:
            raise InputError(
                f"unknown key {key!r} in a {schema.name}, whose keys are {', '.join(schema.keys)}; "
                f"correct it, or write {_USER_KEY_PREFIX + key!r} to have it ignored"
            )
    return fields


def _parse_objects(fields: JsonObject, key: str, schema: _ObjectSchema) -> list[JsonObject]:
    items = fields[key]
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError(f"{key!r} must be a list of objects")
    return [_validate_keys(item, schema) for item in items]


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and not value.strip()


def _select_positive_names(probabilities: JsonObject, key: str) -> list[str]:
    if not all(map(_is_finite_number, probabilities.values())):
        raise InputError(f"the values in {key!r} must be numbers, true or false")
    is_positive = {name: value > 0 for name, value in probabilities.items()}
    _normalize_keys(is_positive)  # Rejects two spellings of one name that contradict each other.
    return [name for name in probabilities if is_positive[name]]


def _parse_class_names(fields: JsonObject, key: str) -> ClassNames:
    """Parse `fields[key]`: a map from names to probabilities, a list of names, or one name."""
    names = fields.get(key)
    if names is None:
        return None
    if isinstance(names, dict):
        names = _select_positive_names(names, key)
    elif isinstance(names, str):
        names = [names]
    is_list_of_strings = isinstance(names, list) and all(isinstance(name, str) for name in names)
    if not is_list_of_strings or any(map(_is_blank, names)):
        raise InputError(
            f"{key!r} must hold label names, not {fields[key]!r}; "
            "write [] for no label, or null for unknown"
        )
    return [" ".join(name.split()) for name in names]


def _parse_collective_class(fields: JsonObject) -> ClassNames:
    """Return a list of one name, or None: an empty value of any type means "unknown"."""
    if _is_blank(fields.get("collective")):
        return None
    names = _parse_class_names(fields, "collective")
    if names and len(names) > 1:
        raise InputError(f"'collective' must hold one class, not {names}")
    return names or None


def _parse_person_boxes(people: list[JsonObject], groups: list[JsonObject] | None) -> PersonBoxes:
    boxes = [person["box"] for person in people]
    ids = [person["id"] for person in people]
    members = None if groups is None else [group["members"] for group in groups]
    person_boxes = validate_person_boxes(boxes, ids, None, members)
    # Validation omits such boxes, which would misalign the remaining boxes and their labels.
    if len(person_boxes.boxes) < len(people):
        raise InputError(f"one of the boxes {boxes} has no area; correct it, or delete the person")
    return person_boxes


def _parse_labels(
    fields: JsonObject, people: list[JsonObject], groups: list[JsonObject]
) -> dict[str, list[ClassNames]]:
    activities_by_id: dict[int, ClassNames] = {}
    for group in groups:
        activities = _parse_class_names(group, "activities")
        activities_by_id |= dict.fromkeys(group["members"], activities)
    global_activities = _parse_class_names(fields, "global")
    return {
        "actions": [_parse_class_names(person, "actions") for person in people],
        "activities": [activities_by_id.get(person["id"]) for person in people],
        # `par-run` writes an empty `global` for a frame without people: that is not a negative.
        "global": [global_activities if people else None],
        "collective": [_parse_collective_class(fields)],
    }


def _list_warnings(fields: JsonObject, groups: list[JsonObject]) -> list[str]:
    warnings = []
    has_frame_label = _parse_class_names(fields, "global") or _parse_collective_class(fields)
    if has_frame_label and not fields["people"]:
        warnings.append("'global' and 'collective' are not learned from a frame without people")
    if any(len(group["members"]) < 2 and group.get("activities") for group in groups):
        warnings.append("'activities' are not learned from a group of fewer than two members")
    return warnings


def _validate_scalars(fields: JsonObject) -> None:
    if not isinstance(fields["frame"], int) or fields["frame"] < 0:
        raise InputError(f"'frame' must be a non-negative integer, not {fields['frame']!r}")
    if not _is_finite_number(fields["time"]):
        raise InputError(f"'time' must be a number of seconds, not {fields['time']!r}")
    if fields.get("panorama") not in (None, True, False):
        raise InputError(f"'panorama' must be true or false, not {fields['panorama']!r}")


def parse_corrected_frame(line: str) -> CorrectedFrame:
    """Parse one `line` of `par-run`'s JSON Lines, as edited by a user, or raise `InputError`."""
    try:
        json_object = json.loads(line, object_pairs_hook=_build_json_object)
    except json.JSONDecodeError as error:
        raise InputError(
            f"not JSON ({error.msg}, column {error.colno}); each frame must be on one line"
        ) from None
    if not isinstance(json_object, dict):
        raise InputError("expected one JSON object per line, as par-run writes them")
    fields = _validate_keys(json_object, _FRAME_SCHEMA)
    _validate_scalars(fields)
    people = _parse_objects(fields, "people", _PERSON_SCHEMA)
    has_groups = fields.get("groups") is not None
    groups = _parse_objects(fields, "groups", _GROUP_SCHEMA) if has_groups else []
    return CorrectedFrame(
        index=fields["frame"],
        time=fields["time"],
        size=validate_size(fields["size"]),
        is_panorama=bool(fields.get("panorama")),
        source=str(fields["source"]) if fields.get("source") else None,
        people=_parse_person_boxes(people, groups if has_groups else None),
        labels=_parse_labels(fields, people, groups),
        warnings=_list_warnings(fields, groups),
    )
