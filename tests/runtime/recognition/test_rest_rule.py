import numpy as np
import pytest

from par_runtime.bundle import LabelSet
from par_runtime.recognition import RestRule

ACTIONS = LabelSet(("walk", "stand", "sit", "talk"), (0.5,) * 4, ("walk", "stand", "sit"))
PROBABILITIES = [0.6, 0.3, 0.1, 0.7]


@pytest.mark.parametrize(
    ("lag", "feature", "value", "is_at_rest"),
    [
        (0, 0, 0.02, True),
        (0, 0, -0.04, False),
        (1, 1, 0.04, False),
        (1, 3, 0.04, False),
        (0, 2, 0.5, True),  # Width changes with pose.
        (2, 0, 0.5, True),
        (1, 4, 0.4, False),  # The track is too young.
    ],
)
def test_locomotion_is_excluded_only_for_a_motionless_box(lag, feature, value, is_at_rest):
    motion = np.zeros((1, 3, 7), np.float32)
    motion[..., 4] = 1
    motion[0, lag, feature] = value
    probabilities = np.float32([PROBABILITIES])
    RestRule(ACTIONS, ("walk",)).apply(probabilities, motion)
    assert probabilities[0] == pytest.approx([0, 0.75, 0.25, 0.7] if is_at_rest else PROBABILITIES)


@pytest.mark.parametrize(
    ("class_count", "motion_shape"),
    [(3, (1, 2, 7)), (4, (0, 2, 7)), (4, (1, 0, 7)), (4, (1, 2, 4))],
)
def test_wrong_shapes_are_rejected(class_count, motion_shape):
    probabilities = np.zeros((1, class_count), np.float32)
    with pytest.raises(ValueError, match="must have"):
        RestRule(ACTIONS, ("walk",)).apply(probabilities, np.zeros(motion_shape, np.float32))
