from dataclasses import replace

import numpy as np
import pytest

from par_runtime.bundle import ClusteringSettings, LabelSet
from par_runtime.recognition import AffinitySmoother, LabelDecoder, LabelSmoother
from par_runtime.tracking import RowAllocator

LABELS = LabelSet(("walk", "stand", "talk", "fly"), (0.5, 0.5, 0.4, 2.0), ("walk", "stand"))


def predict_labels(rows, fps=30):
    """Return one person's label names in each frame, given a row of probabilities for each."""
    smoother = LabelSmoother(LABELS, 8)
    return [
        list(smoother.update([7], np.array([row]), index / fps)[0])
        for index, row in enumerate(rows)
    ]


def test_labels_are_sorted_with_one_exclusive_class_and_no_disabled_class():
    assert predict_labels([[0.2, 0.3, 0.6, 1.0]]) == [["talk", "stand"]]
    assert predict_labels([[0.9, 0.8, 0.1, 0.0]]) == [["walk"]]


def test_noise_about_a_tie_does_not_change_the_label(rng):
    rows = [[0.55, 0.45, 0, 0]] + [[p, 1 - p, 0, 0] for p in rng.uniform(0.4, 0.6, 100)]
    assert predict_labels(rows) == [["walk"]] * 101


def test_a_lasting_change_appears_within_a_second():
    assert predict_labels([[0.9, 0.1, 0, 0]] * 30 + [[0.1, 0.9, 0, 0]] * 30)[-1] == ["stand"]


def test_each_key_has_its_own_exponential_average_until_it_expires(rng):
    smoother = LabelSmoother(LabelSet(("only",), (0.0,)), timeout_seconds=1)
    states = {}
    for time in np.cumsum(rng.uniform(0, 0.5, 100)):
        keys = rng.permutation(8)[:4].tolist()
        probabilities = rng.uniform(size=(4, 1))
        results = smoother.update(keys, probabilities, time)
        for key, (average,), labels in zip(keys, probabilities, results, strict=True):
            last_time, last_average = states.get(key, (-np.inf, 0))
            if time - last_time <= 1:
                average += np.exp((last_time - time) / 0.5) * (last_average - average)
            states[key] = time, average
            assert labels == {"only": pytest.approx(average, abs=6e-4)}


def test_allow_empty_does_not_force_the_top_class():
    labels = LabelSet(("fall", "fight"), (0.5, 0.5))
    probabilities = np.array([[0.1, 0.2]])
    assert LabelDecoder(labels)(probabilities).tolist() == [[False, True]]
    assert not LabelDecoder(replace(labels, allow_empty=True))(probabilities).any()


def test_a_head_without_an_enabled_class_predicts_nothing():
    labels = LabelSet(("fall",), (2.0,))
    assert not LabelDecoder(labels)(np.ones((2, 1))).any()
    assert LabelSmoother(labels, 1).update([1, 2], np.ones((2, 1)), 0) == [{}, {}]


@pytest.mark.parametrize("exclusive_classes", [(), ("walk", "stand")])
@pytest.mark.parametrize("allow_empty", [False, True])
def test_training_and_the_runtime_predict_the_same_labels(rng, exclusive_classes, allow_empty):
    labels = replace(LABELS, exclusive_classes=exclusive_classes, allow_empty=allow_empty)
    probabilities = np.asfortranarray(rng.uniform(size=(200, 4)).round(1), np.float32)
    masks = LabelDecoder(labels)(probabilities)
    results = LabelSmoother(labels, 1).update(range(200), probabilities, 0)
    for mask, result in zip(masks, results, strict=True):
        assert set(result) == set(np.compress(mask, labels.names))


@pytest.mark.parametrize("shape", [(1, 4), (3, 4), (2, 3)])
def test_probabilities_of_the_wrong_shape_are_rejected(shape):
    with pytest.raises(ValueError, match=r"shape \[2, 4\]"):
        LabelSmoother(LABELS, 1).update([1, 2], np.ones(shape), 0)


@pytest.fixture
def affinity_smoother(model):
    labels = replace(model.settings.labels, smoothing_seconds=6.0)
    clustering = ClusteringSettings(0.1, 0.7, 0.35)
    return AffinitySmoother(replace(model.settings, labels=labels, clustering=clustering))


@pytest.mark.parametrize("fps", [1, 30])
def test_a_pair_survives_a_brief_low_affinity_and_ends_at_once_near_zero(affinity_smoother, fps):
    allocator = RowAllocator(8)
    is_paired = []
    for index, affinity in enumerate(np.repeat([0.9] * 6 + [0.15, 0.9, 0.01], fps)):
        rows = allocator.allocate_rows([1, 2], index / fps)
        is_paired.append(affinity_smoother.update(rows, np.full((2, 2), affinity))[1] == 0)
    assert is_paired == [True] * 8 * fps + [False] * fps


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (3, 3)])
def test_a_relation_of_the_wrong_shape_is_rejected(affinity_smoother, shape):
    with pytest.raises(ValueError, match=r"shape \[2, 2\]"):
        affinity_smoother.update(RowAllocator(8).allocate_rows([1, 2], 0), np.ones(shape))
