"""The same tracks as other cameras would have seen them."""

from dataclasses import dataclass, replace

import numpy as np

from par_runtime.core import Array, Size
from par_train.schema import AnnotatedFrame, Clip

STANDING_METRES, SITTING_METRES = 1.7, 1.25


def get_action_labels(clip: Clip, frame: AnnotatedFrame, action: str) -> Array:
    """Each person's label for `action`: 1, 0 or NaN."""
    if action not in (names := clip.classes["actions"]):
        return np.full(len(frame.ids), np.nan)
    return frame.actions[:, names.index(action)]


def build_rotation_matrix(angle: float) -> Array:
    """Row vectors times this are rotated."""
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


@dataclass(frozen=True)
class VirtualCamera:
    """A pinhole camera aimed at the waist of someone at the origin. Lengths are in metres."""

    distance: float
    height: float
    focal: float  # this and the next in pixels
    centre: Array

    def boxes(self, ground: Array, body_heights: Array, body_widths: Array) -> Array:
        """Return the boxes [..., 4] of people at `ground` [..., 2], as x and depth."""
        pitch, forward_distance = (
            np.arctan2(self.height - 0.9, self.distance),
            ground[..., 1] + self.distance,
        )

        def project(below: Array | float) -> tuple[Array, Array]:
            depth = np.maximum(forward_distance * np.cos(pitch) + below * np.sin(pitch), 0.1)[
                ..., None
            ]
            vertical = below * np.cos(pitch) - forward_distance * np.sin(pitch)
            zoom = self.focal / depth
            return self.centre + zoom * np.stack([ground[..., 0], vertical], -1), zoom

        (foot, zoom), (head, _) = project(self.height), project(self.height - body_heights)
        pad = zoom * np.stack(np.broadcast_arrays(body_widths / 2, 0.15 * np.sin(pitch)), -1)
        return np.concatenate([np.minimum(foot, head) - pad, np.maximum(foot, head) + pad], -1)


def crop_to_view(frame: AnnotatedFrame, boxes: Array, size: Size) -> AnnotatedFrame:
    """Cut new boxes to the frame, and drop the people who are mostly outside it."""
    clipped_boxes = np.clip(boxes, 0, size * 2)
    visible, full_area = ((b[:, 2:] - b[:, :2]).prod(1) for b in (clipped_boxes, boxes))
    return replace(frame, boxes=clipped_boxes).select_people(visible > 0.4 * full_area)


def is_camera_static(clip: Clip) -> bool:
    """Whether the camera stays put, judged by the people who are not walking."""
    shifts: list[float] = []
    for before, after in zip(clip.frames, clip.frames[1:], strict=False):
        _, old, new = np.intersect1d(before.ids, after.ids, return_indices=True)
        moved = (after.boxes[new] - before.boxes[old])[:, ::2].mean(1)
        moved /= (after.boxes[new, 3] - after.boxes[new, 1]) * (after.time - before.time)
        shifts.extend(np.abs(moved[get_action_labels(clip, after, "walking")[new] == 0]))
    return len(shifts) < 5 or bool(np.percentile(shifts, 70) < 0.08)


