"""Detection and tracking scores."""

from collections.abc import Sequence
from pathlib import Path

from par_runtime import Model, Recognizer, read_frames
from par_runtime.sources import EMPTY_PERSON_BOXES, read_image, read_mot
from par_train.datasets import load_frame_images, read_coco
from par_train.evaluation.predictions import get_scene_boxes
from par_train.metrics import compute_detection_scores, compute_idf1
from par_train.schema import Clip


def score_images(model: Model, directory: Path) -> dict[str, float]:
    recognizer, frames = Recognizer(model), []
    for annotation in read_coco(directory, "val"):
        recognizer.reset()
        scene = recognizer(read_image(annotation.path))
        frames.append(
            (get_scene_boxes(scene), annotation.boxes[~annotation.ignore] * (scene.size * 2))
        )
    return compute_detection_scores(frames)


def score_single_frames(model: Model, clips: Sequence[Clip]) -> dict[str, float]:
    """Score detection on each frame that has an image, without tracking."""
    frames = []
    for clip in clips:
        for frame, image in load_frame_images(clip):
            if image is not None:
                scene = Recognizer(model, panorama=clip.panorama)(image)
                frames.append((get_scene_boxes(scene), frame.boxes))
    return compute_detection_scores(frames)


def score_video(model: Model, video: Path) -> dict[str, float]:
    recognizer, true_boxes_by_frame, frames = (
        Recognizer(model),
        read_mot(video.with_name("gt.txt")),
        [],
    )
    for frame in read_frames(video):
        scene, true = (
            recognizer(frame.image, frame.time),
            true_boxes_by_frame.get(frame.index, EMPTY_PERSON_BOXES),
        )
        frames.append(
            (([p.id for p in scene.people], get_scene_boxes(scene)), (true.ids or [], true.boxes))
        )
    return compute_detection_scores([(a[1], b[1]) for a, b in frames]) | {
        "IDF1": compute_idf1(frames)
    }
