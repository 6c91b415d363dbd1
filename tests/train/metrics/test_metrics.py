import numpy as np
import pytest
from sklearn.metrics import f1_score

from par_train.evaluation.confusion import compute_confusion
from par_train.metrics.activity import (
    UNMATCHED_LABEL,
    FrameLabels,
    collect_label_pairs,
    compute_activity_scores,
    compute_class_scores,
)
from par_train.metrics.grouping import compute_grouping_scores
from par_train.metrics.tracking import compute_detection_scores, compute_idf1
from support.scenes import make_box

PAIR, TRIO, OTHER = frozenset({0, 1}), frozenset({0, 1, 2}), frozenset({3, 4})
PREDICTED = FrameLabels(
    [{"a"}, {"a", "b"}, {"b"}, {"a"}, set()], {PAIR: {"x"}, OTHER: {"x"}}, {"g"}, {"c"}
)
TRUE = FrameLabels(
    [{"a"}, {"a"}, {"a"}, None, set()],
    {TRIO: {"x", "y"}, frozenset({4, 5}): {"y"}},
    {"g", "h"},
    None,
)


def test_the_three_protocols_on_a_frame_worked_by_hand():
    scores = compute_activity_scores([(PREDICTED, TRUE)])
    expected = {
        **{"Pi": (1 + 1 / 2 + 0 + 1) / 4, "Ri": 3 / 4, "Fi": (1 + 2 / 3 + 0 + 1) / 4},
        **{"Pp": 1 / 2, "Rp": 1 / 4, "Fp": 1 / 3},  # one match, over two predicted groups
        **{"Pg": 1, "Rg": 1 / 2, "Fg": 2 / 3, "Fa": 5 / 9},
    }
    assert {name: scores[name] / 100 for name in expected} == pytest.approx(expected)
    assert "collective" not in scores


def test_missed_and_spurious_groups_count_against_their_classes():
    pairs = collect_label_pairs([(PREDICTED, TRUE)], include_missed_groups=True)["activities"]
    assert compute_class_scores(pairs) == {
        "y": {"precision": 0, "recall": 0, "F1": 0, "true": 2, "asserted": 0},
        "x": {"precision": 50, "recall": 100, "F1": 200 / 3, "true": 1, "asserted": 2},
    }
    rows, columns, percentages = compute_confusion(pairs)
    assert (rows, columns) == (["y", "x", UNMATCHED_LABEL], ["x", UNMATCHED_LABEL])
    assert percentages.tolist() == [[50, 50], [100, 0], [100, 0]]


def test_fi_is_scikit_learns_mean_over_samples(rng):
    predicted, true = rng.uniform(size=(2, 30, 6)) < 0.4
    frame = [
        FrameLabels([set(np.flatnonzero(r)) for r in side], {}, set(), set())
        for side in (predicted, true)
    ]
    expected = 100 * f1_score(true, predicted, average="samples", zero_division=0)
    assert compute_activity_scores([frame])["Fi"] == pytest.approx(expected)


def test_grouping_scores_on_a_frame_worked_by_hand():
    predicted = [frozenset(group) for group in ({0, 1}, {3, 4}, {6, 7})]
    true = [frozenset(group) for group in ({0, 1, 2}, {3, 4}, {5, 6})]
    # {0, 1} matches up to a bar of 2/3, {3, 4} always, and {6, 7} never.
    assert compute_grouping_scores([(predicted, true)]) == pytest.approx(
        {"IOU@0.5": 200 / 3, "IOU@AUC": 0.2 * (200 / 3 + 50 + 100), "Mat.IOU": 100 * 2 / 6}
    )


def test_an_id_switch_costs_idf1_and_not_detection():
    boxes = np.array([make_box(100, 400)])
    frames = [(([1 if index < 6 else 2], boxes), ([9], boxes)) for index in range(10)]
    assert compute_idf1(frames) == pytest.approx(60)
    assert compute_detection_scores([(a[1], b[1]) for a, b in frames])["F1"] == 100


def test_a_duplicate_box_is_a_false_positive():
    scores = compute_detection_scores(
        [(np.array([make_box(100, 400)] * 2), np.array([make_box(102, 400)]))]
    )
    assert (scores["precision"], scores["recall"]) == (50, 100)