def reframe_clip(clip: Clip, rng: np.random.Generator) -> Clip:
    """An ordinary camera's window on the clip, which sometimes pans."""
    height = round(clip.size[1] * rng.uniform(0.9, 1.4))
    size = round(height * rng.uniform(1.3, 2.2 if clip.panorama else 1.8)), height
    target_box = rng.choice(clip.frames[len(clip.frames) // 2].boxes)
    centre = target_box[::2].mean() if clip.panorama else clip.size[0] / 2
    corner = np.array([centre - size[0] / 2, (clip.size[1] - height) * rng.uniform()])
    pan_amplitude = rng.uniform(0, (150, 15)) * (rng.uniform() < 0.3)
    frequency, phase = rng.uniform(0.1, 0.7, 2), rng.uniform(0, 7, 2)
    frames = [
        crop_to_view(
            frame,
            frame.boxes
            - np.tile(corner + pan_amplitude * np.sin(frequency * frame.time + phase), 2),
            size,
        )
        for frame in clip.frames
    ]
    return replace(clip, size=size, panorama=False, frames=frames)


def _estimate_ground_positions(
    clip: Clip, frame: AnnotatedFrame, depth_shrinkage: float
) -> tuple[Array, Array, Array]:
    """Estimate positions [N, 2], heights and widths in metres, from the size of each box."""
    width = clip.size[0]
    x1, y1, x2, y2 = frame.boxes.T
    body_heights = np.where(
        get_action_labels(clip, frame, "sitting") == 1, SITTING_METRES, STANDING_METRES
    )
    focal = width / (2 * np.pi) if clip.panorama else width
    depth = focal * body_heights / np.maximum(y2 - y1, 4)
    same_group = frame.clusters[:, None] == frame.clusters
    depth += depth_shrinkage * ((same_group @ depth) / same_group.sum(1) - depth)
    bearing = ((x1 + x2) / 2 - width / 2) / focal
    ray = (np.sin(bearing), np.cos(bearing)) if clip.panorama else (bearing, np.ones_like(bearing))
    body_widths = body_heights * np.clip((x2 - x1) / np.maximum(y2 - y1, 4), 0.2, 0.9)
    return np.stack(ray, 1) * depth[:, None], body_heights, body_widths


def project_to_high_camera(
    clip: Clip, rng: np.random.Generator, heights: tuple[float, float], depth_shrinkage: float
) -> Clip:
    """Lift the tracks to the ground plane and film them with a fixed camera, `heights` metres up.

    People differ in height, which scatters a group in depth far more than it really is.
    `depth_shrinkage` removes that fraction of the scatter. It uses the true groups, so evaluation
    must leave it at 0.
    """
    ground = [_estimate_ground_positions(clip, frame, depth_shrinkage) for frame in clip.frames]
    target, yaw = (
        rng.choice(ground[len(ground) // 2][0]),
        build_rotation_matrix(rng.uniform(0, 2 * np.pi)),
    )
    camera_distance = rng.uniform(max(5, heights[0]), 25)
    camera_height = rng.uniform(heights[0], min(heights[1], 1.2 * camera_distance))
    size, width_factor = (int(rng.choice([640, 854])), 480), rng.uniform(0.8, 1.05)
    focal = np.hypot(camera_distance, camera_height) * size[1] * rng.uniform(0.06, 0.22)
    camera = VirtualCamera(
        camera_distance, camera_height, focal, np.array(size) * (0.5, rng.uniform(0.35, 0.65))
    )
    static_seconds = rng.choice([0, np.inf])
    frames = [
        crop_to_view(
            replace(frame, image_source=None, static_seconds=static_seconds),
            camera.boxes((position - target) @ yaw, body_heights, width_factor * body_widths),
            size,
        )
        for frame, (position, body_heights, body_widths) in zip(clip.frames, ground, strict=True)
    ]
    return replace(clip, size=size, panorama=False, frames=frames)


def simulate_moving_camera(clip: Clip, rng: np.random.Generator) -> Clip:
    """A panorama as a robot would have seen it while driving through the scene."""
    (width, height), start = clip.size, clip.frames[len(clip.frames) // 2].time
    speed, heading = rng.uniform(0.3, 1.1), rng.uniform(0, 2 * np.pi)
    bend, spin = rng.normal(0, 0.04), rng.normal(0, 0.1)
    frames = []
    for frame in clip.frames:
        time = frame.time - start
        # It drives to and fro, so as to stay among the people.
        along, angle = 6 * speed * np.sin(time / 6), heading + bend * time
        before = _estimate_ground_positions(clip, frame, depth_shrinkage=0.4)[0]
        after = before - along * build_rotation_matrix(angle)[0]
        zoom = (np.hypot(*before.T) / np.hypot(*after.T))[:, None]
        bearing = np.arctan2(*after.T) + 4 * spin * np.sin(time / 4)
        x = (width / 2 + bearing * width / (2 * np.pi)) % width
        horizontal = x[:, None] + zoom * np.diff(frame.boxes[:, ::2]) * (-0.5, 0.5)
        vertical = (height / 2 + zoom * (frame.boxes[:, 1::2] - height / 2)).clip(0, height)
        boxes = np.stack([horizontal, vertical], -1).reshape(-1, 4)
        visible = (np.hypot(*after.T) > 0.8) & (vertical[:, 1] - vertical[:, 0] > 12)
        frames.append(replace(frame, boxes=boxes, static_seconds=0).select_people(visible))
    return replace(clip, frames=frames)
