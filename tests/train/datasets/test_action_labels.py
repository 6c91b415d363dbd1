"""Partial action labels of the people in images."""

import json

import numpy as np
import pytest

from par_runtime import InputError
from par_train.datasets.coco import read_coco
from par_train.schema import VISUAL_ACTIONS


@pytest.fixture
def directory(tmp_path):
    boxes = {7: [0, 0, 10, 20], 8: [20, 0, 30, 60]}
    coco = {
        "images": [{"id": 1, "file_name": "a b.jpg", "width": 64, "height": 64}],
        "annotations": [
            {"id": k, "image_id": 1, "category_id": 1, "bbox": boxes[k]} for k in boxes
        ],
        "categories": [{"id": 1, "name": "person"}],
    }
    (tmp_path / "train.json").write_text(json.dumps(coco))
    return tmp_path


def read_known_labels(directory):
    rows = read_coco(directory)[0].action_labels
    return [
        {n: v for n, v in zip(VISUAL_ACTIONS, row, strict=True) if not np.isnan(v)} for row in rows
    ]


def test_an_image_class_labels_only_the_largest_person_and_not_their_posture(directory):
    (directory / "actions.csv").write_text("filename,label\na b.jpg,calling\n")
    largest, other = read_known_labels(directory)
    assert [name for name in largest if largest[name]] == ["talking on the phone", "holding sth"]
    assert (largest["cycling"], "sitting" in largest, other) == (0, False, {})


def test_a_custom_image_class_implies_no_visual_actions(directory):
    (directory / "actions.csv").write_text("filename,label\na b.jpg,welding\n")
    assert read_known_labels(directory) == [{}, {}]


@pytest.mark.parametrize(
    "text",
    [
        "filename,annotation,sitting,typing\na b.jpg,8,1,\na b.jpg,7,,0\n",
        "My people\nfilename;annotation;sitting;typing\na b.jpg;8;1.0;\na b.jpg;7;;0\n",
        "\ufeff\r\nTyping,Filename,Annotation,SITTING,\r\n"
        ',"a b.jpg",8, 1,\r\n,,,,\r\n0,a b.jpg,7\r\n',
    ],
)
def test_person_labels_are_merged_with_the_image_class(directory, text):
    (directory / "actions.csv").write_text("filename,label\na b.jpg,eating\n")
    (directory / "people.csv").write_text(text, newline="")
    largest, other = read_known_labels(directory)
    assert [name for name in largest if largest[name]] == ["sitting", "eating sth"]
    assert (largest["standing"], other) == (0, {"typing": 0})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,person,sitting\n", "csv: expected a header with filename,annotation"),
        ("filename,annotation,welding\na b.jpg,8,1\n", "line 2: 'welding' is none of"),
        ("filename,annotation,typing\na b.jpg,8,yes\n", "line 2: typing must be 1, 0 or empty"),
        ("filename,annotation,sitting,lying\n\na b.jpg,8,1,1\n", "line 3: exactly one of"),
        ("filename,annotation,sitting\na b.jpg,9,1\n", "line 2: a b.jpg has no person with"),
        ("filename,annotation,sitting\na b.png,8,1\n", "line 2: a b.png is not in train.json"),
    ],
)
def test_an_invalid_table_names_the_cause(directory, text, cause):
    (directory / "people.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_coco(directory)


def rename_images(directory, *file_names, split="train"):
    coco = json.loads((directory / "train.json").read_text())
    image = coco["images"][0]
    coco["images"] = [image | {"id": i, "file_name": name} for i, name in enumerate(file_names, 1)]
    (directory / f"{split}.json").write_text(json.dumps(coco))


@pytest.mark.parametrize(
    "spelling",
    ["DAY/CAF\u00c9.JPG", "day/cafe\u0301.jpg", "day\\caf\u00e9.jpg", "./images/day/caf\u00e9.jpg"],
)
def test_a_file_name_matches_in_another_spelling(directory, spelling):
    rename_images(directory, "day/caf\u00e9.jpg")
    (directory / "people.csv").write_text(f"filename,annotation,typing\n{spelling},8,1\n", "utf-8")
    assert read_known_labels(directory) == [{"typing": 1}, {}]


def test_an_ambiguous_file_name_is_rejected(directory):
    rename_images(directory, "a.jpg", "A.jpg")
    (directory / "people.csv").write_text("filename,annotation,typing\na.jpg,8,1\nA.JPG,8,1\n")
    with pytest.raises(InputError, match=r"line 3: A\.JPG could be A\.jpg or a\.jpg"):
        read_coco(directory)


def test_rows_of_the_other_split_are_accepted(directory):
    rename_images(directory, "test.jpg", split="val")
    (directory / "people.csv").write_text("filename,annotation,typing\nTest.jpg,8,1\n")
    assert read_known_labels(directory) == [{}, {}]
    assert read_coco(directory, "val")[0].has_action_labels
