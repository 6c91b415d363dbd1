"""par-edge's tracker beside ByteTrack on the same detections, also scored by motmetrics.

    pip install trackers motmetrics
    python benchmarks/trackers_side_by_side.py DIRECTORY

The directory has `video.*` and a MOT `gt.txt`. The video is also tracked at a third of its frame
rate, and with simulated camera shake.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import cv2
import motmetrics
import numpy as np
import supervision
from trackers import ByteTrackTracker

from par_runtime import Model, read_frames
from par_runtime.core import Array, Size, compute_iou, get_image_size
from par_runtime.pipeline import Detections, PersonTracker, create_detector, create_preprocessor
from par_runtime.sources import EMPTY_PERSON_BOXES, read_mot
from par_train.evaluation import format_score_table
from par_train.metrics import TrackedBoxes, compute_detection_scores, compute_idf1

# Camera shake is an autoregressive offset. Its noise is a fraction of the frame's height.
SHAKE_NOISE = 0.03
SHAKE_DECAY = 0.7
THRESHOLD_OFFSETS = (0, 0.05, 0.1, 0.15, 0.2, 0.25)  # for ByteTrack
LOST_TRACK_BUFFER = 60  # ByteTrack counts it at 30 fps, so it equals par-edge's timeout of 2 s.
MIN_MATCH_IOU = 0.5


class DetectedFrame(NamedTuple):
    time: float
    image: Array
    detections: Detections
    ground_truth: TrackedBoxes


TrackFrame = Callable[[DetectedFrame], tuple[TrackedBoxes, float]]  # also returns its seconds


def detect_people(model: Model, video: Path, shake_noise: float) -> Iterator[DetectedFrame]:
    annotations = read_mot(video.with_name("gt.txt"))
    rng = np.random.default_rng(0)
    offset = np.zeros(2)
    size = get_image_size(next(read_frames(video)).image)
    preprocessor = create_preprocessor(model, size, panorama=False)
    detector = create_detector(model, preprocessor)
    for frame in read_frames(video, threads=1):
        offset = SHAKE_DECAY * offset + rng.normal(0, shake_noise * size[1], 2)
        image = cv2.warpAffine(frame.image, np.column_stack([np.eye(2), offset]), size)
        preprocessor.load_frame(image)
        detections = detector.detect(image, model.settings.detection.threshold)
        people = annotations.get(frame.index, EMPTY_PERSON_BOXES)
        ground_truth = people.ids or [], people.boxes + np.tile(offset, 2)
        yield DetectedFrame(frame.time, image, detections, ground_truth)


def create_par_edge_tracker(model: Model, size: Size, uses_pixels: bool) -> TrackFrame:
    threshold = model.settings.detection.threshold
    letterbox = model.settings.input.create_letterbox(size)
    tracker = PersonTracker(model.settings, panorama=False)
    tracker.set_frame_size(size)

    def track_frame(frame: DetectedFrame) -> tuple[TrackedBoxes, float]:
        thumbnail = letterbox.create_thumbnail(letterbox(frame.image), 1) if uses_pixels else None
        start_time = perf_counter()
        people = tracker.update(frame.detections, frame.time, threshold, thumbnail, letterbox)
        seconds = perf_counter() - start_time
        return (people.ids or [], people.boxes), seconds

    return track_frame


def create_bytetrack(threshold: float, fps: float) -> TrackFrame:
    tracker = ByteTrackTracker(
        LOST_TRACK_BUFFER,
        fps,
        track_activation_threshold=threshold,
        high_conf_det_threshold=threshold,
    )

    def track_frame(frame: DetectedFrame) -> tuple[TrackedBoxes, float]:
        boxes, scores = frame.detections.boxes, frame.detections.scores
        detections = supervision.Detections(boxes, confidence=scores)
        start_time = perf_counter()
        tracks = tracker.update(detections)
        seconds = perf_counter() - start_time
        is_confirmed = tracks.tracker_id >= 0
        return (tracks.tracker_id[is_confirmed].tolist(), tracks.xyxy[is_confirmed]), seconds

    return track_frame


def score_tracker(track_frame: TrackFrame, frames: list[DetectedFrame]) -> dict[str, float]:
    predictions, durations = zip(*map(track_frame, frames), strict=True)
    pairs = list(zip(predictions, (frame.ground_truth for frame in frames), strict=True))
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    box_pairs = []
    for (ids, boxes), (true_ids, true_boxes) in pairs:
        ious = compute_iou(true_boxes, boxes)
        accumulator.update(true_ids, ids, np.where(ious >= MIN_MATCH_IOU, 1 - ious, np.nan))
        box_pairs.append((boxes, true_boxes))
    metric_names = ["idf1", "mota", "num_switches"]
    summary = motmetrics.metrics.create().compute(accumulator, metrics=metric_names)
    return {
        "F1": compute_detection_scores(box_pairs)["F1"],
        "IDF1": compute_idf1(pairs),
        "motmetrics IDF1": 100 * summary["idf1"].item(),
        "MOTA": 100 * summary["mota"].item(),
        "switches": int(summary["num_switches"].item()),
        "p50, µs": round(1e6 * float(np.median(durations))),
    }


def compare_trackers(model: Model, title: str, frames: list[DetectedFrame]) -> None:
    fps = (len(frames) - 1) / (frames[-1].time - frames[0].time)
    size = get_image_size(frames[0].image)
    threshold = model.settings.detection.threshold
    bytetrack_rows = [
        score_tracker(create_bytetrack(threshold + offset, fps), frames)
        for offset in THRESHOLD_OFFSETS
    ]
    rows = {
        "par-edge": score_tracker(create_par_edge_tracker(model, size, True), frames),
        "par-edge, boxes alone": score_tracker(create_par_edge_tracker(model, size, False), frames),
        "ByteTrack, the same threshold": bytetrack_rows[0],
        "ByteTrack, its best threshold": max(bytetrack_rows, key=lambda row: row["IDF1"]),
    }
    print(format_score_table(title, rows))


def main(directory: Path) -> None:
    video = next(directory.glob("video.*"))
    with Model(engine="cpu") as model:
        frames = list(detect_people(model, video, 0))
        compare_trackers(model, "original", frames)
        compare_trackers(model, "every third frame", frames[::3])
        compare_trackers(model, "camera shake", list(detect_people(model, video, SHAKE_NOISE)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
