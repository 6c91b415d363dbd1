"""Cross-validation of the activity stage, which tunes its thresholds and estimates its scores."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from par_runtime.bundle import Settings
from par_runtime.core import Array
from par_train.datasets import add_appearance_features
from par_train.evaluation import predict_with_true_boxes
from par_train.inference import TorchModel
from par_train.metrics import EvaluationPair, compute_activity_scores
from par_train.models import Network
from par_train.schema import Clip
from par_train.training.stages.activity_trainer import ActivityTrainer, trains_end_to_end
from par_train.tuning import (
    ALL_FOLDS,
    OutOfFoldPredictions,
    assign_folds,
    choose_clustering_thresholds,
    choose_label_thresholds,
    choose_scene_head,
)

ScoresBySource = dict[str, dict[str, float]]


class FoldModel(NamedTuple):
    fold_index: int
    network: Network
    validation_clips: list[Clip]  # excluded from the training of `network`


@dataclass(frozen=True)
class CrossValidationResult:
    settings: Settings
    scene_head_weights: Array | None  # None unless `LinearSceneHead` beats the learned scene head
    scores: ScoresBySource

    def apply(self, network: Network) -> None:
        _apply_tuning(network, self.settings, self.scene_head_weights)


def _apply_tuning(network: Network, settings: Settings, scene_head_weights: Array | None) -> None:
    """The last row of `scene_head_weights` is the bias."""
    network.settings = settings
    if scene_head_weights is not None and network.heads.linear_scene_head is not None:
        weights = torch.from_numpy(scene_head_weights)
        state = {"weight": weights[:-1], "bias": weights[-1], "is_enabled": torch.ones(1)}
        network.heads.linear_scene_head.load_state_dict(state)


def _predict_out_of_fold(fold_models: Sequence[FoldModel]) -> list[OutOfFoldPredictions]:
    predictions = []
    for fold_index, network, clips in fold_models:
        if trains_end_to_end(network):  # Each fold has its own backbone.
            clips = [add_appearance_features(clip, TorchModel(network)) for clip in clips]
        predictions += [OutOfFoldPredictions.of(network, clip, fold_index) for clip in clips]
    return predictions


def _tune_settings(
    fold_models: Sequence[FoldModel], heads: Sequence[str], required_classes: set[str]
) -> tuple[Settings, dict[int, Array]]:
    """Return the settings with tuned thresholds, and the scene head's weights by fold index."""
    predictions = _predict_out_of_fold(fold_models)
    network = fold_models[0].network
    label_sets = dict(network.settings.labels.heads)
    for head in ("actions", "activities"):
        if head in heads:
            label_sets[head] = choose_label_thresholds(
                head, label_sets[head], predictions, required_classes
            )
    scene_head_weights: dict[int, Array] = {}
    if "global" in heads:
        has_linear_scene_head = network.architecture.has_linear_scene_head
        label_sets["global"], scene_head_weights = choose_scene_head(
            label_sets["global"], predictions, required_classes, has_linear_scene_head
        )
    settings = network.settings.replace_heads(label_sets)
    return choose_clustering_thresholds(settings, predictions), scene_head_weights


def _score_folds(
    fold_models: Sequence[FoldModel], settings: Settings, scene_head_weights: Mapping[int, Array]
) -> ScoresBySource:
    pairs_by_source: dict[str, list[EvaluationPair]] = {}
    for fold_index, network, clips in fold_models:
        tuned_network = copy.deepcopy(network)
        _apply_tuning(tuned_network, settings, scene_head_weights.get(fold_index))
        # A frozen backbone is still on the CPU.
        device = next(tuned_network.relation_network.parameters()).device
        model = TorchModel(tuned_network.to(device))
        for clip in clips:
            pairs_by_source.setdefault(clip.source, []).extend(predict_with_true_boxes(model, clip))
    return {
        source: {name: round(score, 1) for name, score in compute_activity_scores(pairs).items()}
        for source, pairs in pairs_by_source.items()
    }


def _evaluate_folds(
    fold_models: Sequence[FoldModel], heads: Sequence[str], required_classes: set[str]
) -> CrossValidationResult:
    settings, scene_head_weights = _tune_settings(fold_models, heads, required_classes)
    scores = _score_folds(fold_models, settings, scene_head_weights)
    return CrossValidationResult(settings, scene_head_weights.get(ALL_FOLDS), scores)


def _train_folds(
    network: Network, clips: Sequence[Clip], trainer: ActivityTrainer
) -> list[FoldModel]:
    folds = assign_folds(clips)
    fold_models = []
    for index, validation_clips in enumerate(folds[: trainer.schedule.folds]):
        training_clips = [clip for fold in folds if fold is not validation_clips for clip in fold]
        if not validation_clips or not training_clips:
            continue
        fold_network = copy.deepcopy(network)
        trainer.train(fold_network, training_clips, f"activity-fold-{index + 1}", validation_clips)
        fold_models.append(FoldModel(index, fold_network, validation_clips))
    return fold_models


def cross_validate(
    network: Network,
    clips: Sequence[Clip],
    trainer: ActivityTrainer,
    heads: Sequence[str],
    required_classes: set[str],
) -> tuple[CrossValidationResult, list[Network]]:
    """Train a copy of `network` without each fold, and return the result and the copies.

    The thresholds of `heads` are tuned on the out-of-fold predictions. `required_classes` are
    never disabled. If no fold can be trained, the result has the settings of `network`.
    """
    fold_models = _train_folds(network, clips, trainer)
    if not fold_models:
        return CrossValidationResult(network.settings, None, {}), []
    result = trainer.run_context.distributed.run_on_main_process(
        lambda: _evaluate_folds(fold_models, heads, required_classes)
    )
    return result, [fold_model.network for fold_model in fold_models]
