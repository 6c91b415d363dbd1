"""The detector stage: training on images, then model selection and threshold tuning."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from par_runtime.core import InputError
from par_train.checkpoints import record_stage
from par_train.datasets import DatasetCollection, read_coco
from par_train.models import Backbone, Network
from par_train.training.class_adaptation import add_visual_action_head
from par_train.training.stages.base import Stage, require_stage
from par_train.training.stages.detector_trainer import Sources, has_same_head, train_detector
from par_train.tuning import (
    DetectionThresholdResult,
    choose_detection_threshold,
    choose_visual_action_thresholds,
)

VALIDATION_INTERVAL = 20  # images
TARGET_VALIDATION_IMAGES = 500  # of a source so large that the interval would give more


def split_train_validation[T](images: Sequence[T]) -> tuple[list[T], list[T]]:
    """Hold out every 20th image of one source, or fewer of a very large one."""
    interval = max(VALIDATION_INTERVAL, len(images) // TARGET_VALIDATION_IMAGES)
    training_images = [image for index, image in enumerate(images) if index % interval]
    return training_images, list(images[::interval])


def add_multi_scale_head(network: Network) -> Network:
    """Return `network`, or a copy with a new multi-scale head in place of its single-scale one."""
    if network.architecture.multi_scale:
        return network
    converted = Network(replace(network.architecture, multi_scale=True), network.settings)
    converted.load_state_dict(network.state_dict(), strict=False)
    converted.training_record = dict(network.training_record)
    return converted


@torch.no_grad()
def average_weights(network: Network, initial: Backbone) -> Network:
    """Return a copy whose backbone is the mean of the two, which often beats both."""
    averaged = copy.deepcopy(network)
    initial_weights = initial.cpu().state_dict()
    for name, weight in averaged.backbone.state_dict().items():
        if name in initial_weights and weight.is_floating_point():
            weight.lerp_(initial_weights[name], 0.5)
    return averaged


def _select_candidate(
    candidates: Sequence[Network], sources: Sources
) -> tuple[int, DetectionThresholdResult]:
    """Return the index of the candidate that detects best on `sources`, and its thresholds."""
    results = [choose_detection_threshold(network, sources) for network in candidates]
    best_index = int(np.argmax([result.objective for result in results]))
    images = [image for source in sources for image in source]
    visual_actions = choose_visual_action_thresholds(candidates[best_index], images)
    settings = results[best_index].settings.replace_visual_actions(visual_actions)
    return best_index, results[best_index]._replace(settings=settings)


def _describe_sources(datasets: DatasetCollection, sources: Sources) -> list[dict[str, Any]]:
    return [
        {
            "name": directory.name,
            "images": len(images),
            "model_labelled": any(image.is_model_labelled for image in images),
            "terms": datasets.terms[directory],
        }
        for directory, images in zip(datasets.image_directories, sources, strict=True)
    ]


class DetectorStage(Stage[Network]):
    name = "detector"

    def runs_by_default(self, network: Network) -> bool:
        return bool(self.datasets.image_directories) or self.name not in network.training_record

    def check_requirements(self, network: Network, planned_stages: Collection[str]) -> None:
        self.require_data(bool(self.datasets.image_directories), "images in COCO's format")
        require_stage("activity", network, planned_stages)
        appearance_weight = network.relation_network.get_parameter("appearance_projection.weight")
        if "activity" not in planned_stages and appearance_weight.any():
            raise InputError(
                "this model's labels depend on the detector's features; train both stages together"
            )

    def run(self, network: Network) -> Network:
        directories = self.datasets.image_directories
        splits = [split_train_validation(read_coco(directory)) for directory in directories]
        training_sources = [images for images, _ in splits]
        validation_sources = [images for _, images in splits]
        if not any(training_sources):
            raise InputError("the detector stage needs at least two images")

        initial = copy.deepcopy(network.backbone) if self.name in network.training_record else None
        if any(image.has_action_labels for source in training_sources for image in source):
            network = add_visual_action_head(network)
        options = self.options.detector
        if options.multi_scale:
            network = add_multi_scale_head(network)
        schedule = self.options.detector_schedule
        hyperparameters = train_detector(
            network.backbone, training_sources, schedule, self.run_context, options, initial
        )

        candidates = [network]
        if initial is not None and has_same_head(network.backbone, initial):
            candidates.append(average_weights(network, initial))
        best_index, result = self.run_context.distributed.run_on_main_process(
            lambda: _select_candidate(candidates, validation_sources)
        )
        network = candidates[best_index]
        network.settings = result.settings

        scores = zip(directories, result.f1, strict=True)
        record_stage(
            network,
            self.name,
            self.report,
            data=_describe_sources(self.datasets, training_sources),
            recipe=hyperparameters | {"averaged with its start": best_index > 0},
            validation={directory.name: {"F1": round(f1, 1)} for directory, f1 in scores},
        )
        return network
