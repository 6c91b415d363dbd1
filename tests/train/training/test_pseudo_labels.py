import json

import cv2
import numpy as np
import pytest
import torch
from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor, ResNetConfig

from par_runtime import InputError
from par_train.training.pseudo_labels import write_pseudo_labels

CPU = torch.device("cpu")


@torch.no_grad()
def write_teacher(directory, person_score):
    """Write a tiny DETR that detects one person, whose box crosses the image's right edge."""
    config = DetrConfig(
        backbone_config=ResNetConfig(embedding_size=4, hidden_sizes=[4] * 4, depths=[1] * 4),
        d_model=32,
        encoder_layers=1,
        decoder_layers=1,
        num_queries=1,
        id2label={0: "cat", 1: "person"},
    )
    model = DetrForObjectDetection(config)
    probabilities = torch.tensor([1 - person_score, person_score, 0])
    box = torch.tensor([0.9, 0.5, 0.4, 0.5])
    for layer, bias in (
        (model.class_labels_classifier, probabilities.log()),
        (model.bbox_predictor.layers[-1], box.logit()),
    ):
        layer.weight.zero_()
        layer.bias.copy_(bias)
    model.save_pretrained(directory)
    DetrImageProcessor().save_pretrained(directory)
    return str(directory)


@pytest.mark.parametrize(("score", "expected_iscrowd"), [(0.95, [0]), (0.7, [1]), (0.3, [])])
def test_boxes_are_clipped_and_marked_by_score(tmp_path, score, expected_iscrowd):
    (tmp_path / "images" / "hall").mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "images" / "hall" / "a.png"), np.zeros((40, 100, 3), np.uint8))
    teacher = write_teacher(tmp_path / "teacher", score)

    coco = json.loads(write_pseudo_labels(tmp_path, teacher, CPU).read_text())

    assert coco["images"] == [{"id": 0, "file_name": "hall/a.png", "width": 100, "height": 40}]
    assert [annotation["iscrowd"] for annotation in coco["annotations"]] == expected_iscrowd
    assert all(annotation["bbox"] == [70, 10, 30, 20] for annotation in coco["annotations"])


def test_existing_annotations_are_not_overwritten(tmp_path):
    (tmp_path / "train.json").write_text("{}")
    with pytest.raises(InputError, match=r"train\.json exists"):
        write_pseudo_labels(tmp_path, str(tmp_path / "teacher"), CPU)
