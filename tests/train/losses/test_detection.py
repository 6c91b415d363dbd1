import pytest
import torch

from par_runtime.core import compute_iou
from par_train.losses import compute_detection_loss
from par_train.models import LEVEL_STRIDES, DetectorMaps, LevelPrediction, detect_people
from par_train.sampling.mosaic import MosaicBatch

CROP_SIZE = 256
# One person for each level, one narrower than a cell, and two who overlap.
PEOPLE = [
    [130, 10, 250, 240],
    [10, 10, 70, 130],
    [10, 150, 30, 210],
    [22, 170, 46, 240],
    [85, 200, 91, 220],
]


def create_batch(boxes, ignore=False):
    ignore = torch.full((1, len(boxes)), ignore)
    return MosaicBatch(None, torch.tensor([boxes]).float(), ~ignore, ignore, None, None, None)


def create_predictions(multi_scale):
    predictions = []
    for stride in LEVEL_STRIDES if multi_scale else LEVEL_STRIDES[:1]:
        shape = CROP_SIZE // stride, CROP_SIZE // stride
        logits = torch.full((1, 1, *shape), -4.0, requires_grad=True)
        log_distances = torch.ones(1, 4, *shape, requires_grad=True)
        quality_logits = None if multi_scale else torch.zeros(1, 1, *shape, requires_grad=True)
        predictions.append(LevelPrediction(logits, log_distances, quality_logits))
    return predictions


@pytest.mark.parametrize("multi_scale", [False, True])
def test_minimizing_the_loss_detects_each_person_once(multi_scale):
    predictions, batch = create_predictions(multi_scale), create_batch(PEOPLE)
    parameters = [field for level in predictions for field in level if field is not None]
    optimizer = torch.optim.Adam(parameters, 0.1, betas=(0.8, 0.9))
    for _ in range(100):
        optimizer.zero_grad()
        sum(compute_detection_loss(predictions, batch).values()).backward()
        optimizer.step()
    with torch.no_grad():
        boxes, scores = detect_people(DetectorMaps(predictions, None, []), torch.zeros(32, 4))
    ious = compute_iou(CROP_SIZE * boxes[scores > 0.4].numpy(), batch.boxes[0].numpy())
    assert sorted(ious.argmax(1)) == list(range(len(PEOPLE)))
    assert ious.max(1).min() > 0.6


@pytest.mark.parametrize("multi_scale", [False, True])
def test_an_ignored_box_is_not_background(multi_scale):
    predictions = create_predictions(multi_scale)
    batch = create_batch([[0, 0, CROP_SIZE // 2, CROP_SIZE]], ignore=True)
    sum(compute_detection_loss(predictions, batch).values()).backward()
    for level in predictions:
        ignored_half, background_half = level.score_logits.grad.chunk(2, -1)
        assert (ignored_half == 0).all()
        assert (background_half > 0).all()
