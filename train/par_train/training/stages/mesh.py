"""The mesh stage, which trains body estimation on people with labelled keypoints."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch

from par_runtime.bundle import BodySettings
from par_train.checkpoints import SMPL_TERMS, record_stage
from par_train.datasets import read_coco, read_leeds
from par_train.evaluation import SCORED_POSE_LIMITS, score_keypoints
from par_train.inference import TorchModel
from par_train.models import (
    ANNY_TERMS,
    POSE_CROP_SIZE,
    AnyNetwork,
    BodyRegressor,
    CentreMapNetwork,
    KeypointNetwork,
    MeshNetwork,
    Network,
    load_anny,
)
from par_train.sampling.pose_crops import PoseCropSampler
from par_train.schema import AnnotatedImage, PoseAnnotation, extract_pose_annotations
from par_train.training.loop import TrainingSchedule
from par_train.training.stages.base import Stage, require_stage
from par_train.training.stages.centre_maps import train_centre_maps
from par_train.training.stages.detector import split_train_validation
from par_train.training.stages.keypoints import train_keypoints
from par_train.training.stages.lifter import train_lifter

LIFTER_STEPS_PER_KEYPOINT_STEP = 2  # A lifter step is far cheaper.
FINE_TUNING_LEARNING_RATE_SCALE = 0.15
VALIDATION_METRIC = "PCK@0.1"

type Splits[T] = dict[Path, tuple[list[T], list[T]]]  # directory: (training, validation)


def _add_body_regressor(network: Network, seed: int) -> None:
    """Add a regressor whose keypoint network starts from the detector's trunk and pyramid."""
    torch.manual_seed(seed)
    keypoint_network = KeypointNetwork(network.backbone.architecture)
    keypoint_network.load_state_dict(network.backbone.state_dict(), strict=False)
    network.body_regressor = BodyRegressor(network.architecture)
    network.body_regressor.keypoint_network = keypoint_network
    network.body = load_anny()
    network.architecture = replace(network.architecture, body_size=network.body.size)
    body_settings = BodySettings(has_mesh=True, crop_size=POSE_CROP_SIZE)
    network.settings = replace(network.settings, body=body_settings)


class MeshStage(Stage[AnyNetwork]):
    name = "mesh"

    def runs_by_default(self, network: AnyNetwork) -> bool:
        """Meshes are optional for `edge`, and trained ones are only fine-tuned on request."""
        return isinstance(network, MeshNetwork) and self.name not in network.training_record

    def check_requirements(self, network: AnyNetwork, planned_stages: Collection[str]) -> None:
        if isinstance(network, Network):
            require_stage("detector", network, planned_stages)
        has_poses = any(poses for poses, _ in self._collect_pose_splits(network).values())
        self.require_data(has_poses, "people with keypoints")

    def run(self, network: AnyNetwork) -> AnyNetwork:
        pose_splits = self._collect_pose_splits(network)
        if isinstance(network, Network) and network.body_regressor is None:
            _add_body_regressor(network, self.run_context.seed)
        hyperparameters = self._train(network, pose_splits)
        if isinstance(network, MeshNetwork) and network.classifier is not None:
            self.report("the classifier was trained on the previous meshes, so it is removed")
            network.classifier = None
            network.settings = network.settings.replace_heads({})
            del network.training_record["activity"]

        assert network.body is not None
        _, _, pose_blend_count = network.body.size  # Only SMPL has pose blend shapes.
        sources = [
            {"name": directory.name, "people": len(poses), "terms": self.datasets.terms[directory]}
            for directory, (poses, _) in pose_splits.items()
        ]
        record_stage(
            network,
            self.name,
            self.report,
            body=SMPL_TERMS if pose_blend_count else ANNY_TERMS,
            data=sources,
            recipe=hyperparameters | {"seed": self.run_context.seed},
            validation=self._validate(network, pose_splits),
        )
        return network

    @cached_property
    def _image_splits(self) -> Splits[AnnotatedImage]:
        """The data sets in COCO's format whose training images have keypoints."""
        splits = {}
        for directory in self.datasets.image_directories:
            training_images, validation_images = split_train_validation(read_coco(directory))
            if extract_pose_annotations(training_images):
                splits[directory] = training_images, validation_images
        return splits

    @cached_property
    def _leeds_splits(self) -> Splits[PoseAnnotation]:
        directories = self.datasets.pose_directories
        return {path: split_train_validation(read_leeds(path)) for path in directories}

    def _collect_pose_splits(self, network: AnyNetwork) -> Splits[PoseAnnotation]:
        splits = {
            directory: (
                extract_pose_annotations(training_images),
                extract_pose_annotations(validation_images, **SCORED_POSE_LIMITS),
            )
            for directory, (training_images, validation_images) in self._image_splits.items()
        }
        if isinstance(network.backbone, CentreMapNetwork):
            return splits  # Centre maps need every person labelled, and Leeds labels one per image.
        return splits | self._leeds_splits

    def _train(self, network: AnyNetwork, pose_splits: Splits[PoseAnnotation]) -> dict[str, int]:
        """Train the centre maps or the body regressor, and return the hyperparameters."""
        run_context = self.run_context
        schedule = self.options.mesh_schedule
        is_fine_tuning = self.name in network.training_record
        learning_rate_scale = FINE_TUNING_LEARNING_RATE_SCALE if is_fine_tuning else 1
        body = network.body
        assert body is not None
        if isinstance(network.backbone, CentreMapNetwork):
            image_sets = [images for images, _ in self._image_splits.values()]
            crop_size, _ = network.settings.input.sizes[0]
            return train_centre_maps(
                network.backbone,
                body,
                image_sets,
                crop_size,
                schedule,
                run_context,
                learning_rate_scale,
            )

        regressor = network.body_regressor
        assert regressor is not None
        training_poses = [pose for poses, _ in pose_splits.values() for pose in poses]
        sampler = PoseCropSampler(training_poses, POSE_CROP_SIZE)
        hyperparameters = train_keypoints(
            regressor.keypoint_network, sampler, schedule, run_context, learning_rate_scale
        )
        lifter_steps = LIFTER_STEPS_PER_KEYPOINT_STEP * hyperparameters["steps"]
        hyperparameters["lifter steps"] = train_lifter(
            regressor,
            body,
            sampler,
            TrainingSchedule(lifter_steps),
            run_context,
            learning_rate_scale,
        )
        return hyperparameters

    def _validate(
        self, network: AnyNetwork, pose_splits: Splits[PoseAnnotation]
    ) -> dict[str, dict[str, float]]:
        """Return the scores by data set, in the main process only."""
        model = TorchModel(network)
        scores = {}
        for directory, (_, validation_poses) in pose_splits.items():
            if validation_poses and self.run_context.distributed.is_main_process:
                score = score_keypoints(model, validation_poses)[VALIDATION_METRIC]
                scores[directory.name] = {VALIDATION_METRIC: round(score, 1)}
        return scores
