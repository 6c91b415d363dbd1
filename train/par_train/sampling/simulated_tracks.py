"""Simulated tracks of people who queue, talk, wait or walk.

The real sets hold a handful of queues and conversations, so few that a network learns the clips
and not the formations: a line, a ring, a loose row of groups.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from par_runtime.core import Array
from par_train.sampling.virtual_cameras import (
    STANDING_METRES,
    VirtualCamera,
    build_rotation_matrix,
    crop_to_view,
)
from par_train.schema import (
    COLLECTIVE_CLASSES,
    POSTURE_CLASSES,
    AnnotatedFrame,
    Clip,
    create_unknown_labels,
    encode_one_hot,
)

TIMES = np.arange(0, 14, 2 / 3)
SIZE = (720, 480)
MOVING, WAITING, QUEUEING, TALKING = range(len(COLLECTIVE_CLASSES))
WALKING_LABELS, STATIONARY_LABELS = (1, 0, 0), (0, np.nan, np.nan)  # as `labels.POSTURES`


class SimulatedGroup(NamedTuple):
    """One person, or a group."""

    path: Array  # [times, people, 2] in metres
    kind: int
    arrives: float = -np.inf  # It walks before this time, and after the next.
    leaves: float = np.inf


def _build_shift(distances: Array | float, axis: int) -> Array:
    """A shift [times, 1, 2] in x or y."""
    shift: Array = np.broadcast_to(distances, TIMES.shape)[:, None, None] * np.eye(2)[axis]
    return shift


def _sample_row(rng: Generator, count: int | None = None) -> Array:
    count = count or int(rng.choice([1, 2, 3, 4], p=[0.55, 0.3, 0.1, 0.05]))
    x_positions = np.cumsum(rng.uniform(0.45, 0.75, count))
    return np.stack([x_positions - x_positions.mean(), rng.normal(0, 0.1, count)], 1)


def _simulate_queue(rng: Generator) -> list[SimulatedGroup]:
    """A slightly bent line, along which a step forward sometimes travels."""
    spacing, bend, step_at = (
        rng.uniform(0.5, 0.95),
        rng.normal(0, 0.03),
        rng.uniform(0, 30),
    )
    positions = np.cumsum(spacing * rng.uniform(0.75, 1.3, rng.integers(4, 12)))
    groups = []
    for x in positions - positions.mean():
        people = _sample_row(rng, 1 + (rng.uniform() < 0.2)) @ build_rotation_matrix(
            rng.uniform(0.6, 2.5)
        )
        step = spacing * np.clip((TIMES - step_at + 0.8 * x) / 1.5, 0, 1)
        lateral_offset = bend * x * x + rng.normal(0, 0.1)
        groups.append(
            SimulatedGroup(
                people + _build_shift(x + step, 0) + _build_shift(lateral_offset, 1), QUEUEING
            )
        )
    return groups


def _simulate_conversations(rng: Generator) -> list[SimulatedGroup]:
    groups, x = [], 0.0
    for _ in range(rng.choice([1, 2, 3], p=[0.6, 0.3, 0.1])):
        count = rng.choice([2, 3, 4, 5, 6], p=[0.3, 0.3, 0.2, 0.12, 0.08])
        radius = (0.22 + 0.11 * count) * rng.uniform(0.9, 1.35)
        positions = count + rng.uniform() * (count > 2)  # A ring may have a gap.
        angles = rng.uniform(0, 7) + 2 * np.pi * rng.normal(np.arange(count), 0.12) / positions
        ring = np.stack([np.cos(angles), np.sin(angles)], 1) * rng.normal(1, 0.08, (count, 1))
        groups.append(
            SimulatedGroup(
                radius * ring + _build_shift(x + radius, 0) + _build_shift(rng.normal(), 1), TALKING
            )
        )
        x += 2 * radius + rng.uniform(0.9, 2.5)
    return groups


def _simulate_waiting(rng: Generator) -> list[SimulatedGroup]:
    """Return groups that wait side by side, and may start walking together."""
    groups, x, depth_spread = [], 0.0, rng.choice([0.15, 0.5, 0.9])
    departure_time, speed, spacing_factor = rng.uniform((3, 1, 0.7), (30, 1.5, 1))
    for _ in range(rng.integers(1, 6)):
        row, leaves = (
            _sample_row(rng, int(rng.choice([1, 1, 2, 2, 3, 4]))) * spacing_factor,
            departure_time + rng.uniform(),
        )
        arrives = rng.uniform(-25, min(departure_time - 1, 10))
        walked = np.maximum(TIMES - leaves, 0) + np.minimum(TIMES - arrives, 0)
        path = (
            row
            + _build_shift(x + row[-1, 0], 0)
            + _build_shift(rng.normal(0, depth_spread) + speed * walked, 1)
        )
        groups.append(SimulatedGroup(path, WAITING, arrives, leaves))
        x += (2 * row[-1, 0] + spacing_factor * (0.5 + rng.exponential(0.35))) * (
            1 - depth_spread / 2
        )
    return groups


def _simulate_walking(rng: Generator, count: int) -> list[SimulatedGroup]:
    groups, base_heading = [], rng.uniform(0, 2 * np.pi)
    for _ in range(count):
        forward_distance = rng.uniform(0.9, 1.6) * (TIMES - rng.choice(TIMES))
        path = (
            _sample_row(rng)
            + _build_shift(rng.normal(0, 1.5), 0)
            + _build_shift(forward_distance, 1)
        )
        heading = base_heading + np.pi * rng.integers(2) + rng.normal(0, 0.2)
        groups.append(SimulatedGroup(path @ build_rotation_matrix(heading), MOVING))
    return groups


def _sample_smooth_noise(rng: Generator, *shape: int) -> Array:
    """Slow noise [times, *shape] of about unit size."""
    frequency, phase = rng.uniform(0.1, 1.5, (*shape, 3)), rng.uniform(0, 7, (*shape, 3))
    noise: Array = np.sin(np.multiply.outer(TIMES, frequency) + phase).sum(-1) / 1.2
    return noise


def _project_tracks(ground: Array, rng: Generator) -> Array:
    """Boxes [times, people, 4], mostly from a hand-held camera that faces the formation."""
    count, camera_distance, is_hand_held = ground.shape[1], rng.uniform(4, 14), rng.uniform() < 0.75
    yaw = rng.uniform(0, 7) if rng.uniform() < 0.4 else rng.normal(0, 0.55)
    ground = (
        ground + _sample_smooth_noise(rng, count, 2) * rng.uniform(0.01, 0.06)
    ) @ build_rotation_matrix(yaw + np.pi * rng.integers(2))
    camera_height = rng.uniform(1.2, 1.8) if is_hand_held else rng.uniform(2, 0.7 * camera_distance)
    centre = np.array([SIZE[0] / 2, rng.uniform(200, 290)])
    heights = rng.normal(1.05 * STANDING_METRES, 0.08, (count,))
    boxes = VirtualCamera(camera_distance, camera_height, rng.uniform(550, 1000), centre).boxes(
        ground, heights, heights * rng.uniform(0.27, 0.42, count)
    )
    middle, half = (boxes[..., :2] + boxes[..., 2:]) / 2, (boxes[..., 2:] - boxes[..., :2]) / 2
    if rng.uniform() < 0.6:  # as some labellers and detectors draw them
        half[..., 0] = half[..., 1] / 2
    half *= 1 + _sample_smooth_noise(rng, count, 1) * rng.uniform(0, 0.03)
    middle += _sample_smooth_noise(rng, count, 2) * half[..., 1:] * rng.uniform(0, 0.04)
    middle += (
        _sample_smooth_noise(rng, 1, 2)
        * rng.uniform(0, (50, 12))
        * (is_hand_held and rng.uniform() < 0.7)
    )
    return np.concatenate([middle - half, middle + half], -1)


def _drop_occluded_people(frame: AnnotatedFrame) -> AnnotatedFrame:
    """Drop the people who are directly behind another, as a labeller or a detector would."""
    x1, y1, x2, y2 = frame.boxes.T
    in_line = np.abs((x1 + x2)[:, None] - (x1 + x2)) / 2 < 0.22 * (x2 - x1)
    covers = (y2 > y2[:, None]) & (y1 < (y1 + 0.3 * (y2 - y1))[:, None])
    return frame.select_people(~(in_line & covers).any(1))


def simulate_scene(rng: Generator) -> Clip:
    """One formation, and perhaps some passers-by."""
    kind = rng.choice(4, p=[0.15, 0.35, 0.25, 0.25])
    groups = _simulate_walking(rng, rng.choice(6) + 3 if kind == MOVING else rng.poisson(0.7))
    if kind != MOVING:
        static_groups = {
            WAITING: _simulate_waiting,
            QUEUEING: _simulate_queue,
            TALKING: _simulate_conversations,
        }[kind](rng)
        middle = np.median(np.concatenate([group.path for group in static_groups], 1), (0, 1))
        groups += [group._replace(path=group.path - middle) for group in static_groups]
    group_indices = np.repeat(np.arange(len(groups)), [group.path.shape[1] for group in groups])
    kinds, arrives, leaves = np.array([group[1:] for group in groups])[group_indices].T
    box_sequence = _project_tracks(np.concatenate([group.path for group in groups], 1), rng)
    ids, frames = np.arange(len(group_indices)), []
    for time, boxes in zip(TIMES, box_sequence, strict=True):
        class_indices = np.where((time < arrives) | (time > leaves + 0.3), MOVING, kinds).astype(
            int
        )
        # These boxes are too plain to teach standing from sitting.
        postures, votes = (
            np.where(class_indices[:, None] == MOVING, WALKING_LABELS, STATIONARY_LABELS),
            encode_one_hot(class_indices, 4),
        )
        frame = AnnotatedFrame(
            time,
            ids,
            boxes,
            group_indices,
            postures,
            postures,
            votes,
            create_unknown_labels(0),
            np.zeros(4),
        )
        frames.append(_drop_occluded_people(crop_to_view(frame, boxes, SIZE)))
    return Clip("simulated", "train", SIZE, False, frames, POSTURE_CLASSES)
