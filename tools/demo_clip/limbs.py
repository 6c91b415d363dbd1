"""Bone rotations for a leg, an arm or the spine. `side` is 1 for the left and -1 for the right."""

import numpy as np

from .bodies import Body
from .geometry import Floats, X, Y, Z, build_basis, build_rotation, normalize_vectors

SUFFIX = {1: "L", -1: "R"}


def get_leg_joints(body: Body, side: int) -> tuple[Floats, Floats, Floats]:
    """The hip, knee and ankle at rest."""
    hip, knee, ankle = (f"{bone}.{SUFFIX[side]}" for bone in ("upperleg01", "lowerleg01", "foot"))
    return body.joints[hip], body.joints[knee], body.joints[ankle]


def compute_leg_length(body: Body) -> float:
    return float(np.linalg.norm(np.diff(get_leg_joints(body, 1), axis=0), axis=1).sum())


def pose_leg(body: Body, side: int, hip: Floats, ankle: Floats, foot: Floats) -> dict[str, Floats]:
    """Reach from `hip` to `ankle` with the knee forwards, and give the foot the rotation `foot`."""
    thigh, shin = np.diff(get_leg_joints(body, side), axis=0)
    span = np.linalg.norm(ankle - hip)
    cosine = (thigh @ thigh + span**2 - shin @ shin) / (2 * np.linalg.norm(thigh) * span)
    line, hinge, _ = build_basis(ankle - hip, X).T
    forwards = build_rotation(hinge, -np.degrees(np.arccos(min(cosine, 1))))
    knee = hip + forwards @ line * np.linalg.norm(thigh)
    return {
        f"upperleg01.{SUFFIX[side]}": build_basis(knee - hip, X) @ build_basis(thigh, X).T,
        f"lowerleg01.{SUFFIX[side]}": build_basis(ankle - knee, X) @ build_basis(shin, X).T,
        f"foot.{SUFFIX[side]}": foot,
    }


def pose_arm(
    body: Body, side: int, chest: Floats, swing: float, bend: float, inward: float, palm: float = 0
) -> dict[str, Floats]:
    """Swing a hanging arm forwards, bend its elbow, turn it inwards and turn its palm up."""
    suffix = SUFFIX[side]
    chain = [body.joints[f"{bone}.{suffix}"] for bone in ("upperarm01", "lowerarm01", "wrist")]
    upper, fore = np.diff(chain, axis=0)
    hinge = normalize_vectors(np.cross(upper, fore))
    shoulder = (
        chest
        @ build_rotation(X, -swing)
        @ build_rotation(Y, -9 * side)
        @ build_rotation(Z, -inward * side)
    )
    forearm = shoulder @ build_rotation(X, -bend) @ build_basis(-Z, -X) @ build_basis(fore, hinge).T
    hand = forearm @ build_rotation(fore, -palm * side)
    rotations = {
        f"shoulder01.{suffix}": chest @ build_rotation(Y, 12 * side),
        f"upperarm01.{suffix}": shoulder @ build_basis(-Z, -X) @ build_basis(upper, hinge).T,
        f"lowerarm01.{suffix}": forearm,
        f"lowerarm02.{suffix}": forearm @ build_rotation(fore, -palm * side / 2),
        f"wrist.{suffix}": hand,
    }
    knuckles = body.joints[f"finger2-1.{suffix}"] - body.joints[f"finger5-1.{suffix}"]
    fingers = {
        finger: body.joints[f"finger{finger}-2.{suffix}"]
        - body.joints[f"finger{finger}-1.{suffix}"]
        for finger in (2, 3, 4, 5)
    }
    for finger, direction in fingers.items():
        closed = build_basis(fingers[3], knuckles) @ build_basis(direction, knuckles).T
        for segment in (1, 2, 3):
            curl = build_rotation(knuckles, -12 * segment * side)
            rotations[f"finger{finger}-{segment}.{suffix}"] = hand @ curl @ closed
    return rotations


def pose_spine(pelvis: Floats, chest: Floats, gaze: float, nod: float) -> dict[str, Floats]:
    """Turn the head `gaze` to the left and `nod` down, sharing the turn with the neck."""
    return {
        "root": pelvis,
        "spine03": chest,
        "neck01": build_rotation(Z, gaze / 2) @ build_rotation(X, nod / 2),
        "head": build_rotation(Z, gaze) @ build_rotation(X, nod),
    }
