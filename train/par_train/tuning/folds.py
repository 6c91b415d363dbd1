"""Assignment of training clips to cross-validation folds."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from par_train.schema import Clip

FOLD_COUNT = 4


def _compute_stratum(clip: Clip) -> tuple[list[float], int]:
    """Return the clip's global labels and its most frequent collective class."""
    global_labels = np.nan_to_num(clip.frames[0].scene).tolist()
    collective_counts = np.sum([frame.collective for frame in clip.frames], 0)
    return global_labels, int(collective_counts.argmax())


def _split_into_segments(clip: Clip) -> list[Clip]:
    boundaries = np.linspace(0, len(clip.frames), FOLD_COUNT + 1).astype(int)
    frame_ranges = itertools.pairwise(boundaries)
    return [replace(clip, frames=clip.frames[start:end]) for start, end in frame_ranges]


def assign_folds(clips: Sequence[Clip]) -> list[list[Clip]]:
    """Assign each data set's clips to folds round-robin, stratified by their labels.

    Adjacent frames are near duplicates, so single frames are never assigned. In a data set with
    fewer than `FOLD_COUNT` clips, each clip is split into consecutive segments instead.
    """
    folds: list[list[Clip]] = [[] for _ in range(FOLD_COUNT)]
    fold_indices_by_name: dict[str, int] = {}
    for source in dict.fromkeys(clip.source for clip in clips):
        source_clips = [clip for clip in clips if clip.source == source]
        for index, clip in enumerate(sorted(source_clips, key=_compute_stratum)):
            if len(source_clips) >= FOLD_COUNT:
                fold_index = fold_indices_by_name.setdefault(clip.name, index % FOLD_COUNT)
                folds[fold_index].append(clip)
                continue
            for fold, segment in zip(folds, _split_into_segments(clip), strict=True):
                if any(len(frame.ids) for frame in segment.frames):
                    fold.append(segment)
    return folds
