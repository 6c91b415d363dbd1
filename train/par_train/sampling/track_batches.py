"""Examples and batches of the activity stage. A batch depends only on the seed and the step."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from par_runtime.bundle import Settings
from par_runtime.core import Arrays
from par_runtime.preprocessing import Letterbox
from par_runtime.recognition import build_membership
from par_runtime.sources import read_image
from par_runtime.tracking import MotionHistory, RowAllocator
from par_train.sampling.simulated_tracks import simulate_scene
from par_train.sampling.track_augmentation import add_tracking_noise, generate_augmented_views
from par_train.schema import AnnotatedFrame, Clip, remap_clip_classes

SIMULATED_FRAME_RATIO = 0.9  # frames of formations for each frame of a public data set
USER_FRAME_RATIO = (
    1 / 3
)  # Users' frames are repeated until they number this share of the public ones.


def generate_examples(
    clip: Clip, settings: Settings, selected_times: set[float] | None = None
) -> Iterator[tuple[AnnotatedFrame, Arrays]]:
    """Yield the inputs and targets of each frame with people, or only at `selected_times`."""
    allocator, history = (
        RowAllocator(max(settings.motion.lags)),
        MotionHistory(settings.motion.lags, clip.panorama),
    )
    for frame in clip.frames:
        count, appearance = len(frame.ids), frame.appearance
        if not count:
            continue
        rows = allocator.allocate_rows(frame.ids.tolist(), frame.time)
        inputs = history.update(rows, frame.boxes, frame.time, clip.size, frame.static_seconds)
        if selected_times is None or frame.time in selected_times:
            members, votes = build_membership(frame.clusters), frame.votes.sum(0, keepdims=True)
            is_group = members.sum(1, keepdims=True) > 1
            yield (
                frame,
                inputs
                | {
                    "appearance": np.zeros((count, settings.detection.embedding_size), np.float32)
                    if appearance is None
                    else appearance,
                    "mask": np.ones(count, np.float32),
                    "membership": members,
                    "relation": members.T @ members * (1 if frame.has_groups else np.nan),
                    "actions": frame.actions,
                    "activities": np.where(is_group, frame.activities, np.nan),
                    "votes": frame.votes,
                    "global": frame.scene[None],
                    "collective": votes == votes.max(),  # of the people left in view
                },
            )


def collate_examples(batch: Sequence[Arrays]) -> dict[str, Tensor]:
    """Stack examples, padding people with zeros."""
    tensors = {}
    for name in batch[0]:
        shape = np.max([example[name].shape for example in batch], 0)
        stacked = np.zeros((len(batch), *shape), np.float32)
        for row, example in zip(stacked, batch, strict=True):
            row[tuple(map(slice, example[name].shape))] = example[name]
        tensors[name] = torch.from_numpy(stacked)
    return tensors


def build_batches(
    frames: Sequence[Arrays], size: int, rng: np.random.Generator
) -> list[list[Arrays]]:
    """Shuffled batches of frames with similar numbers of people, so that little is padding."""
    noisy_person_counts = [len(frame["mask"]) * rng.uniform(0.75, 1.25) for frame in frames]
    parts = np.array_split(np.argsort(noisy_person_counts), max(1, len(frames) // size))
    return [
        [frames[index] for index in parts[part].tolist()] for part in rng.permutation(len(parts))
    ]


BatchSampler = Callable[[int, slice], list[Arrays]]  # takes a step and a slice of its batch


def count_frames_with_people(clips: Sequence[Clip]) -> int:
    return sum(bool(len(frame.ids)) for clip in clips for frame in clip.frames)


def _create_epoch_sampler(
    build_epoch: Callable[[int], list[list[Arrays]]], steps_per_epoch: int
) -> BatchSampler:
    get_epoch_batches = functools.lru_cache(maxsize=1)(build_epoch)

    def sample_batch(step: int, shard: slice) -> list[Arrays]:
        batches = get_epoch_batches(step // steps_per_epoch)
        batch = batches[step % steps_per_epoch % len(batches)]
        return batch[shard] or batch[:1]

    return sample_batch


def create_track_sampler(
    clips: Sequence[Clip], settings: Settings, batch_size: int, seed: int
) -> BatchSampler:
    """Augmented tracks. Simulated formations join public data, whose classes they share."""
    user_clips, public_clips = (
        [clip for clip in clips if clip.is_user_data == is_user_data]
        for is_user_data in (True, False)
    )
    repeats = max(
        1,
        round(
            USER_FRAME_RATIO
            * count_frames_with_people(public_clips)
            / max(count_frames_with_people(user_clips), 1)
        ),
    )
    real, simulated = (
        public_clips + user_clips * repeats,
        round(SIMULATED_FRAME_RATIO * count_frames_with_people(public_clips)),
    )

    def sample_examples(view: Clip, fraction: float, rng: np.random.Generator) -> list[Arrays]:
        times = {frame.time for frame in view.frames if rng.uniform() < fraction}
        return [
            example
            for _, example in generate_examples(add_tracking_noise(view, rng), settings, times)
        ]

    def build_epoch(epoch: int) -> list[list[Arrays]]:
        rng = np.random.default_rng([seed, epoch])
        frames: list[Arrays] = []
        while len(frames) < simulated:
            frames += sample_examples(remap_clip_classes(simulate_scene(rng), settings), 0.35, rng)
        while len(frames) < simulated + max(count_frames_with_people(real) / 2, batch_size):
            frames += [
                example
                for clip in real
                for view in generate_augmented_views(clip, rng)
                for example in sample_examples(view, 1, rng)
            ]
        return build_batches(frames, batch_size, rng)

    return _create_epoch_sampler(
        build_epoch, max(1, (count_frames_with_people(real) + simulated) // batch_size)
    )


def create_image_sampler(
    clips: Sequence[Clip], settings: Settings, batch_size: int, seed: int
) -> BatchSampler:
    """Frames as they are, each with its image. A batch has frames of one input size."""
    by_size: dict[tuple[int, int], list[tuple[Letterbox, AnnotatedFrame, Arrays]]] = {}
    for clip in clips:
        letterbox = Letterbox(clip.size, settings.input.sizes, clip.panorama)
        examples = by_size.setdefault(letterbox.input_size, [])
        examples += [(letterbox, *frame) for frame in generate_examples(clip, settings)]
    steps_per_epoch = sum(-(-len(frames) // batch_size) for frames in by_size.values())

    def sample_batch(step: int, shard: slice) -> list[Arrays]:
        rng, parts = np.random.default_rng([seed, step // steps_per_epoch]), []
        for frames in by_size.values():
            order = rng.permutation(len(frames))
            parts += [
                (frames, order[index : index + batch_size])
                for index in range(0, len(order), batch_size)
            ]
        frames, indices = parts[rng.permutation(steps_per_epoch)[step % steps_per_epoch]]
        return [add_image(*frames[index]) for index in indices[shard].tolist() or indices[:1]]

    return sample_batch


def add_image(letterbox: Letterbox, frame: AnnotatedFrame, example: Arrays) -> Arrays:
    assert isinstance(frame.image_source, Path)
    image = letterbox(read_image(frame.image_source)).copy()
    return example | {"image": image, "given": letterbox.to_input(frame.boxes)}
