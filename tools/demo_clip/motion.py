"""Procedural walking and standing, in the body's own axes (forwards is -y)."""

from dataclasses import dataclass
from math import cos, pi, sin, sqrt, tau

import numpy as np

from .bodies import Body, Pose
from .geometry import Floats, X, Y, Z, build_rotation, smoothstep
from .limbs import SUFFIX, compute_leg_length, get_leg_joints, pose_arm, pose_leg, pose_spine

STANCE = 0.62
"""The fraction of a stride for which a foot touches the ground."""

Spans = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Walk:
    """A straight walk in metres a second, with a `glance` to the left every few seconds."""

    speed: float
    phase: float = 0
    glance: float = 0

    def pose(self, body: Body, time: float) -> Pose:
        length = compute_leg_length(body)
        stride = 1.42 * length * sqrt(self.speed)
        cycle = self.speed * time / stride + self.phase
        angle = tau * cycle
        pelvis = build_rotation(Z, -5 * cos(angle)) @ build_rotation(Y, -2 * sin(angle))
        chest = build_rotation(Z, 4 * cos(angle)) @ build_rotation(X, 3)
        bob = -0.014 - 0.013 * cos(2 * angle - 0.5)
        root = body.joints["root"] + (0.018 * sin(angle), -stride * cycle, bob)

        feet = {
            1: _compute_foot_pose(body, 1, cycle, stride),
            -1: _compute_foot_pose(body, -1, cycle + 0.5, stride),
        }
        feet[-1][0][1] += stride / 2
        hips = {
            side: pelvis @ (get_leg_joints(body, side)[0] - body.joints["root"]) for side in feet
        }
        # The pelvis sinks to keep both ankles in reach, or a planted foot would be dragged.
        for side, (ankle, _) in feet.items():
            away = (root + hips[side] - ankle)[:2]
            highest = ankle[2] + sqrt((0.998 * length) ** 2 - away @ away) - hips[side][2]
            root[2] = min(root[2], highest)

        gaze = self.glance * smoothstep(sin(0.9 * time + tau * self.phase), 0, 0.8)
        rotations = pose_spine(pelvis, chest, gaze, 3)
        for side, (ankle, pitch) in feet.items():
            rotations |= pose_leg(body, side, root + hips[side], ankle, build_rotation(X, pitch))
            toes = build_rotation(X, min(pitch, 0) + max(pitch - 45, 0))
            rotations |= {f"toe{toe}-1.{SUFFIX[side]}": toes for toe in range(1, 6)}
            arm_swing = -side * cos(angle - 0.2)
            rotations |= pose_arm(body, side, chest, 17 * arm_swing - 3, 23 + 11 * arm_swing, 12)
        return Pose(root + Y * stride * self.phase, rotations)


@dataclass(frozen=True)
class Stand:
    """Standing with shifting weight, and gesturing during the `speaks` spans of seconds."""

    phase: float
    speaks: Spans = ()
    glance: float = 20

    def pose(self, body: Body, time: float) -> Pose:
        speaking = sum(
            smoothstep(time, a, a + 0.7) - smoothstep(time, b - 0.7, b) for a, b in self.speaks
        )
        clock = time + 10 * self.phase
        sway = sin(0.55 * clock)
        gaze = self.glance * (2 * smoothstep(sin(0.7 * clock), -0.5, 0.5) - 1)
        pelvis = build_rotation(Y, -2 * sway)
        chest = (
            build_rotation(Z, 0.25 * gaze)
            @ build_rotation(Y, 1.5 * sway)
            @ build_rotation(X, 2 * speaking)
        )
        root = body.joints["root"] + (0.025 * sway, 0, -0.002)
        nod = 3 + 4 * sin(5 * clock) * smoothstep(sin(1.1 * clock), 0.2, 0.9)
        rotations = pose_spine(pelvis, chest, gaze, nod)
        for side in (1, -1):
            hip, _, ankle = get_leg_joints(body, side)
            hip = root + pelvis @ (hip - body.joints["root"])
            ankle = np.array([0.115 * side, ankle[1] + 0.035 * side, ankle[2]])
            rotations |= pose_leg(body, side, hip, ankle, build_rotation(Z, 9 * side))
            lift = speaking * (0.85 + 0.15 * sin(1.3 * clock + side))
            beat = sin(4.6 * clock + 0.6 * side) + 0.6 * sin(2.9 * clock - side)
            swing, bend = -2 + lift * (11 + 4 * beat), 15 + lift * (78 + 14 * beat)
            inward = 15 + lift * (24 * sin(1.9 * clock + side) - 15)
            rotations |= pose_arm(body, side, chest, swing, bend, inward, 45 * lift)
        return Pose(root, rotations)


def _compute_foot_pose(body: Body, side: int, cycle: float, stride: float) -> tuple[Floats, float]:
    """An ankle's position and its foot's pitch (toes down) `cycle` strides after a heel strike."""
    count, phase = divmod(cycle, 1)
    if phase < STANCE:
        ankle, pitch = _compute_stance_pose(body, side, phase)
    else:
        fraction = (phase - STANCE) / (1 - STANCE)
        (start, pitch_off), (end, pitch_on) = (
            _compute_stance_pose(body, side, STANCE),
            _compute_stance_pose(body, side, 0),
        )
        ankle = start + (end - Y * stride - start) * smoothstep(fraction, -0.12, 1)
        ankle[2] += 0.065 * sin(pi * fraction) * (1 - 0.5 * fraction)
        pitch = pitch_off + (pitch_on - pitch_off) * smoothstep(fraction, 0.1, 0.95)
    return ankle - Y * stride * (count + 0.25), pitch


def _compute_stance_pose(body: Body, side: int, phase: float) -> tuple[Floats, float]:
    """A planted foot pivots on its heel, lies flat, then pivots on its ball."""
    pitch = (
        -18 * (1 - smoothstep(phase, 0, 0.12)) + 52 * (max(phase - 0.3, 0) / (STANCE - 0.3)) ** 2
    )
    ankle = get_leg_joints(body, side)[2] * (0, 1, 1) + X * 0.075 * side
    ball = body.joints[f"toe3-1.{SUFFIX[side]}"]
    pivot = np.array([ankle[0], ankle[1] + 0.05, 0] if pitch < 0 else [ankle[0], *ball[1:]])
    return pivot + build_rotation(X, pitch) @ (ankle - pivot), pitch
