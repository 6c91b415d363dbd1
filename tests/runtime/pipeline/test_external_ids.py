import numpy as np
import pytest

from par_runtime import Recognizer
from support.scenes import SIZE, make_box


@pytest.mark.parametrize("has_pixels", [False, True])
def test_unconfirmed_boxes_are_tracked_in_any_order(model, rng, has_pixels):
    recognizer = Recognizer(model)
    image = np.zeros((*SIZE[::-1], 3), np.uint8)
    for step in range(5):
        order = rng.permutation(3) if step else np.arange(3)
        boxes = np.array([make_box(x + 5 * step, 400) for x in (200, 500, 800)])[order]
        ids = np.array([-1, 1, -1])[order]
        if has_pixels:
            scene = recognizer(image, step / 10, boxes=boxes, ids=ids)
        else:
            scene = recognizer.from_boxes(boxes, step / 10, size=SIZE, ids=ids)
        assert [person.id for person in scene.people] == np.array([-2, 1, -3])[order].tolist()


def test_unconfirmed_box_never_takes_an_id_of_the_caller(model):
    boxes = [make_box(200, 400), make_box(500, 400)]
    scene = Recognizer(model).from_boxes(boxes, 0, size=SIZE, ids=[-1, -2])
    assert [person.id for person in scene.people] == [-3, -2]
