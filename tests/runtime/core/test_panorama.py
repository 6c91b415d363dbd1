import numpy as np
import pytest

from par_runtime.core import compute_iou, suppress_seam_duplicates, wrap_boxes, wrap_offset


def test_a_wrapped_offset_is_congruent_and_within_half_a_period(rng):
    for offset, period in rng.uniform((-1e4, 1), (1e4, 500), (100, 2)):
        wrapped = wrap_offset(offset, period)
        assert abs(wrapped) <= period / 2
        assert (offset - wrapped) / period == pytest.approx(round((offset - wrapped) / period))
        assert wrap_offset(offset, 0) == offset


def test_wrapped_boxes_start_within_the_panorama():
    boxes = np.array([[-10, 1, 20, 9], [990, 1, 1020, 9], [2005, 1, 2035, 9]])
    assert wrap_boxes(boxes, 1000).tolist() == [[990, 1, 1020, 9], [990, 1, 1020, 9], [5, 1, 35, 9]]


def test_the_lower_scoring_copy_of_a_box_at_the_seam_is_suppressed():
    boxes = np.array([[-10, 0, 20, 90], [990, 0, 1020, 90], [500, 0, 530, 90]])
    keep = suppress_seam_duplicates(boxes, np.array([0.6, 0.9, 0.5]), 1000)
    assert keep.tolist() == [False, True, True]


def test_iou_covers_equal_overlapping_disjoint_and_empty_boxes():
    boxes = np.array([[0, 0, 2, 2], [1, 0, 3, 2], [5, 5, 6, 6], [1, 1, 1, 1]])
    assert compute_iou(boxes[:1], boxes)[0] == pytest.approx([1, 1 / 3, 0, 0])
    assert compute_iou(boxes[3:], boxes[3:]) == 0
