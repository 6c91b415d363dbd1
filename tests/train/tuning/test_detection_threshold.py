import numpy as np
import pytest
from scipy.special import expit

from par_train.tuning.detection_threshold import STATIC_PERSON_FRACTION, compute_static_score_margin


def test_the_static_score_margin_offsets_the_evidence_of_never_moving(rng):
    scores, boxes = rng.uniform(0.3, 0.8, 20_000), np.tile([0.0, 0, 10, 10], (20_000, 1))
    is_person = rng.random(len(scores)) < expit(12 * (scores - 0.55))
    detections = [
        (boxes[is_person], scores[is_person], boxes[:1]),
        (boxes[~is_person], scores[~is_person], boxes[:0]),
    ]
    assert compute_static_score_margin(detections, 0.55) == pytest.approx(
        -np.log(STATIC_PERSON_FRACTION) / 12, rel=0.15
    )
    assert (
        compute_static_score_margin(
            [tuple(part[:20] for part in image) for image in detections], 0.55
        )
        == 0
    )
