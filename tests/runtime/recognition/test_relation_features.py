"""The relation network's features, against values that follow from their definitions."""

import numpy as np
import pytest

from par_runtime.recognition import (
    RelationFeatureExtractor,
    count_pair_features,
    count_person_features,
)

LAGS = (1.0, 2.0)
NO_WRAP_PERIOD = 1e4
LAYOUT_COLUMNS = slice(count_person_features(len(LAGS), has_layout=False), None)


def squash(values):
    values = np.array(values, float)
    return 3 * values / (np.abs(values) + 0.75)


def make_inputs(boxes, period=NO_WRAP_PERIOD):
    """Each of `boxes` is foot x, foot y, width and height. Nobody moves."""
    box_features = np.zeros((len(boxes), 6), np.float32)
    box_features[:, :4] = np.reshape(boxes, (-1, 4))
    motion = np.zeros((len(boxes), len(LAGS), 7), np.float32)
    return {"place": box_features, "motion": motion, "period": np.array([period], np.float32)}


def make_random_inputs(rng, person_count):
    inputs = make_inputs(rng.uniform(0.05, 1, (person_count, 4)), period=1.0)
    inputs["motion"][:] = rng.uniform(-1, 1, inputs["motion"].shape)
    return inputs


def extract(inputs, has_layout=True):
    return RelationFeatureExtractor(LAGS, has_layout).extract(inputs)


@pytest.mark.parametrize(("period", "offset_x"), [(NO_WRAP_PERIOD, 2.25), (2.5, 0.25)])
def test_distance_is_equation_4_by_the_shorter_way_round(period, offset_x):
    features = extract(make_inputs([[0.1, 0.75, 0.4, 0.5], [2.35, 0.95, 0.5, 0.9]], period))
    distance = np.hypot(offset_x, 0.2) / np.sqrt(0.2 + 0.45)
    assert features["pair_features"][0, 1, 0] == pytest.approx(squash(distance / 2), 1e-5)
    assert features["pair_prior"][0, 1] == pytest.approx(2 - 3 * distance, 1e-5)


def test_pair_features_of_a_person_who_walks_away_from_another():
    inputs = make_inputs([[1.0, 0.8, 0.2, 0.6], [0.5, 0.7, 0.1, 0.4], [0.4, 0.7, 0.1, 0.4]])
    inputs["motion"][0, :, :5] = 0.5, 0, 0, 0.1, 1
    inputs["motion"][1, :, 4] = 1, 0.5  # The track is one second old.
    features = extract(inputs)["pair_features"]
    distance, neighbour_distance = np.hypot(0.5, 0.1) / 0.4, 0.1 / np.sqrt(0.08)
    static = [distance / 2, 0, 1, 0.4, -0.4, 2 * np.log(1.5), 0.5 / 0.3 - 0.5]
    past_offset = np.hypot(0.5 - 0.3, 0.1) / 0.5
    lagged = [*[past_offset / 2] * 2, *[3 * 0.6] * 2, *[8 * 0.1] * 2, 1, 0.5]
    assert features[0, 1] == pytest.approx(squash(static + lagged), abs=1e-5)
    static[1] = (distance - neighbour_distance) / 2
    static[3:6] = np.negative(static[3:6])
    assert features[1, 0] == pytest.approx(squash(static + lagged), abs=1e-5)


def test_person_features_separate_the_camera_from_the_person():
    inputs = make_inputs([[1.0, 0.8, 0.2, 0.6], [0.5, 0.7, 0.1, 0.4]])
    inputs["place"][0, 5] = 1
    inputs["motion"][0, 1] = 3, 4, 0.1, 0.2, 0.5, 3, 3
    features = extract(inputs)["person_features"][0]
    shape = [2 * np.log(1 / 3) + 1.5, 0.5 * np.log(0.6) + 0.5]
    assert features[:7] == pytest.approx([*shape, *squash([0, 0.5]), 0, 1, 1], abs=1e-5)
    mean_residual_speed = (0.5 + 0.001) / 2  # One is clipped, and the other is at the floor.
    second_lag = [3, 4, 5, 0, 1, 1, 0.4, 0.8, mean_residual_speed, 0.5]
    assert features[17:27] == pytest.approx(squash(second_lag), abs=1e-5)


def test_layout_features_distinguish_a_line_from_a_ring():
    angles = np.arange(6) * np.pi / 3
    line = [[0.1 * index, 0.5 + 0.05 * index, 0.2, 0.5] for index in range(6)]
    ring = [[0.2 * np.cos(angle), 0.5 + 0.1 * np.sin(angle), 0.2, 0.5] for angle in angles]
    line_layout, ring_layout = (
        extract(make_inputs(boxes))["person_features"][0, LAYOUT_COLUMNS].reshape(5, 2)
        for boxes in (line, ring)
    )
    assert line_layout[4] == pytest.approx(squash([4 * 0.5] * 2), abs=0.03)  # the slope
    assert (ring_layout[3] > 2 * line_layout[3]).all()  # the residual about the line


def test_neighbour_counts_fall_with_distance():
    features = extract(make_inputs([[0, 0.5, 0.2, 0.5], [0.5, 0.5, 0.2, 0.5]]))
    expected = np.log1p(np.exp([-1 / 0.7, -1 / 5]))
    assert features["person_features"][0, LAYOUT_COLUMNS][:2] == pytest.approx(expected)


def test_layout_features_are_appended_to_the_others(rng):
    inputs = make_random_inputs(rng, 5)
    plain = extract(inputs, has_layout=False)["person_features"]
    assert np.array_equal(extract(inputs)["person_features"][:, : LAYOUT_COLUMNS.start], plain)


def test_features_do_not_depend_on_the_order_of_people(rng):
    inputs, order = make_random_inputs(rng, 9), rng.permutation(9)
    expected = extract(inputs)
    actual = extract(inputs | {name: inputs[name][order] for name in ("place", "motion")})
    assert actual["person_features"] == pytest.approx(expected["person_features"][order], abs=1e-5)
    for name in ("pair_features", "pair_prior", "pair_mask"):
        assert actual[name] == pytest.approx(expected[name][np.ix_(order, order)], abs=1e-5)


@pytest.mark.parametrize("person_count", [0, 1, 256])
def test_empty_boxes_on_one_spot_give_finite_features(person_count):
    features = extract(make_inputs(np.zeros((person_count, 4))))
    assert features["person_features"].shape == (person_count, count_person_features(2, True))
    assert features["pair_features"].shape == (person_count, person_count, count_pair_features(2))
    assert np.array_equal(features["pair_mask"], 1 - np.eye(person_count))
    assert all(np.isfinite(values).all() for values in features.values())


@pytest.mark.parametrize(
    ("name", "shape"),
    [("place", (3, 5)), ("motion", (2, 2, 7)), ("motion", (3, 1, 7)), ("motion", (3, 2, 6))],
)
def test_inputs_of_the_wrong_shape_are_rejected(name, shape):
    inputs = make_inputs(np.ones((3, 4))) | {name: np.zeros(shape, np.float32)}
    with pytest.raises(ValueError, match=f"{name} has shape"):
        extract(inputs)
