import numpy as np
import pytest

from par_runtime import InputError, Recognizer
from support.scenes import SIZE, make_box, make_street_boxes


def test_given_groups_replace_the_clustering(model):
    recognizer = Recognizer(model)
    scene = recognizer.from_boxes(
        make_street_boxes(0), 0, size=SIZE, ids=[5, 6, 7], groups=[[7, 5]]
    )
    assert [group.members for group in scene.groups] == [[5, 7]]
    assert scene.groups[0].activities
    for ids, groups in ((None, [[1, 2]]), ([5, 6, 7], [[5, 6], [6, 7]])):
        with pytest.raises(InputError, match=r"need ids|named twice"):
            recognizer.from_boxes(make_street_boxes(0), 1, size=SIZE, ids=ids, groups=groups)


def test_a_pair_that_walks_over_the_seam_keeps_its_ids_and_its_group(model):
    recognizer, scenes = Recognizer(model, panorama=True), []
    for time in np.arange(60) / 10:
        feet = (3400 + 130 * time + np.array([0, 65])) % 3760
        boxes = [make_box(x + 3760 * (x < 36), 400) for x in feet] + [make_box(2000, 420)]
        scenes.append(recognizer.from_boxes(boxes, time, size=(3760, 480)))
    assert {tuple(person.id for person in scene.people) for scene in scenes} == {(1, 2, 3)}
    assert {(g.id, *g.members) for scene in scenes[10:] for g in scene.groups} == {(1, 1, 2)}
    assert all(scene.groups and "walking" in scene.people[0].actions for scene in scenes[10:])
