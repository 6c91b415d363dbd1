"""The result for one frame."""

from dataclasses import dataclass, field
from typing import Any

from par_runtime.core.types import Array, Size


@dataclass(slots=True, eq=False)
class Mesh:
    """A posed body, in metres about the pelvis, with x right, y down and z away from the camera."""

    vertices: Array  # [V, 3]
    joints: Array  # [54, 3]
    faces: Array  # [F, 3], read-only; anticlockwise from outside
    pelvis: tuple[float, float]  # in source pixels
    scale: float  # pixels per metre

    def in_pixels(self, points: Array) -> Array:
        """Project `points` [..., 3] of this body to source pixels."""
        pixels: Array = points[..., :2] * self.scale + self.pelvis
        return pixels


@dataclass(slots=True)
class Person:
    id: int
    box: tuple[float, float, float, float]  # x1, y1, x2, y2 in source pixels
    score: float
    actions: dict[str, float]  # predicted labels and their probabilities, in descending order
    keypoints: list[tuple[float, float]] | None = None  # COCO's 17, in source pixels
    mesh: Mesh | None = field(default=None, compare=False, repr=False)


@dataclass(slots=True)
class Group:
    id: int
    members: list[int]  # two or more people's ids
    activities: dict[str, float]


@dataclass(slots=True)
class Scene:
    frame: int
    time: float
    size: Size
    people: list[Person]
    groups: list[Group]
    global_activities: dict[str, float]
    collective: dict[str, float]
    latency_ms: dict[str, float]
    truncated: bool = False  # More people were detected than the limit allows.

    def to_dict(self) -> dict[str, Any]:
        """Return a copy in plain JSON types: one line of `par-run`'s output."""
        return {
            "frame": self.frame,
            "time": self.time,
            "size": list(self.size),
            "people": [_serialize_person(person) for person in self.people],
            "groups": [_serialize_group(group) for group in self.groups],
            "global": dict(self.global_activities),
            "collective": dict(self.collective),
            "latency_ms": dict(self.latency_ms),
            "truncated": self.truncated,
        }


def _serialize_person(person: Person) -> dict[str, Any]:
    fields = {
        "id": person.id,
        "box": list(person.box),
        "score": person.score,
        "actions": dict(person.actions),
    }
    if person.keypoints:
        fields["keypoints"] = [list(point) for point in person.keypoints]
    return fields


def _serialize_group(group: Group) -> dict[str, Any]:
    return {"id": group.id, "members": list(group.members), "activities": dict(group.activities)}
