import math

import pytest
import torch

from par_train.losses.activity import compute_activity_loss


def test_equation_11():
    """Every prediction is 3/4, which costs ln(4/3) = 0.28768 if true and ln 4 = 1.38629 if not."""
    nan, right, wrong = math.nan, 0.28768, 1.38629
    targets = {
        "actions": [[1, 0], [1, 1], [0, 0]],  # The third person is padding.
        "activities": [[0, 0], [nan, nan], [0, 0]],
        "global": [[1, 1]],
        "relation": [[1, 1, 0], [1, 1, 0], [0, 0, 0]],
        "collective": [[1, 0]],
        "mask": [1, 1, 0],
    }
    batch = {name: torch.tensor([value]).float() for name, value in targets.items()}
    logits = {name: torch.full_like(value, math.log(3)) for name, value in batch.items()}
    assert compute_activity_loss(logits, batch, as_paper=True) == pytest.approx(
        {
            "actions": 5 * (3 * right + wrong) / 4,
            "activities": 3 * wrong,
            "global": 0.1 * right,
            "relation": 4 * right,
            "collective": math.log(2),
        },
        abs=1e-4,
    )
