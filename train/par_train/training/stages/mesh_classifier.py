"""The activity stage of `mesh-gar`: a classifier of each frame's mean body (3DMesh-GAR, 4.2)."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from par_runtime.core import Array, InputError, Stopwatch, get_image_size
from par_runtime.pipeline import Model, create_detector, create_preprocessor, estimate_bodies
from par_train.datasets import ClassificationClip
from par_train.inference import TorchModel
from par_train.models import MeshClassifierHead, MeshNetwork, count_body_features
from par_train.schema import ActivitySchedule, collect_canonical_names, normalize_class_name
from par_train.training.class_adaptation import create_label_set
from par_train.training.loop import Losses, RunContext, TrainingLoop, TrainingSchedule
from par_train.training.loss_logger import PROGRESS_INTERVAL_SECONDS
from par_train.training.stages.base import Stage, require_stage

ADAM_EPSILON = 1e-10
FINAL_LEARNING_RATE_SCALE = 1e-3
CLASS_DIRECTORY_EPOCHS = 50  # as the paper trains on NTU
MIN_CLASS_COUNT = 2


class _Examples(NamedTuple):
    features: Tensor  # [frames, features]
    class_indices: Tensor  # [frames]
    class_names: tuple[str, ...]


def _extract_mean_body(model: Model, image: Array) -> Array | None:
    """Return the features of the mean body in `image`, or None if no person is detected."""
    threshold = model.settings.detection.threshold
    preprocessor = create_preprocessor(model, get_image_size(image), panorama=False)
    preprocessor.load_frame(image)
    detections = create_detector(model, preprocessor).detect(image, threshold)
    indices = np.flatnonzero(detections.scores >= threshold)
    if not len(indices):
        return None
    boxes = detections.boxes[indices]
    appearance = detections.appearance[indices]
    stopwatch = Stopwatch(("pose", "mesh"))
    bodies = estimate_bodies(model, image, boxes, appearance, preprocessor.letterbox, stopwatch)
    features: Array = bodies.outputs["features"][0]
    return features


def _train_classifier(
    classifier: MeshClassifierHead,
    examples: _Examples,
    schedule: ActivitySchedule,
    run_context: RunContext,
) -> dict[str, float]:
    """Train `classifier` in place, and return the hyperparameters."""
    device = run_context.distributed.device
    with torch.no_grad():
        inputs = classifier.project(examples.features).to(device)
    targets = examples.class_indices.to(device)
    layers = classifier.classify.to(device)
    batch_size = min(schedule.batch_size, len(inputs))
    steps_per_epoch = len(inputs) // batch_size

    @functools.lru_cache(maxsize=1)
    def shuffle_examples(epoch: int) -> Tensor:
        rng = np.random.default_rng([run_context.seed, epoch])
        return torch.from_numpy(rng.permutation(len(inputs)))

    def compute_losses(step: int) -> Losses:
        epoch, batch_index = divmod(step, steps_per_epoch)
        start = batch_index * batch_size
        indices = shuffle_examples(epoch)[start : start + batch_size]
        return {"class": functional.cross_entropy(layers(inputs[indices]), targets[indices])}

    optimizer = torch.optim.Adam(
        layers.parameters(), schedule.learning_rate, eps=ADAM_EPSILON, fused=True
    )
    loop_schedule = TrainingSchedule(
        max_steps=schedule.steps or schedule.epochs * steps_per_epoch,
        is_plain=True,
        final_learning_rate_scale=FINAL_LEARNING_RATE_SCALE,
    )
    hyperparameters = {"frames": len(inputs), "batch": batch_size, "rate": schedule.learning_rate}
    # A run on other labels or other meshes must not resume this one.
    data_summary = {
        "classes": targets.bincount().tolist(),
        "features": round(float(classifier.gain), 4),
    }
    step_count = TrainingLoop(
        layers,
        optimizer,
        compute_losses,
        loop_schedule,
        run_context,
        "dann",
        hyperparameters | data_summary,
    ).run()
    layers.cpu()
    return hyperparameters | {"seed": run_context.seed, "steps": step_count}


class MeshClassifierStage(Stage[MeshNetwork]):
    name = "activity"

    def runs_by_default(self, network: MeshNetwork) -> bool:
        return bool(self._training_clips)

    def check_requirements(self, network: MeshNetwork, planned_stages: Collection[str]) -> None:
        require_stage("mesh", network, planned_stages)
        self.require_data(
            any(self._training_clips.values()),
            "directories of clips by class, or Collective Activity with its images, outside the "
            "test splits",
        )

    def run(self, network: MeshNetwork) -> MeshNetwork:
        clips = [clip for dataset_clips in self._training_clips.values() for clip in dataset_clips]
        model = TorchModel(network.to(self.run_context.distributed.device))
        examples = self._extract_examples(model, clips)
        network.cpu()
        class_names = examples.class_names
        self.report(f"collective: {', '.join(class_names)}")

        torch.manual_seed(self.run_context.seed)
        classifier = MeshClassifierHead(count_body_features(network.body), len(class_names))
        classifier.fit_normalization(examples.features)
        schedule = self.options.activity_schedule
        if self._training_clips.keys() <= self.datasets.class_directories.keys():
            schedule = replace(schedule, epochs=CLASS_DIRECTORY_EPOCHS)
        hyperparameters = _train_classifier(classifier, examples, schedule, self.run_context)

        label_set = create_label_set(class_names, exclusive_classes=class_names)
        network.classifier = classifier
        network.settings = network.settings.replace_heads({"collective": label_set})
        sources = [
            {"name": path.name, "clips": len(dataset_clips), "terms": self.datasets.terms[path]}
            for path, dataset_clips in self._training_clips.items()
        ]
        network.training_record[self.name] = {"data": sources, "recipe": hyperparameters}
        return network

    @functools.cached_property
    def _training_clips(self) -> dict[Path, list[ClassificationClip]]:
        """The training split of each classification data set, which may be empty."""
        all_clips = self.datasets.list_classification_clips(self.options.merge_moving_classes)
        return {
            directory: [clip for clip in clips if clip.split == "train"]
            for directory, clips in all_clips.items()
        }

    def _extract_examples(self, model: Model, clips: Sequence[ClassificationClip]) -> _Examples:
        """Return one example for each frame of `clips` in which a person is detected."""
        frame_labels = []
        features = []
        example_keys = []  # normalized class names
        for clip in tqdm(clips, "meshes", unit="clip", mininterval=PROGRESS_INTERVAL_SECONDS):
            for image, _, label in clip.read_frames():
                frame_labels.append(label)
                mean_body = _extract_mean_body(model, image)
                if mean_body is not None:
                    features.append(mean_body)
                    example_keys.append(normalize_class_name(label))
        self.report(f"people were detected in {len(features)} of {len(frame_labels)} frames")

        canonical_names = collect_canonical_names(frame_labels)
        class_keys = sorted(canonical_names)
        for key in class_keys:
            if key not in example_keys:
                name = canonical_names[key]
                raise InputError(f"no person was detected in any frame of the class {name!r}")
        if len(class_keys) < MIN_CLASS_COUNT:
            raise InputError("the activity stage needs two classes or more outside the test splits")
        return _Examples(
            features=torch.from_numpy(np.stack(features)),
            class_indices=torch.tensor([class_keys.index(key) for key in example_keys]),
            class_names=tuple(canonical_names[key] for key in class_keys),
        )
