import numpy as np
import pytest

from par_runtime.core import InputError, validate_person_boxes, validate_size, validate_time

BOXES = [[0, 0, 9, 9], [5, 5, 20, 30], [1, 2, 3, 4]]


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64, ">f8"])
def test_boxes_are_copied_to_contiguous_doubles(dtype):
    source = np.asfortranarray(BOXES, dtype)
    boxes = validate_person_boxes(source, None, None).boxes
    assert boxes.tolist() == BOXES
    assert boxes.dtype == np.float64 and boxes.flags.c_contiguous
    assert not np.shares_memory(boxes, source)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e7, -1e7])
def test_an_invalid_coordinate_is_reported_with_its_row(rng, value):
    boxes = np.array(BOXES, float)
    row = rng.integers(3)
    boxes[row, rng.integers(4)] = value
    with pytest.raises(InputError, match=f"box {row} is"):
        validate_person_boxes(boxes, None, None)


def test_ids_scores_and_groups_are_converted():
    people = validate_person_boxes(BOXES, [7.0, 8.0, 9.0], [1, 0, 0.5], [[9, 8]])
    assert people.ids == [7, 8, 9]
    assert people.scores.tolist() == [1, 0, 0.5]
    assert people.clusters.tolist() == [0, 1, 1]


@pytest.mark.parametrize("scores", [[1, 1], [1, 1, np.inf], [[1, 1, 1]], 1, "high"])
def test_invalid_scores_are_rejected(scores):
    with pytest.raises(InputError, match="scores must"):
        validate_person_boxes(BOXES, None, scores)


@pytest.mark.parametrize("size", [None, 5, (1,), (1, 2, 3), (1.5, 2), (0, 2), (10**400, 2)])
def test_an_invalid_size_is_rejected(size):
    with pytest.raises(InputError, match="size must"):
        validate_size(size)


@pytest.mark.parametrize("time", [None, "noon", 10**400, np.nan, 1e12, -1])
def test_an_invalid_time_is_rejected(time):
    with pytest.raises(InputError, match="time"):
        validate_time(time, 0)


@pytest.mark.parametrize(
    "boxes",
    [
        [[0.1, 0.2, 0.3, 0.9]],
        [[-0.02, 0.2, 0.3, 1.04], [0, 0, 0, 0]],
        [[0.5, 0.5, 0.1, 0.3]],  # centre and size
    ],
)
def test_normalized_boxes_are_rejected(boxes):
    with pytest.raises(InputError, match=r"must be in pixels.*normalized"):
        validate_person_boxes(boxes, None, None)


def test_a_tiny_box_among_boxes_in_pixels_is_accepted():
    assert len(validate_person_boxes([[0, 0, 1, 1], *BOXES], None, None).boxes) == 4


def test_an_empty_box_is_omitted_with_its_id_score_and_membership():
    boxes = [[7, 0, 7, 9], *BOXES]
    people = validate_person_boxes(boxes, [6, 7, 8, 9], [0.1, 0.2, 0.3, 0.4], [[6, 8, 9]])
    assert people.boxes.tolist() == BOXES
    assert people.ids == [7, 8, 9]
    assert people.scores.tolist() == [0.2, 0.3, 0.4]
    assert people.clusters.tolist() == [0, 1, 1]


def test_zero_padding_counts_neither_as_people_nor_as_repeated_ids():
    people = validate_person_boxes(np.zeros((300, 4)), np.zeros(300), None)
    assert people.boxes.shape == (0, 4) and people.ids == [] and people.scores.size == 0


def test_a_repeated_unconfirmed_id_cannot_be_a_group_member():
    with pytest.raises(InputError, match="group member -1"):
        validate_person_boxes(BOXES, [-1, -1, 4], None, [[-1, 4]])
