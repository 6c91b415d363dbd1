"""Random changes to tracks that leave their labels true."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from par_train.sampling.virtual_cameras import (
    get_action_labels,
    is_camera_static,
    project_to_high_camera,
    reframe_clip,
    simulate_moving_camera,
)
from par_train.schema import AnnotatedFrame, Clip

WINDOW_SECONDS = 30


def _drop_random_groups(clip: Clip, rng: np.random.Generator) -> Clip:
    """Keep only some of the groups.

    Walkers and the rest are kept at separate rates, so that what a crowd mostly does says little
    about any one person: someone who stands among walkers is not walking with the camera.
    """
    ids, first = np.unique(np.concatenate([frame.ids for frame in clip.frames]), return_index=True)
    walks = (
        np.concatenate([get_action_labels(clip, frame, "walking") for frame in clip.frames])[first]
        == 1
    )
    rates = rng.uniform(0.3, 2), rng.uniform(0, 1.4) ** 2
    rates = rates if rng.uniform() < 0.6 else (1, 1)
    kept_ids = ids[rng.uniform(size=len(ids)) < np.where(walks, *rates)]
    return replace(
        clip,
        frames=[
            frame.select_people(np.isin(frame.ids[frame.clusters], kept_ids))
            for frame in clip.frames
        ],
    )


def _mask_global_labels(view: Clip, original_frames: list[AnnotatedFrame]) -> Clip:
    """A global label describes everyone, so it says nothing of a view that lost many of them."""
    frames = [
        cropped
        if len(cropped.ids) > 0.7 * len(original.ids)
        else replace(cropped, scene=cropped.scene * np.nan)
        for cropped, original in zip(view.frames, original_frames, strict=True)
    ]
    return replace(view, frames=frames)


def _flip_and_rescale_time(clip: Clip, rng: np.random.Generator) -> Clip:
    """Mirrored, reversed, faster or slower."""
    time_scale, mirror = rng.uniform(0.8, 1.25) * rng.choice([1, 1, -1]), rng.uniform() < 0.5
    frames = []
    for frame in clip.frames[:: int(np.sign(time_scale))]:
        boxes = frame.boxes
        if mirror:
            boxes = boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (clip.size[0], 0) * 2
        frames.append(replace(frame, time=frame.time * time_scale, boxes=boxes))
    return replace(clip, frames=frames)


def add_tracking_noise(clip: Clip, rng: np.random.Generator) -> Clip:
    """With a detector's jitter and a tracker's broken tracks.

    A broken track restarts between two frames, so that the model also sees tracks younger than the
    labels' frame interval.
    """
    jitter = max(0, rng.uniform(-0.02, 0.045))
    break_rate = rng.choice([0, rng.uniform(0, 0.25)])
    all_ids = np.unique(np.concatenate([frame.ids for frame in clip.frames]))
    numbered = [replace(frame, ids=np.searchsorted(all_ids, frame.ids)) for frame in clip.frames]
    restarts = np.zeros(len(all_ids), int)
    frames: list[AnnotatedFrame] = []
    for before, frame in zip([None, *numbered], numbered, strict=False):
        if before is not None and (gap := frame.time - before.time) > 0.25:
            _, old, new = np.intersect1d(before.ids, frame.ids, return_indices=True)
            broken = rng.uniform(size=len(new)) < break_rate * gap
            old, restarted = old[broken], frame.select_people(new[broken])
            restarts[restarted.ids] += len(restarts)
            age = rng.uniform(0.11, gap - 0.11)
            boxes = restarted.boxes + age / gap * (before.boxes[old] - restarted.boxes)
            if len(old) and rng.uniform() < 0.8:
                ids = restarted.ids + restarts[restarted.ids]
                frames.append(replace(restarted, time=frame.time - age, ids=ids, boxes=boxes))
        frames.append(replace(frame, ids=frame.ids + restarts[frame.ids]))
    for index, frame in enumerate(frames):
        noise = rng.normal(0, jitter, frame.boxes.shape) * np.diff(frame.boxes[:, 1::2])
        frames[index] = replace(frame, boxes=frame.boxes + noise)
    return replace(clip, frames=frames)


def _augment_view(clip: Clip, rng: np.random.Generator) -> Clip:
    view, choice = clip, rng.uniform()
    if choice < 0.4 and is_camera_static(clip):
        view = project_to_high_camera(clip, rng, heights=(1.5, 10), depth_shrinkage=0.4)
    elif choice < 0.65 and clip.panorama and is_camera_static(clip):
        view = simulate_moving_camera(clip, rng)
    elif choice > 0.85:
        view = reframe_clip(clip, rng)
    view = replace(view, panorama=view.panorama and rng.uniform() < 0.7)
    # A collective label describes a formation, and a queue with gaps in it is hardly one.
    if not clip.frames[0].collective.any() or rng.uniform() < 0.25:
        view = _drop_random_groups(view, rng)
    return _flip_and_rescale_time(_mask_global_labels(view, clip.frames), rng)


def generate_augmented_views(clip: Clip, rng: np.random.Generator) -> Iterator[Clip]:
    """One pass over a clip, each window of it through a camera of its own.

    Some windows lose their pixels, so that the model still reads boxes that come without any.
    """
    offset = rng.uniform(0, WINDOW_SECONDS)
    windows: dict[float, list[AnnotatedFrame]] = {}
    for frame in clip.frames:
        windows.setdefault((frame.time + offset) // WINDOW_SECONDS, []).append(frame)
    for frames in windows.values():
        if frames[0].appearance is not None and rng.uniform() < 0.3:
            frames = [replace(frame, appearance=None, static_seconds=0) for frame in frames]
        view = replace(clip, frames=frames)
        yield view if clip.is_user_data else _augment_view(view, rng)
