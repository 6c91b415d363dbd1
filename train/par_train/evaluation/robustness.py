"""Scores under simulated changes of frame rate, resolution, box noise and viewpoint."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from par_runtime import Model, Recognizer
from par_runtime.core import Array, wrap_boxes
from par_runtime.sources import EMPTY_PERSON_BOXES, read_frames, read_mot
from par_train.evaluation.baselines import score_baselines
from par_train.evaluation.predictions import get_predicted_labels, predict_with_true_boxes
from par_train.metrics import compute_activity_scores
from par_train.sampling.virtual_cameras import project_to_high_camera
from par_train.schema import AnnotatedFrame, Clip

FRAME_RATES = (1, 5, 15, 30)
SCALES = (0.25, 4)
JITTER = 0.04  # of each side of a box, in body heights
CAMERA_HEIGHT_RANGE, VIEW_COUNT = (6, 10), 4  # of the high cameras, in metres; views for each clip

Rows = Iterator[tuple[str, dict[str, float]]]


def _interpolate_frames(
    clip: Clip, before: AnnotatedFrame, after: AnnotatedFrame, fps: float
) -> Iterator[AnnotatedFrame]:
    """Yield linearly interpolated frames at `fps`, with the people who are in both frames."""
    _, old, new = np.intersect1d(before.ids, after.ids, return_indices=True)
    start, gap = before.select_people(old), after.time - before.time
    displacement = after.boxes[new] - start.boxes
    if clip.panorama:
        displacement[:, ::2] -= clip.size[0] * np.rint(displacement[:, :1] / clip.size[0])
    steps = round(gap * fps)
    for fraction in np.arange(1, steps) / steps:
        boxes = start.boxes + fraction * displacement
        boxes = wrap_boxes(boxes, clip.size[0]) if clip.panorama else boxes
        yield replace(start, time=before.time + fraction * gap, boxes=boxes)


def resample_clip(clip: Clip, fps: float) -> list[Clip]:
    """Every labelled frame is in exactly one of the clips: a slower camera makes several."""
    gaps = np.diff([frame.time for frame in clip.frames])
    stride = max(1, round(1 / (fps * np.median(gaps)))) if gaps.any() else 1
    if stride > 1:
        return [replace(clip, frames=clip.frames[start::stride]) for start in range(stride)]
    frames = clip.frames[:1]
    for before, after in itertools.pairwise(clip.frames):
        frames += [*_interpolate_frames(clip, before, after, fps), after]
    return [replace(clip, frames=frames)]


def _replace_boxes(clip: Clip, boxes: Sequence[Array]) -> Clip:
    valid_boxes = (np.hstack([b[:, :2], np.maximum(b[:, 2:], b[:, :2] + 1)]) for b in boxes)
    return replace(
        clip,
        frames=[replace(frame, boxes=b) for frame, b in zip(clip.frames, valid_boxes, strict=True)],
    )


def scale_clip(clip: Clip, factor: float) -> Clip:
    """At another resolution, with boxes in whole pixels."""
    size = round(clip.size[0] * factor), round(clip.size[1] * factor)
    return replace(
        _replace_boxes(clip, [(frame.boxes * factor).round() for frame in clip.frames]), size=size
    )


def jitter_boxes(clip: Clip, rng: np.random.Generator) -> Clip:
    boxes = (frame.boxes for frame in clip.frames)
    return _replace_boxes(clip, [rng.normal(b, JITTER * np.diff(b[:, 1::2])) for b in boxes])


def shift_seam(clip: Clip) -> Clip:
    """A panorama with its seam on the opposite side."""
    half = np.array([clip.size[0] / 2, 0] * 2)
    return _replace_boxes(
        clip, [wrap_boxes(frame.boxes + half, clip.size[0]) for frame in clip.frames]
    )


def score_robustness(model: Model, clips: Sequence[Clip]) -> Rows:
    """Without pixels, and scored on the labelled frames alone."""
    clips = [clip.drop_images() for clip in clips]
    rng = np.random.default_rng(0)

    def score_variants(changed: Sequence[list[Clip]], ids: bool = True) -> dict[str, float]:
        frames = []
        for clip, versions in zip(clips, changed, strict=True):
            times = {frame.time for frame in clip.frames}
            frames += [
                f
                for v in versions
                for f in predict_with_true_boxes(model, v, ids=ids, selected_times=times)
            ]
        return compute_activity_scores(frames)

    yield "as labelled", score_variants([[clip] for clip in clips])
    for fps in FRAME_RATES:
        yield f"{fps} fps", score_variants([resample_clip(clip, fps) for clip in clips])
    for factor in SCALES:
        yield (
            f"resolution x {factor}",
            score_variants([[scale_clip(clip, factor)] for clip in clips]),
        )
    yield "jitter", score_variants([[jitter_boxes(clip, rng)] for clip in clips])
    jittered_clips = [
        [jitter_boxes(version, rng) for version in resample_clip(clip, 15)] for clip in clips
    ]
    yield "jitter, 15 fps", score_variants(jittered_clips)
    yield "jitter, 15 fps, own tracker", score_variants(jittered_clips, ids=False)
    if all(clip.panorama for clip in clips):
        yield "half a turn", score_variants([[shift_seam(clip)] for clip in clips])
        yield (
            "half a turn, jitter, own tracker",
            score_variants([[*map(shift_seam, v)] for v in jittered_clips], ids=False),
        )
        yield (
            "edges not joined",
            score_variants([[replace(clip, panorama=False)] for clip in clips]),
        )
    if any(clip.is_user_data for clip in clips):
        return
    high_camera_clips = [
        [
            project_to_high_camera(c, rng, CAMERA_HEIGHT_RANGE, depth_shrinkage=0)
            for _ in range(VIEW_COUNT)
        ]
        for c in clips
    ]
    # A part of the scene has neither its global label nor its collective one.
    unlabelled_heads = ("global", "collective")
    high_camera_clips = [
        [replace(view, derived_heads=view.derived_heads + unlabelled_heads) for view in views]
        for views in high_camera_clips
    ]
    yield "high camera", score_variants(high_camera_clips)
    for name, scores in score_baselines(
        [view for views in high_camera_clips for view in views]
    ).items():
        yield f"high camera: {name}", scores


def score_sparse_agreement(model: Model, video: Path, stride: int = 10) -> dict[str, float]:
    """Score the predictions for every tenth frame of true tracks against those for every frame.

    Unlike frames added by interpolation, these contain no information from later frames.
    """
    true_boxes_by_frame, pairs = read_mot(video.with_name("gt.txt")), []
    dense, sparse = Recognizer(model), [Recognizer(model) for _ in range(stride)]
    for frame in read_frames(video):
        true_boxes, size = (
            true_boxes_by_frame.get(frame.index, EMPTY_PERSON_BOXES),
            frame.image.shape[1::-1],
        )
        sparse_labels, dense_labels = (
            get_predicted_labels(
                recognizer.from_boxes(true_boxes.boxes, frame.time, size=size, ids=true_boxes.ids)
            )
            for recognizer in (sparse[frame.index % stride], dense)
        )
        pairs.append((sparse_labels, dense_labels))
    return compute_activity_scores(pairs)
