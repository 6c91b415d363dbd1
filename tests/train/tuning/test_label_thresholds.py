import numpy as np

from par_runtime.bundle.config import DISABLED_THRESHOLD, LabelSet
from par_train.tuning.label_thresholds import fit_visual_action_thresholds


def test_visual_action_is_enabled_only_if_it_is_precise(rng):
    targets = (rng.random((600, 3)) < (0.2, 0.2, 0.01)).astype(float)
    probabilities = rng.random(targets.shape)
    probabilities[:, 0] = 0.4 * probabilities[:, 0] + 0.5 * targets[:, 0]
    targets[::3, 0] = np.nan
    labels = LabelSet(("skilled", "guessed", "rare"), (DISABLED_THRESHOLD, 0.5, 0.6))
    skilled, guessed, rare = fit_visual_action_thresholds(labels, probabilities, targets).thresholds
    assert 0.35 < skilled < 0.55
    assert (guessed, rare) == (DISABLED_THRESHOLD, 0.6)
