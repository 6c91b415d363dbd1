"""Choose the global node or a `LinearSceneHead` for global labels, and their threshold."""

import itertools
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from par_runtime.bundle import DISABLED_THRESHOLD, LabelSet
from par_runtime.core import Array
from par_train.schema import normalize_class_name
from par_train.tuning.label_thresholds import compute_mean_f1
from par_train.tuning.predictions import OutOfFoldPredictions, stack_predictions

RIDGE_PENALTIES = (0.01, 0.003, 0.001)
BIAS_PENALTY = 1e-6
GLOBAL_THRESHOLDS = (0.5, 0.4, 0.35, 0.3, 0.25)
MIN_FOLDS_WITH_CLASS = 2  # A class that occurs in only one fold cannot be validated.
ALL_FOLDS = -1

# [actions + 1, classes] with the bias last, by the fold excluded from the fit or `ALL_FOLDS`
WeightsByFold = dict[int, Array]


class SceneHeadResult(NamedTuple):
    labels: LabelSet
    weights_by_fold: WeightsByFold  # empty if the global node scores higher


def _fit_logistic_regression(features: Array, targets: Array, penalty: float) -> Array:
    """Ridge logistic regression. The last column of `features` is 1, for the bias."""
    sample_weights = ~np.isnan(targets) / max(len(targets), 1)
    targets = np.nan_to_num(targets)
    shape = features.shape[1], targets.shape[1]
    penalties = np.append(np.full(shape[0] - 1, penalty), BIAS_PENALTY)[:, None]

    def compute_loss_and_gradient(flat_weights: Array) -> tuple[float, Array]:
        weights = flat_weights.reshape(shape)
        logits = features @ weights
        loss = (sample_weights * (np.logaddexp(0, logits) - targets * logits)).sum()
        gradient = features.T @ (sample_weights * (expit(logits) - targets))
        return loss + (penalties * weights**2).sum(), (gradient + 2 * penalties * weights).ravel()

    initial_weights = np.zeros(shape).ravel()
    result = minimize(compute_loss_and_gradient, initial_weights, jac=True, method="L-BFGS-B")
    weights: Array = result.x.reshape(shape)
    return weights


def _cross_validate_linear_head(
    features: Array, targets: Array, folds: Array, penalty: float
) -> tuple[Array, WeightsByFold]:
    """Return out-of-fold probabilities and the fitted weights. `folds` has each row's fold."""
    weights = {
        fold: _fit_logistic_regression(features[folds != fold], targets[folds != fold], penalty)
        for fold in (*np.unique(folds).tolist(), ALL_FOLDS)
    }
    logits = [row @ weights[fold] for row, fold in zip(features, folds.tolist(), strict=True)]
    return expit(logits), weights


def choose_scene_head(
    labels: LabelSet,
    clips: Sequence[OutOfFoldPredictions],
    required_classes: Set[str],
    has_linear_head: bool,
) -> SceneHeadResult:
    """Return the head and threshold with the best out-of-fold F1.

    The classes with a normalized name in `required_classes` are never disabled.
    """
    probabilities, targets = stack_predictions(clips, "global")
    is_labelled = ~np.isnan(targets).all(1)
    if not is_labelled.any():
        return SceneHeadResult(labels, {})
    targets = targets[is_labelled]
    mean_actions = [frame["actions"].mean(0) for clip in clips for frame in clip.probabilities]
    features = np.array([[*actions, 1] for actions in mean_actions])[is_labelled]
    folds = np.array([clip.fold for clip in clips for _ in clip.probabilities])[is_labelled]

    fold_indices = np.unique(folds)
    fold_counts = np.sum([(targets[folds == fold] == 1).any(0) for fold in fold_indices], 0)
    is_enabled = fold_counts >= min(MIN_FOLDS_WITH_CLASS, len(fold_indices))
    is_enabled |= [normalize_class_name(name) in required_classes for name in labels.names]

    heads: list[tuple[Array, WeightsByFold]] = [(probabilities[is_labelled], {})]
    if has_linear_head and len(fold_indices) > 1:
        for penalty in RIDGE_PENALTIES:
            heads.append(_cross_validate_linear_head(features, targets, folds, penalty))

    results, scores = [], []
    for (head_probabilities, weights), threshold in itertools.product(heads, GLOBAL_THRESHOLDS):
        thresholds = np.where(is_enabled, threshold, DISABLED_THRESHOLD)
        candidate = replace(labels, thresholds=tuple(thresholds.tolist()))
        results.append(SceneHeadResult(candidate, weights))
        scores.append(compute_mean_f1(candidate, head_probabilities, targets))
    return results[np.argmax(scores)]
