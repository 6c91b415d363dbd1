import numpy as np
import pytest

from par_runtime import Recognizer
from par_runtime.tracking import Tracker
from support.scenes import make_box

RED = (40, 40, 200)
BLUE = (200, 90, 30)
BACKGROUND = np.full((480, 854, 3), 120, np.uint8)


def track_boxes(tracker, time, boxes, scores=None, period=None):
    """Return each box's id, or None if it is not reported."""
    boxes = np.reshape(boxes, (-1, 4))
    scores = np.full(len(boxes), 0.9) if scores is None else np.array(scores)
    tracked = tracker.update(boxes, scores, 0.5, time, period)
    id_by_index = dict(zip(tracked.detection_indices, tracked.ids, strict=True))
    return [id_by_index.get(index) for index in range(len(boxes))]


def draw_boxes(background, boxes, colours):
    image = background.copy()
    for (x1, y1, x2, y2), colour in zip(np.int32(boxes), colours, strict=True):
        image[y1:y2, max(x1, 0) : max(x2, 0)] = colour
    return image


@pytest.mark.parametrize("fps", [1, 10, 60])
def test_people_who_cross_keep_their_ids(rng, fps):
    tracker = Tracker()
    for time in np.arange(0, 7, 1 / fps):
        boxes = [make_box(100 + 150 * time, 400), make_box(1100 - 150 * time, 440)]
        assert track_boxes(tracker, time, rng.normal(boxes, 2)) == [1, 2]


@pytest.mark.parametrize(("occlusion_seconds", "expected_id"), [(1.0, 1), (3.0, 2)])
def test_a_track_survives_only_a_short_occlusion(occlusion_seconds, expected_id):
    tracker = Tracker()
    for time in np.arange(0, 2 + occlusion_seconds, 0.1):
        track_boxes(tracker, time, [make_box(100 + 150 * time, 400)] if time < 2 else [])
    box = make_box(415 + 150 * occlusion_seconds, 400)
    assert track_boxes(tracker, 2.1 + occlusion_seconds, [box]) == [expected_id]


def test_weak_detections_bridge_a_gap_but_neither_start_nor_sustain_a_track():
    tracker = Tracker()
    boxes = [make_box(300, 400)]
    assert track_boxes(tracker, 0, boxes, [0.4]) == [None]
    scores = [0.9] * 10 + [0.35] * 30
    ids = [
        track_boxes(tracker, 0.1 * step, boxes, [score])[0] for step, score in enumerate(scores, 1)
    ]
    assert ids[:18] == [1] * 18
    assert ids[-10:] == [None] * 10


def test_ids_persist_across_a_panoramas_seam():
    tracker = Tracker()
    for time in np.arange(0, 4, 0.2):
        box = make_box((1800 + 150 * time) % 2000, 400)
        assert track_boxes(tracker, time, [box], period=2000) == [1]


@pytest.mark.parametrize(("uses_pixels", "expected_ids"), [(True, [1, 2]), (False, [2, 1])])
def test_colours_distinguish_two_people_who_reverse_while_occluded(
    model, uses_pixels, expected_ids
):
    recognizer = Recognizer(model)
    for time in np.arange(0, 4.05, 0.1):
        offset = 80 * abs(time - 2.5)
        is_visible = abs(time - 2.5) > 0.55
        boxes = [make_box(427 - offset, 400), make_box(427 + offset, 400)] if is_visible else []
        if uses_pixels:
            image = draw_boxes(BACKGROUND, boxes, [RED, BLUE][: len(boxes)])
            scene = recognizer(image, time, boxes=boxes)
        else:
            scene = recognizer.from_boxes(boxes, time, size=(854, 480))
    assert [person.id for person in scene.people] == expected_ids


def test_a_box_of_another_colour_does_not_inherit_a_lost_id(model):
    recognizer = Recognizer(model)
    people = []
    for step, colours in enumerate([[RED]] * 10 + [[]] * 10 + [[BLUE]] * 3 + [[]] * 3 + [[RED]]):
        boxes = [make_box(400, 400)] * len(colours)
        people += recognizer(draw_boxes(BACKGROUND, boxes, colours), step / 10, boxes=boxes).people
    assert [person.id for person in people] == [1] * 10 + [2] * 3 + [1]


def test_ids_survive_a_sudden_pan(model, demo):
    """The pan equals the distance between three people of the same colour."""
    recognizer = Recognizer(model)
    for step in range(12):
        left = 60 * (step // 4)
        boxes = [make_box(x - left, 300, 120) for x in (300, 360, 420)]
        image = draw_boxes(demo[0].image[:, left : left + 640], boxes, [RED] * 3)
        scene = recognizer(image, step / 10, boxes=boxes)
        assert [person.id for person in scene.people] == [1, 2, 3]


def test_the_static_score_margin_applies_only_to_a_track_that_has_never_moved():
    tracker = Tracker(static_score_margin=0.1)
    reported_ids = []
    for time in np.arange(0, 5, 0.1):
        tracker.shift_tracks(5, 0)  # Camera motion does not count as displacement.
        positions = np.array([100, 400 + 150 * min(time, 1), 900]) + 50 * time
        boxes = [make_box(x, 400) for x in positions]
        reported_ids.append(track_boxes(tracker, time, boxes, [0.58, 0.58, 0.62]))
    assert reported_ids[0] == [1, 2, 3]
    assert reported_ids[6:] == [[None, 2, 3]] * 44


def test_ids_follow_their_boxes_in_any_order(rng):
    tracker = Tracker()
    boxes = np.array([make_box(300 * index, 400) for index in range(30)], np.float32)
    ids = np.array(tracker.identify(boxes, 0))
    for step in range(1, 20):
        order = rng.permutation(30)[:25] if step > 3 else np.arange(30)
        shuffled_boxes = np.asfortranarray(boxes[order])
        assert tracker.identify(shuffled_boxes, step / 30) == ids[order].tolist()


def test_ids_are_not_reused_after_clear():
    tracker = Tracker()
    boxes = np.array([make_box(300, 400)])
    assert tracker.identify(boxes, 0) == [1]
    tracker.clear()
    assert tracker.identify(boxes, 0.1) == [2]


def test_the_oldest_tracks_are_deleted_while_time_is_constant():
    tracker = Tracker()
    frames = [np.array([make_box(500 * x, 900 * y) for x in range(256)]) for y in range(6)]
    ids = [tracker.identify(boxes, 0) for boxes in frames]
    assert tracker.identify(frames[4], 0) == ids[4]
    assert set(tracker.identify(frames[0], 0)).isdisjoint(ids[0])


@pytest.mark.parametrize(
    ("name", "shape"),
    [("boxes", (2, 3)), ("scores", (1,)), ("colours", (1, 12)), ("colours", (2, 3))],
)
def test_wrong_shapes_are_rejected(name, shape):
    arguments = {"boxes": np.ones((2, 4)), "scores": np.ones(2), name: np.ones(shape)}
    with pytest.raises(ValueError, match=f"{name} must"):
        Tracker().update(threshold=0.5, time=0, **arguments)
