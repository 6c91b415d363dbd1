"""The data set readers and the baselines, against published counts and known scores."""

from dataclasses import replace

import numpy as np
import pytest

from par_runtime.recognition import extract_groups
from par_train.datasets import read_jrdb, read_social_cad
from par_train.evaluation import resample_clip, score_baselines

SCORE_TOLERANCE = 0.06


@pytest.fixture(scope="module")
def jrdb_clips(shared):
    return read_jrdb(shared / "jrdb-par")


@pytest.fixture(scope="module")
def social_cad_clips(shared):
    return read_social_cad(shared / "social-cad")


def test_baselines_give_the_known_scores(jrdb_clips):
    clips = [replace(clip, panorama=False) for clip in jrdb_clips if clip.split == "test"]
    rows = score_baselines(clips)
    constant_scores = [rows["constant"][name] for name in ("Fi", "Fg")]
    assert constant_scores == pytest.approx([49.8, 57.3], abs=SCORE_TOLERANCE)
    distance_row = rows["distance, cut at 0.6"]
    distance_scores = [distance_row[name] for name in ("IOU@0.5", "IOU@AUC", "Mat.IOU")]
    assert distance_scores == pytest.approx([49.9, 33.3, 26.8], abs=SCORE_TOLERANCE)


@pytest.mark.parametrize("fps", [1, 30])
def test_resampling_keeps_every_labelled_frame_once(social_cad_clips, fps):
    labelled_times = [frame.time for frame in social_cad_clips[0].frames]
    resampled_clips = resample_clip(social_cad_clips[0], fps)
    resampled_times = [frame.time for clip in resampled_clips for frame in clip.frames]
    assert sorted(time for time in resampled_times if time in labelled_times) == labelled_times
    assert np.diff([frame.time for frame in resampled_clips[0].frames]) == pytest.approx(1 / fps)


@pytest.mark.parametrize(
    ("split", "expected_counts", "expected_action_count"),
    [("train", (1439, 27495, 5163, 7874), 57341), ("test", (411, 9059, 1709, 2082), 18019)],
)
def test_jrdb_has_the_counts_of_the_papers_table_1(
    shared, jrdb_clips, split, expected_counts, expected_action_count
):
    clips = [clip for clip in jrdb_clips if clip.split == split]
    frames = [frame for clip in clips for frame in clip.frames]
    group_labels = [
        frame.activities[group[0]] for frame in frames for group in extract_groups(frame.clusters)
    ]
    person_count = sum(len(frame.ids) for frame in frames)
    assert (len(frames), person_count, len(group_labels), np.sum(group_labels)) == expected_counts

    # The table's action count includes people who are in no other file, and so are not scored.
    action_rows = np.loadtxt(shared / "jrdb-par" / "annotated_txt" / "gt_action.txt", int)
    sequence_numbers = [int(clip.name.removeprefix("jrdb-")) for clip in clips]
    assert np.isin(action_rows[:, 0], sequence_numbers).sum() == expected_action_count


def test_single_jrdb_image_directory_is_matched_to_its_sequence(jrdb_clips):
    image_names = [
        (clip.name, frame.image_source.name)
        for clip in jrdb_clips
        for frame in clip.frames
        if frame.image_source
    ]
    assert image_names == [("jrdb-7", f"{number:06}.jpg") for number in range(15, 105, 15)]


def test_social_cad_has_its_split_and_its_fraction_of_moving_frames(social_cad_clips):
    test_clips = [clip for clip in social_cad_clips if clip.split == "test"]
    collective_labels = [frame.collective for clip in test_clips for frame in clip.frames]
    moving_fraction = np.mean(collective_labels, 0)[0]
    assert (len(social_cad_clips), len(collective_labels)) == (44, 775)
    assert round(moving_fraction, 2) == 0.47
