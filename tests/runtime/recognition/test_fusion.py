"""Fusion of pixels and motion, with synthetic probabilities in place of the networks' outputs."""

from dataclasses import replace

import numpy as np
import pytest

from par_runtime.bundle import LabelSet
from par_runtime.recognition import Fusion, LabelSmoother
from par_runtime.recognition.fusion import GROUP_POSTURES, POSTURES

WALKING = {"walking": 0.96, "standing": 0.03, "sitting": 0.01}
STANDING = {"walking": 0.02, "standing": 0.9, "sitting": 0.08}


@pytest.fixture
def settings(model):
    """The default bundle's classes, with fixed thresholds. Only exclusive classes use motion."""
    heads = {}
    for head, labels in model.settings.labels.heads.items():
        heads[head] = replace(labels, thresholds=(0.5,) * len(labels.names))
        if labels.exclusive_classes:
            heads[head] = heads[head].disable_classes({*labels.names} - {*labels.exclusive_classes})
    names = model.settings.labels.visual_actions.names
    visual_actions = LabelSet(names, (0.5,) * len(names), POSTURES)
    return model.settings.replace_heads(heads).replace_visual_actions(visual_actions)


def build_matrix(labels, *rows):
    return np.float32([[row.get(name, 0.005) for name in labels.names] for row in rows])


def predict_labels(
    settings, from_motion, from_pixels, coverage=1, speed=0.8, frame_labels=None, is_grouped=True
):
    """Everyone is in one group if `is_grouped`. `from_pixels` is None if there are no pixels."""
    heads = settings.labels.heads
    count = len(from_motion)
    probabilities = {
        "actions": build_matrix(heads["actions"], *from_motion),
        "activities": build_matrix(heads["activities"], {"walking together": 0.9, "cycling": 0.95}),
        "global": build_matrix(heads["global"], frame_labels or {"walking": 0.8, "resting": 0.6}),
        "collective": build_matrix(heads["collective"], {"moving": 0.8, "talking": 0.19}),
    }
    if from_pixels is not None:
        motion = np.zeros((count, 5, 7), np.float32)
        motion[..., 0] = speed * coverage
        motion[..., 4] = coverage
        inputs = {"motion": motion, "place": np.zeros((count, 6), np.float32)}
        visual_actions = build_matrix(settings.labels.visual_actions, *from_pixels)
        fusion = Fusion(settings, settings.labels.visual_actions)
        fusion.apply(probabilities, visual_actions, inputs, [list(range(count))] * is_grouped)
        heads = heads | fusion.labels
    return {
        head: LabelSmoother(heads[head], 1).update(range(len(rows)), rows, 0, head != "global")
        for head, rows in probabilities.items()
    }


@pytest.mark.parametrize("posture", POSTURES)
def test_in_a_single_image_pixels_decide_the_postures(settings, posture):
    labels = predict_labels(settings, [WALKING] * 2, [{posture: 0.9}] * 2, coverage=0)
    assert [list(actions) for actions in labels["actions"]] == [[posture]] * 2
    assert list(labels["activities"][0]) == [GROUP_POSTURES[POSTURES.index(posture)]]


@pytest.mark.parametrize(
    ("from_motion", "from_pixels", "speed", "expected"),
    [
        (WALKING, {"standing": 0.85, "walking": 0.13}, 0.8, "walking"),
        (STANDING, {"walking": 0.85, "standing": 0.13}, 0, "standing"),
        (STANDING, {"lying": 0.8, "sitting": 0.15}, 0, "lying"),
        (STANDING, {"sitting": 0.95, "standing": 0.03}, 0, "sitting"),
        (WALKING, {"running": 0.6, "walking": 0.38}, 0.7, "walking"),
        (WALKING, {"running": 0.3, "walking": 0.68}, 2, "running"),
        (WALKING, {"cycling": 0.6, "sitting": 0.38}, 2, "cycling"),
    ],
)
def test_in_a_video_motion_resolves_ambiguous_pixels(
    settings, from_motion, from_pixels, speed, expected
):
    labels = predict_labels(settings, [from_motion], [from_pixels], speed=speed)
    assert list(labels["actions"][0]) == [expected]


@pytest.mark.parametrize(("posture", "expected"), [("sitting", True), ("standing", False)])
def test_a_seated_pair_of_whom_one_types_is_working_together(settings, posture, expected):
    from_pixels = [{posture: 0.95, "typing": 0.8}, {posture: 0.95}]
    labels = predict_labels(settings, [STANDING] * 2, from_pixels, speed=0)
    assert ["typing" in actions for actions in labels["actions"]] == [True, False]
    assert ("working together" in labels["activities"][0]) == expected


