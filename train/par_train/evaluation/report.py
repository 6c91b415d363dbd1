"""Everything that `par-eval` measures, as titled tables."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from par_runtime import Model
from par_train.datasets import DatasetCollection, filter_frames_with_images, read_coco
from par_train.evaluation.baselines import score_baselines
from par_train.evaluation.bodies import (
    SCORED_POSE_LIMITS,
    score_classification_clips,
    score_keypoints,
)
from par_train.evaluation.confusion import draw_confusion
from par_train.evaluation.detection import score_images, score_single_frames, score_video
from par_train.evaluation.image_actions import score_image_classes, score_person_actions
from par_train.evaluation.predictions import predict_with_detected_boxes, predict_with_true_boxes
from par_train.evaluation.robustness import score_robustness, score_sparse_agreement
from par_train.evaluation.score_tables import ScoreTable
from par_train.metrics import (
    EvaluationPair,
    collect_label_pairs,
    compute_activity_scores,
    compute_class_scores,
)
from par_train.schema import Clip, extract_pose_annotations

TitledTables = Iterator[tuple[str, ScoreTable]]


def generate_score_tables(
    model: Model, datasets: DatasetCollection, output_directory: Path, include_robustness: bool
) -> TitledTables:
    """Score each data set's test split, and draw confusion matrices into `output_directory`.

    Users' recordings that have no test split are all scored, and the title says so.
    """
    if model.settings.pipeline == "mesh":
        yield from _score_classification_datasets(model, datasets, output_directory)
    else:
        for name, clips in _select_test_clips(datasets):
            yield from _score_tracks(model, name, clips, output_directory, include_robustness)
    for video in datasets.videos:
        yield from _score_mot_video(model, video, include_robustness)
    if "boxes" not in model.settings.input.required:
        for directory in datasets.image_directories:
            for subtitle, table in _score_image_directory(model, directory):
                if table:
                    yield f"{directory.name}, {subtitle}", table


def _select_test_clips(datasets: DatasetCollection) -> Iterator[tuple[str, list[Clip]]]:
    for clips in datasets.tracks.values():
        source = clips[0].source
        if test_clips := [clip for clip in clips if clip.split == "test"]:
            yield f"{source}, test split", test_clips
        elif clips[0].is_user_data:
            yield f"{source}, all recordings (no test folder)", clips


def _score_tracks(
    model: Model, name: str, clips: list[Clip], output_directory: Path, include_robustness: bool
) -> TitledTables:
    required_inputs = model.settings.input.required
    image_clips = filter_frames_with_images(clips)
    if "image" in required_inputs:
        clips = image_clips
    else:  # A few images among many frames would mix scores with and without pixels.
        clips = [clip if clip.has_all_images else clip.drop_images() for clip in clips]
    if clips:
        yield from _score_true_boxes(model, name, clips, output_directory)
    if image_clips and not filter_frames_with_images(clips):
        title = _format_title(name, "true", image_clips)
        yield f"{title} with images", _compare_with_and_without_pixels(model, image_clips)
    if image_clips and "boxes" not in required_inputs:
        yield from _score_detected_boxes(model, name, image_clips, output_directory)
    if include_robustness and "image" not in required_inputs:
        yield f"{name}, true boxes, other conditions", dict(score_robustness(model, clips))


def _score_true_boxes(
    model: Model, name: str, clips: list[Clip], output_directory: Path
) -> TitledTables:
    frames = _predict_clips(model, clips)
    scores = compute_activity_scores(frames)
    input_name = "with pixels" if filter_frames_with_images(clips) else "no pixels"
    table = {f"model, {input_name}": scores}
    if "Fp" in scores:
        oracle_scores = compute_activity_scores(_predict_clips(model, clips, true_groups=True))
        table["with the true groups"] = {
            key: score for key, score in oracle_scores.items() if "IOU" not in key
        }
    yield _format_title(name, "true", clips), table | score_baselines(clips)
    plot_path = output_directory / f"{clips[0].source}-true-boxes.png"
    yield from _score_by_class(f"{name}, true boxes", frames, plot_path)


def _compare_with_and_without_pixels(model: Model, clips: list[Clip]) -> ScoreTable:
    clips_without_images = [clip.drop_images() for clip in clips]
    return {
        "no pixels": compute_activity_scores(_predict_clips(model, clips_without_images)),
        "with pixels": compute_activity_scores(_predict_clips(model, clips)),
    }


def _score_detected_boxes(
    model: Model, name: str, clips: list[Clip], output_directory: Path
) -> TitledTables:
    frames = [frame for clip in clips for frame in predict_with_detected_boxes(model, clip)]
    scores = compute_activity_scores(frames) | score_single_frames(model, clips)
    yield _format_title(name, "detected", clips), {"model": scores}
    plot_path = output_directory / f"{clips[0].source}-detected-boxes.png"
    yield from _score_by_class(f"{name}, detected boxes", frames, plot_path)


def _predict_clips(
    model: Model, clips: list[Clip], *, true_groups: bool = False
) -> list[EvaluationPair]:
    return [
        frame
        for clip in clips
        for frame in predict_with_true_boxes(model, clip, groups=true_groups)
    ]


def _format_title(name: str, box_kind: str, clips: list[Clip]) -> str:
    frame_count = sum(len(clip.frames) for clip in clips)
    return f"{name}, {box_kind} boxes, {frame_count} frames"


def _score_by_class(title: str, frames: Sequence[EvaluationPair], plot_path: Path) -> TitledTables:
    pairs_by_head = collect_label_pairs(frames, include_missed_groups=True)
    draw_confusion(pairs_by_head, title, plot_path)
    for head, pairs in pairs_by_head.items():
        if table := compute_class_scores(pairs):
            yield f"{title}: {head} by class", table


def _score_classification_datasets(
    model: Model, datasets: DatasetCollection, output_directory: Path
) -> TitledTables:
    labels = model.settings.labels.heads.get("collective")
    if not labels:
        return
    for path, clips in datasets.list_classification_clips("moving" in labels.names).items():
        if test_clips := [clip for clip in clips if clip.split == "test"]:
            table, pairs = score_classification_clips(model, test_clips)
            title = f"{path.name}, test split, {len(test_clips)} clips, {len(pairs)} frames"
            plot_path = output_directory / f"{path.name}-classes.png"
            draw_confusion({"collective": pairs}, title, plot_path)
            yield title, table
            yield f"{path.name}, test split: collective by class", compute_class_scores(pairs)


def _score_mot_video(model: Model, video: Path, include_robustness: bool) -> TitledTables:
    name = video.parent.name
    required_inputs = model.settings.input.required
    if "boxes" not in required_inputs:
        yield f"{name}, detected boxes", {"model": score_video(model, video)}
    if include_robustness and "image" not in required_inputs:
        title = f"{name}, true boxes, agreement with the answers at every frame"
        yield title, {"every tenth frame": score_sparse_agreement(model, video)}


def _score_image_directory(model: Model, directory: Path) -> TitledTables:
    has_action_head = model.settings.pipeline != "mesh"
    if has_action_head:
        for subset, table in score_image_classes(model, directory).items():
            yield f"detected boxes, {subset}", table
    if not (directory / "val.json").exists():
        return
    yield "detected boxes", {"model": score_images(model, directory)}
    if has_action_head:
        yield "true boxes: actions by class", score_person_actions(model, directory)
    if model.settings.body.has_mesh:
        poses = extract_pose_annotations(read_coco(directory, "val"), **SCORED_POSE_LIMITS)
        if poses:
            scores = score_keypoints(model, poses)
            yield f"true boxes: keypoints of {len(poses)} people", {"model": scores}
