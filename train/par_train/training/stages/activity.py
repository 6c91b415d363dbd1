"""The activity stage of `edge` and `par`: cross-validation, then training on every clip."""

from collections.abc import Collection, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from par_runtime.bundle import DISABLED_THRESHOLD, HEADS, LabelSet, Settings
from par_train.checkpoints import record_stage
from par_train.datasets import (
    add_appearance_features,
    extract_video_frames,
    filter_frames_with_images,
)
from par_train.inference import TorchModel
from par_train.models import Network
from par_train.schema import (
    MAX_FPS,
    Clip,
    disable_visual_labels,
    normalize_class_name,
    remap_clip_classes,
)
from par_train.training.class_adaptation import adapt_class_heads, list_labelled_heads
from par_train.training.stages.activity_trainer import ActivityTrainer, trains_end_to_end
from par_train.training.stages.base import Stage, require_stage
from par_train.training.stages.cross_validation import cross_validate
from par_train.tuning import FOLD_COUNT


def _collect_user_classes(clips: Sequence[Clip]) -> set[str]:
    """Return the normalized names of the classes in the user's own data."""
    user_clips = [clip for clip in clips if clip.is_user_data]
    names = [name for clip in user_clips for head in HEADS for name in clip.classes[head]]
    return {normalize_class_name(name) for name in names}


def _disable_heads(settings: Settings, heads: Sequence[str]) -> Settings:
    label_sets = dict(settings.labels.heads)
    for head in heads:
        names = label_sets[head].names
        label_sets[head] = LabelSet(names, (DISABLED_THRESHOLD,) * len(names))
    return settings.replace_heads(label_sets)


class ActivityStage(Stage[Network]):
    name = "activity"

    def runs_by_default(self, network: Network) -> bool:
        return self.name not in network.training_record or bool(self._select_clips(network))

    def check_requirements(self, network: Network, planned_stages: Collection[str]) -> None:
        if trains_end_to_end(network):
            description = "labelled tracks with their images outside the test splits"
        else:
            require_stage("detector", network, planned_stages)
            description = "labelled tracks outside the test splits"
        self.require_data(bool(self._select_clips(network)), description)

    def run(self, network: Network) -> Network:
        clips = self._select_clips(network)
        labelled_heads = list_labelled_heads(clips)
        unlabelled_heads = [head for head in HEADS if head not in labelled_heads]
        teacher = network if self.name in network.training_record else None
        network = adapt_class_heads(network, clips)
        if teacher is None:
            # These heads remain untrained, so they must predict nothing.
            network.settings = _disable_heads(network.settings, unlabelled_heads)
        has_groups = any(frame.has_groups for clip in clips for frame in clip.frames)
        distilled_heads = unlabelled_heads if has_groups else [*unlabelled_heads, "relation"]
        schedule = self.options.activity_schedule
        trainer = ActivityTrainer(schedule, self.run_context, teacher, tuple(distilled_heads))

        user_classes = _collect_user_classes(clips)
        if user_classes:
            for head in labelled_heads:
                self.report(f"{head}: {', '.join(network.settings.labels.heads[head].names)}")

        with TemporaryDirectory() as frame_directory:
            clips = self._add_image_inputs(network, clips, Path(frame_directory))
            clips = [remap_clip_classes(clip, network.settings) for clip in clips]
            result, fold_networks = cross_validate(
                network, clips, trainer, labelled_heads, user_classes
            )
            # Networks that were fine-tuned from one checkpoint are too similar for an ensemble.
            has_ensemble = len(fold_networks) == FOLD_COUNT and teacher is None
            ensemble = fold_networks if has_ensemble and not trains_end_to_end(network) else []
            hyperparameters = trainer.train(network, clips, self.name, teacher_ensemble=ensemble)

        result.apply(network.cpu())
        # A user's class overrides the visual action of the same name.
        network.settings = disable_visual_labels(network.settings, user_classes)
        record_stage(
            network,
            self.name,
            self.report,
            data=self._describe_sources(clips),
            recipe=hyperparameters,
            validation=result.scores,
        )
        return network

    def _select_clips(self, network: Network) -> list[Clip]:
        """Return the clips of the training splits that have the inputs that `network` needs."""
        clips = [
            clip.limit_frame_rate(MAX_FPS)
            for dataset_clips in self.datasets.tracks.values()
            for clip in dataset_clips
            if clip.split == "train"
        ]
        if trains_end_to_end(network):
            clips = filter_frames_with_images(clips)
        return [clip for clip in clips if any(len(frame.ids) for frame in clip.frames)]

    def _add_image_inputs(
        self, network: Network, clips: Sequence[Clip], frame_directory: Path
    ) -> list[Clip]:
        """Add image files if the backbone trains, and otherwise its appearance features."""
        if trains_end_to_end(network):
            return [
                extract_video_frames(clip, frame_directory / str(index))
                for index, clip in enumerate(clips)
            ]
        model = TorchModel(network)
        prepared_clips = []
        for clip in clips:
            if filter_frames_with_images([clip]):
                clip = add_appearance_features(clip, model)
            elif clip.is_user_data:
                self.report(f"{clip.name}: no video found beside it, so only its boxes are used")
            prepared_clips.append(clip)
        return prepared_clips

    def _describe_sources(self, clips: Sequence[Clip]) -> list[dict[str, Any]]:
        """Return the training record's entry for each data set that contributed to `clips`."""
        sources = []
        for directory, dataset_clips in self.datasets.tracks.items():
            source = dataset_clips[0].source
            sequences = [Path(clip.name).name for clip in clips if clip.source == source]
            if sequences:
                terms = self.datasets.terms[directory]
                sources.append({"name": source, "terms": terms, "sequences": sequences})
        return sources