def test_a_frame_of_seated_people_is_not_moving(settings):
    labels = predict_labels(settings, [WALKING] * 2, [{"sitting": 0.95}] * 2, coverage=0)
    assert list(labels["collective"][0]) == ["talking"]
    assert list(labels["global"][0]) == ["resting"]


def test_without_pixels_no_visual_only_class_is_predicted(settings):
    labels = predict_labels(settings, [WALKING | {"cycling": 0.99, "holding sth": 0.99}] * 2, None)
    assert labels["actions"] == [{"walking": pytest.approx(0.96)}] * 2
    assert list(labels["activities"][0]) == ["walking together"]


def test_a_disabled_visual_class_is_never_predicted(settings):
    settings = settings.disable_visual_labels({"lying", "eating sth", "working together"})
    from_pixels = {"lying": 0.9, "sitting": 0.08, "eating sth": 0.9, "typing": 0.9}
    labels = predict_labels(settings, [STANDING] * 2, [from_pixels] * 2, coverage=0)
    assert set(labels["actions"][0]) == {"sitting", "typing"}
    assert list(labels["activities"][0]) == ["sitting closely"]


def test_postures_that_a_user_trained_are_not_fused(settings):
    settings = settings.disable_visual_labels({"walking"})
    labels = predict_labels(settings, [WALKING], [{"lying": 0.99, "typing": 0.9}], coverage=0)
    assert set(labels["actions"][0]) == {"walking", "typing"}
    assert list(labels["activities"][0]) == ["walking together"]


def test_visual_classes_that_the_model_lacks_are_dropped(settings):
    actions = LabelSet(POSTURES[:3], (0.5,) * 3, POSTURES[:3])
    settings = settings.replace_heads(settings.labels.heads | {"actions": actions})
    from_pixels = {"lying": 0.9, "sitting": 0.08, "typing": 0.9}
    labels = predict_labels(settings, [WALKING], [from_pixels], coverage=0)
    assert list(labels["actions"][0]) == ["sitting"]


def test_any_probabilities_give_one_posture_and_no_nan(settings, rng):
    def generate_rows(names):
        return [dict(zip(names, rng.choice([0, 0.3, 1], 10), strict=False)) for _ in range(30)]

    from_motion = generate_rows(POSTURES)
    from_pixels = generate_rows(settings.labels.visual_actions.names)
    labels = predict_labels(settings, from_motion, from_pixels, rng.choice([0, 0.5, 1]), 50)
    assert all(len(actions.keys() & POSTURES) == 1 for actions in labels["actions"])
    assert all(0 <= p <= 1 for rows in labels.values() for row in rows for p in row.values())


def test_frame_labels_need_people_who_support_them(settings):
    labels = predict_labels(
        settings, [STANDING], [{"standing": 0.95}], 1, 0, {"conversing": 0.9}, is_grouped=False
    )
    assert "conversing" not in labels["global"][0]
    assert "talking" not in labels["collective"][0]
    for typing in (0.02, 0.9):
        from_pixels = [{"sitting": 0.95, "typing": typing}] * 2
        labels = predict_labels(
            settings, [STANDING] * 2, from_pixels, speed=0, frame_labels={"office working": 0.9}
        )
        assert ("office working" in labels["global"][0]) == (typing > 0.5)


@pytest.mark.parametrize(
    "name", ["actions", "activities", "global", "collective", "motion", "place", "visual_actions"]
)
@pytest.mark.parametrize("axis", [0, 1])
def test_a_truncated_array_is_rejected(settings, name, axis):
    arrays = {
        head: build_matrix(labels, *[{}] * (2 if head == "actions" else 1))
        for head, labels in settings.labels.heads.items()
    }
    arrays["visual_actions"] = build_matrix(settings.labels.visual_actions, {}, {})
    arrays["motion"] = np.zeros((2, 1, 7), np.float32)
    arrays["place"] = np.zeros((2, 6), np.float32)
    arrays[name] = np.delete(arrays[name], 0, axis)
    fusion = Fusion(settings, settings.labels.visual_actions)
    with pytest.raises(ValueError, match="must have shape"):
        fusion.apply(arrays, arrays["visual_actions"], arrays, [[0, 1]])
