"""The exported detector's decoding, against the dense decoding that training uses."""

import torch

from par_runtime.core import compute_iou
from par_train.models import LEVEL_STRIDES, MAP_STRIDE, DetectorMaps, LevelPrediction, decode_boxes
from par_train.models.detector.decoding import DUPLICATE_IOU, detect_people, find_duplicates

INPUT_WIDTH, INPUT_HEIGHT = 192, 128
BOX_SCALE = torch.tensor([INPUT_WIDTH, INPUT_HEIGHT] * 2)


def create_empty_prediction(stride):
    shape = INPUT_HEIGHT // stride, INPUT_WIDTH // stride
    return LevelPrediction(torch.full((1, 1, *shape), -9.0), torch.randn(1, 4, *shape) / 4)


def test_detections_are_the_boxes_of_the_highest_peaks():
    torch.manual_seed(0)
    logits, log_distances, _ = create_empty_prediction(MAP_STRIDE)
    rows, columns = torch.tensor([15, 0, 7]), torch.tensor([23, 2, 11])
    logits[0, 0, rows, columns] = torch.tensor([3.0, 2.0, 1.0])
    logits[0, 0, 1, 2] = 1.5  # It is adjacent to a higher cell, so it is not a peak.
    maps = DetectorMaps([LevelPrediction(logits, log_distances, logits)], logits, [])
    boxes, scores = detect_people(maps, torch.zeros(3, 4))
    expected_boxes = decode_boxes(log_distances, MAP_STRIDE)[0, rows, columns]
    torch.testing.assert_close(boxes * BOX_SCALE, expected_boxes)
    torch.testing.assert_close(scores, logits[0, 0, rows, columns].sigmoid())


def test_detections_of_all_levels_are_ranked_together():
    torch.manual_seed(0)
    predictions = [create_empty_prediction(stride) for stride in LEVEL_STRIDES]
    logits = torch.tensor([1.0, 2.0, 3.0])
    expected_boxes = []
    for prediction, stride, logit in zip(predictions, LEVEL_STRIDES, logits, strict=True):
        prediction.score_logits[0, 0, 3, 5] = logit
        expected_boxes.insert(0, decode_boxes(prediction.log_distances, stride)[0, 3, 5])
    boxes, scores = detect_people(DetectorMaps(predictions, None, []), torch.zeros(3, 4))
    torch.testing.assert_close(boxes * BOX_SCALE, torch.stack(expected_boxes))
    torch.testing.assert_close(scores, logits.flip(0).sigmoid())


def test_a_duplicate_is_a_box_that_overlaps_an_earlier_one(rng):
    corners = torch.tensor(rng.uniform(0, 0.4, (60, 2)))
    boxes = torch.cat([corners, corners + torch.tensor(rng.uniform(0.05, 0.4, (60, 2)))], 1)
    ious = torch.from_numpy(compute_iou(boxes.numpy(), boxes.numpy()))
    expected = ious.tril(-1).amax(1) > DUPLICATE_IOU
    assert 0 < expected.sum() < len(boxes)
    assert torch.equal(find_duplicates((boxes * torch.tensor([-1, -1, 1, 1])).T), expected)
