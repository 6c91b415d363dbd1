"""Minimum scores of the default bundle, each within 2 points of its figure in docs/results.md."""

from dataclasses import replace

import numpy as np
import pytest

from par_runtime import Recognizer, read_frames
from par_runtime.core import compute_iou
from par_runtime.sources import read_mot
from par_train.datasets import read_coco, read_jrdb, read_social_cad
from par_train.evaluation import (
    CAMERA_HEIGHT_RANGE,
    SCORED_POSE_LIMITS,
    jitter_boxes,
    predict_with_true_boxes,
    resample_clip,
    scale_clip,
    score_baselines,
    score_images,
    score_keypoints,
    score_person_actions,
    score_sparse_agreement,
    score_video,
)
from par_train.metrics import compute_activity_scores
from par_train.sampling.virtual_cameras import project_to_high_camera
from par_train.schema import extract_pose_annotations
from support.paths import ROOT

MAX_ROBUSTNESS_DROP = 3  # points
HIGH_CAMERA_COUNT = 4
PETS_FPS = 10
MIN_WALKING_SPEED = 0.4  # body heights per second
MIN_MATCH_IOU = 0.5


@pytest.fixture(scope="module")
def jrdb_clips(shared):
    return [clip.drop_images() for clip in read_jrdb(shared / "jrdb-par") if clip.split == "test"]


@pytest.fixture(scope="module")
def jrdb_scores(model, jrdb_clips):
    return score_clips(model, jrdb_clips)


@pytest.fixture(scope="module")
def pets_video(shared):
    return shared / "pets09-s2l1" / "video.avi"


def score_clips(model, clips):
    pairs = [pair for clip in clips for pair in predict_with_true_boxes(model, clip)]
    return compute_activity_scores(pairs)


def assert_min_scores(scores, min_scores):
    low_scores = {name: scores[name] for name in min_scores if not scores[name] >= min_scores[name]}
    assert not low_scores, f"the minimums are {min_scores}"


def test_jrdb_actions_and_groups(jrdb_scores):
    assert_min_scores(jrdb_scores, {"Fi": 64, "Fp": 40, "Fg": 56, "Fa": 53.5})
    assert_min_scores(jrdb_scores, {"IOU@0.5": 62, "IOU@AUC": 48, "Mat.IOU": 37.5})


def test_jrdb_actions_and_groups_without_joined_edges(model, jrdb_clips):
    scores = score_clips(model, [replace(clip, panorama=False) for clip in jrdb_clips])
    assert_min_scores(scores, {"Fi": 63, "Fp": 40, "IOU@0.5": 62, "IOU@AUC": 48, "Mat.IOU": 36.5})


def test_social_cad_groups_and_collective_activity(model, shared):
    clips = [clip for clip in read_social_cad(shared / "social-cad") if clip.split == "test"]
    min_scores = {"IOU@0.5": 90, "IOU@AUC": 70.5, "Mat.IOU": 59.5, "collective": 75}
    assert_min_scores(score_clips(model, clips), min_scores)


def test_jrdb_scores_are_robust_to_jitter_frame_rate_and_scale(model, jrdb_clips, jrdb_scores):
    rng = np.random.default_rng(0)
    pairs = []
    for clip in jrdb_clips:
        (resampled_clip,) = resample_clip(clip, 5)
        perturbed_clip = scale_clip(jitter_boxes(resampled_clip, rng), 0.5)
        labelled_times = {frame.time for frame in clip.frames}
        pairs += predict_with_true_boxes(model, perturbed_clip, selected_times=labelled_times)
    min_scores = {name: score - MAX_ROBUSTNESS_DROP for name, score in jrdb_scores.items()}
    assert_min_scores(compute_activity_scores(pairs), min_scores)


def test_grouping_beats_the_distance_baseline_from_a_high_camera(model, jrdb_clips):
    rng = np.random.default_rng(0)
    views = [
        project_to_high_camera(clip, rng, CAMERA_HEIGHT_RANGE, depth_shrinkage=0)
        for clip in jrdb_clips * HIGH_CAMERA_COUNT
    ]
    baseline_score = max(row.get("IOU@0.5", 0) for row in score_baselines(views).values())
    assert score_clips(model, views)["IOU@0.5"] > baseline_score


def test_pets_predictions_agree_at_every_tenth_frame(model, pets_video):
    scores = score_sparse_agreement(model, pets_video)
    assert_min_scores(scores, {"Fi": 97.5, "Fp": 94, "IOU@0.5": 97.5})


def test_pets_detection_and_tracking(model, pets_video):
    assert_min_scores(score_video(model, pets_video), {"F1": 89, "IDF1": 79})


def test_coco_detection(model, shared):
    assert_min_scores(score_images(model, shared / "coco-people"), {"F1": 55.5})


def test_coco_actions_with_true_boxes(model, shared, tmp_path):
    for name in ("images", "val.json"):
        (tmp_path / name).symlink_to(shared / "coco-people" / name)
    (tmp_path / "people.csv").symlink_to(ROOT / "labels" / "coco-people.people.csv")
    f1_scores = {name: row["F1"] for name, row in score_person_actions(model, tmp_path).items()}
    assert_min_scores(f1_scores, {"standing": 81.5, "sitting": 74.5, "holding sth": 72})


def test_coco_keypoints_with_true_boxes(model, shared):
    images = read_coco(shared / "coco-people", "val")
    annotations = extract_pose_annotations(images, **SCORED_POSE_LIMITS)
    assert len(annotations) == 328
    assert_min_scores(score_keypoints(model, annotations), {"PCK@0.1": 65})


def list_moving_boxes(boxes_by_frame, frame_index):
    """Return the frame's boxes that moved at `MIN_WALKING_SPEED` over the last second."""
    earlier_boxes = boxes_by_frame.get(frame_index - PETS_FPS, {})
    moving_boxes = []
    for track_id, box in boxes_by_frame[frame_index].items():
        displacement = (box - earlier_boxes.get(track_id, box))[2:]
        if np.hypot(*displacement) > MIN_WALKING_SPEED * (box[3] - box[1]):
            moving_boxes.append(box)
    return moving_boxes


def test_pets_moving_people_are_classified_as_walking(model, pets_video):
    boxes_by_frame = {
        frame_index: dict(zip(people.ids, people.boxes, strict=True))
        for frame_index, people in read_mot(pets_video.with_name("gt.txt")).items()
    }
    recognizer = Recognizer(model)
    is_walking = []
    for frame in read_frames(pets_video):
        people = recognizer(frame.image, frame.time).people
        detected_boxes = np.reshape([person.box for person in people], (-1, 4))
        for box in list_moving_boxes(boxes_by_frame, frame.index):
            (overlaps,) = compute_iou(box[None], detected_boxes)
            if overlaps.max(initial=0) > MIN_MATCH_IOU:
                is_walking.append(list(people[overlaps.argmax()].actions) == ["walking"])
    assert len(is_walking) > 2000
    assert np.mean(is_walking) > 0.9
