import json

import numpy as np
import pytest

from par_runtime import Recognizer
from par_runtime.core.boxes import compute_iou
from par_runtime.core.synthetic import generate_boxes
from support.scenes import SIZE, make_box, make_street_boxes, strip_latency


def test_the_demo_shows_walkers_talkers_and_someone_alone(model, demo):
    recognizer = Recognizer(model)
    scenes = [recognizer(frame.image, time=frame.time) for frame in demo[:171]]
    scene = scenes[105]
    people = {person.id: person for person in scene.people}
    groups = {len(group.members): group for group in scene.groups}
    assert len(scene.groups) == 2
    assert "walking together" in groups[2].activities
    assert "standing closely" in groups[3].activities
    assert all("walking" in people[member].actions for member in groups[2].members)
    assert "standing" in max(scene.people, key=lambda person: person.box[0]).actions
    assert list(scenes[170].collective) == ["talking"]


@pytest.mark.parametrize(("frame", "x", "posture"), [(170, 620, "standing"), (105, 480, "walking")])
def test_a_single_image_of_someone_alone_has_a_posture_and_no_social_label(
    model, demo, frame, x, posture
):
    image = np.full((432, 768, 3), 170, np.uint8)
    image[:, 300:420] = demo[frame].image[:, x : x + 120]
    scene = Recognizer(model)(image)
    assert [posture in person.actions for person in scene.people] == [True]
    assert not {*scene.global_activities, *scene.collective} - {"walking", "moving"}


@pytest.mark.parametrize("fps", [1, 10, 30])
@pytest.mark.parametrize("ids", [None, [30, 10, 20]])
def test_boxes_alone_give_actions_and_groups(model, fps, ids):
    recognizer = Recognizer(model)
    for time in np.arange(0, 4.01, 1 / fps):
        scene = recognizer.from_boxes(make_street_boxes(time), time=time, size=SIZE, ids=ids)
    expected = ids or [1, 2, 3]
    assert [person.id for person in scene.people] == expected
    assert [list(person.box) for person in scene.people] == make_street_boxes(time).tolist()
    assert ["walking" in person.actions for person in scene.people] == [True, True, False]
    assert [(group.id, group.members) for group in scene.groups] == [(1, expected[:2])]


@pytest.mark.parametrize("position", [(1150, 680, 260), (1000, 300, 150), (100, 680, 300)])
def test_someone_motionless_beside_walkers_is_not_walking(model, position):
    recognizer = Recognizer(model)
    for time in np.arange(0, 8, 0.25):
        scene = recognizer.from_boxes(
            [*make_street_boxes(time)[:2], make_box(*position)], time, size=SIZE
        )
        assert time < 2.5 or ["walking" in p.actions for p in scene.people] == [True, True, False]


def test_given_boxes_replace_the_detector(model, demo):
    boxes = [make_box(600, 300), make_box(100, 200, 80)]
    scene = Recognizer(model)(demo[0].image, time=0, boxes=boxes, ids=[9.0, 4.0], scores=[0.1, 0.7])
    assert [(p.id, list(p.box), p.score) for p in scene.people] == [
        (9, boxes[0], 0.1),
        (4, boxes[1], 0.7),
    ]


def test_an_empty_frame_gives_an_empty_scene(model, demo):
    recognizer = Recognizer(model)
    for scene in (
        recognizer(np.full((480, 640, 3), 90, np.uint8), time=0),
        recognizer(demo[0].image, time=1, boxes=[]),
        recognizer.from_boxes([], time=2, size=SIZE, ids=[]),
    ):
        record = scene.to_dict()
        assert [record[key] for key in ("people", "groups", "global", "collective")] == [
            [],
            [],
            {},
            {},
        ]


def test_a_scene_is_plain_json_and_owns_its_data(model, demo):
    recognizer = Recognizer(model)
    scene = recognizer(demo[0].image, time=np.float32(0))
    before = json.loads(json.dumps(scene.to_dict(), allow_nan=False))
    recognizer(demo[90].image, time=6)
    assert scene.to_dict() == before
    assert (before["frame"], before["size"]) == (0, [768, 432])
    stages = dict(before["latency_ms"])
    assert stages.pop("total") >= sum(stages.values()) - 0.01
    assert list(stages) == ["preprocess", "backbone", "track", "graph", "cluster", "dann"]


def test_streams_share_nothing_and_reset_and_warmup_leave_no_state(model, demo):
    reference, interrupted, other = Recognizer(model), Recognizer(model), Recognizer(model)
    interrupted(demo[150].image, time=99)
    interrupted.reset()
    for frame in demo[:5]:
        interrupted.warmup((768, 432))
        other(demo[-1 - frame.index].image, time=frame.time)
        expected = strip_latency(reference(frame.image, time=frame.time))
        assert strip_latency(interrupted(frame.image, time=frame.time)) == expected


def test_the_order_of_boxes_does_not_matter(model, rng):
    order, first, second = rng.permutation(22), Recognizer(model), Recognizer(model)
    for time in range(4):
        boxes = generate_boxes(22, SIZE, time)
        a = first.from_boxes(boxes, time=time, size=SIZE, ids=range(22))
        b = second.from_boxes(boxes[order], time=time, size=SIZE, ids=order)
    assert {frozenset(g.members) for g in a.groups} == {frozenset(g.members) for g in b.groups}
    for person in b.people:
        assert person.actions == pytest.approx(a.people[person.id].actions, abs=2e-3)


@pytest.mark.parametrize("pad", [((300, 600), (0, 0)), ((0, 0), (1500, 1200))])
def test_portrait_and_wide_frames_give_source_pixels(model, demo, pad):
    unpadded = np.array([p.box for p in Recognizer(model)(demo[100].image).people])
    padded = np.array(
        [p.box for p in Recognizer(model)(np.pad(demo[100].image, (*pad, (0, 0)))).people]
    )
    assert (compute_iou(unpadded + (pad[1][0], pad[0][0]) * 2, padded).max(1) > 0.6).sum() >= 5


def test_someone_on_a_panoramas_seam_is_detected_once_and_grouped_across_it(model, demo):
    strip = np.pad(demo[170].image, ((0, 0), (0, 2500), (0, 0)), mode="edge")
    scene = Recognizer(model, panorama=True)(np.roll(strip, -155, 1))
    assert len(scene.people) == 4
    assert sum(p.box[0] < strip.shape[1] < p.box[2] for p in scene.people) == 1
    assert [len(group.members) for group in scene.groups] == [3]


def test_people_beyond_the_initial_top_k_are_all_detected(model, demo):
    person = demo[170].image[120:275, 640:705]
    scene = Recognizer(model)(np.tile(person, (4, 14, 1)))
    assert len(scene.people) >= 50
    assert not scene.truncated


def test_a_full_detector_marks_the_scene_truncated(model, demo):
    scene = Recognizer(model)(np.tile(demo[170].image[120:275, 640:705], (4, 76, 1)))
    assert scene.truncated
    assert 200 < len(scene.people) <= 256


def test_a_change_of_size_starts_new_tracks_under_new_ids(model, demo):
    recognizer = Recognizer(model)
    first, second = recognizer(demo[0].image, time=0), recognizer(demo[1].image[:, :600], time=0.1)
    assert second.people
    assert not {p.id for p in first.people} & {p.id for p in second.people}
