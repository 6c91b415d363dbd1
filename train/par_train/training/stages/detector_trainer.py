"""The objective and the optimizer that train the backbone on images."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from par_train.losses import (
    AppearanceLoss,
    compute_detection_loss,
    compute_drift_loss,
    compute_visual_action_loss,
)
from par_train.models import Backbone
from par_train.sampling.mosaic import MosaicBatch, MosaicConfig, MosaicSampler
from par_train.schema import AnnotatedImage
from par_train.training.distributed import DistributedContext
from par_train.training.loop import RunContext, TrainingLoop, TrainingSchedule
from par_train.training.stages.base import DetectorOptions

MIN_EXAMPLES_PER_ACTION = 200  # to train visual actions without a teacher
EMBEDDED_BOXES_PER_CROP = 12
WEIGHT_DECAY = 0.05
# They have the least to learn and cost the most, so a trained detector's are frozen.
EARLY_LAYERS = ("trunk.conv_stem.", "trunk.bn1.", "trunk.blocks.0.")
MULTI_SCALE_MOSAICS = MosaicConfig(
    scale_range=(0.4, 1.8),
    single_image_probability=0.35,
    tilt_probability=0.12,
    rotation_probability=0.04,
    source_weight_exponent=0.7,
    action_labelled_weight=2.5,
)

Sources = Sequence[Sequence[AnnotatedImage]]


class _DeviceDefaults(NamedTuple):
    batch_size: int
    crop_size: int
    learning_rate: float


class _LearningRateScales(NamedTuple):
    trunk: float
    other: float


GPU_DEFAULTS = _DeviceDefaults(batch_size=128, crop_size=384, learning_rate=4e-3)
CPU_DEFAULTS = _DeviceDefaults(batch_size=12, crop_size=320, learning_rate=2e-3)
FULL_TRAINING_SCALES = _LearningRateScales(trunk=0.3, other=1.0)
FINE_TUNING_SCALES = _LearningRateScales(trunk=0.15, other=0.25)


class DetectorObjective(nn.Module):
    """The backbone and its auxiliary heads, as one module from a batch to its losses."""

    def __init__(self, backbone: Backbone, class_count: int, context: DistributedContext) -> None:
        super().__init__()
        self.backbone = backbone
        self.appearance_loss = AppearanceLoss(backbone.embedding_size, class_count)
        self._autocast_dtype = context.autocast_dtype

    def forward(self, batch: MosaicBatch, teacher_logits: Tensor | None) -> dict[str, Tensor]:
        dtype = self._autocast_dtype
        with torch.autocast(batch.rgb.device.type, dtype, enabled=dtype is not None):
            maps = self.backbone(batch.rgb)
        losses = compute_detection_loss(maps.predictions, batch)
        batch = batch.keep_first_boxes(EMBEDDED_BOXES_PER_CROP)
        boxes = batch.boxes / batch.rgb.shape[-1]
        appearance = self.backbone.compute_appearance(maps.features, boxes)
        losses.update(self.appearance_loss(appearance, batch))
        if self.backbone.visual_action_head is not None:
            with torch.autocast(batch.rgb.device.type, dtype, enabled=dtype is not None):
                logits = self.backbone.visual_action_head(maps, boxes, appearance)
            losses["cues"] = compute_visual_action_loss(logits, batch.action_labels)
            if teacher_logits is not None:
                losses["drift"] = compute_drift_loss(logits, teacher_logits, batch.is_person)
        return losses


@torch.no_grad()
def _compute_teacher_logits(teacher: Backbone, batch: MosaicBatch) -> Tensor:
    assert teacher.visual_action_head is not None
    boxes = batch.boxes[:, :EMBEDDED_BOXES_PER_CROP] / batch.rgb.shape[-1]
    maps = teacher(batch.rgb)
    appearance = teacher.compute_appearance(maps.features, boxes)
    logits: Tensor = teacher.visual_action_head(maps, boxes, appearance)
    return logits


def _select_teacher(initial: Backbone | None, sources: Sources) -> Backbone | None:
    """Return `initial` if it predicts visual actions of which `sources` have too few examples."""
    if initial is None or initial.visual_action_head is None:
        return None
    labels = np.concatenate([image.action_labels for source in sources for image in source])
    return initial if (labels == 1).sum(0).min() < MIN_EXAMPLES_PER_ACTION else None


def has_same_head(backbone: Backbone, initial: Backbone) -> bool:
    return backbone.architecture.multi_scale == initial.architecture.multi_scale


def _build_optimizer(
    objective: DetectorObjective, initial: Backbone | None, learning_rate: float
) -> torch.optim.Optimizer:
    """Trained layers learn slowly, unless they have a new detection head to adapt to."""
    trained_names = initial.state_dict().keys() if initial else ()
    is_fine_tuning = initial is not None and has_same_head(objective.backbone, initial)
    parameter_groups: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
    for full_name, parameter in objective.named_parameters():
        name = full_name.removeprefix("backbone.")
        is_trained = name in trained_names
        parameter.requires_grad = not (is_trained and name.startswith(EARLY_LAYERS))
        scales = FINE_TUNING_SCALES if is_trained and is_fine_tuning else FULL_TRAINING_SCALES
        scale = scales.trunk if name.startswith("trunk.") else scales.other
        weight_decay = WEIGHT_DECAY if parameter.ndim > 1 else 0
        parameter_groups[scale, weight_decay].append(parameter)
    groups = [
        {"params": parameters, "lr": scale * learning_rate, "weight_decay": weight_decay}
        for (scale, weight_decay), parameters in parameter_groups.items()
    ]
    return torch.optim.AdamW(groups, fused=True)


def train_detector(
    backbone: Backbone,
    sources: Sources,
    schedule: TrainingSchedule,
    run_context: RunContext,
    options: DetectorOptions,
    initial: Backbone | None = None,
) -> dict[str, int]:
    """Train `backbone` in place, and return the hyperparameters for the training record.

    `initial` is a copy of the trained detector that `backbone` starts from, if there is one.
    """
    context = run_context.distributed
    device = context.device
    defaults = GPU_DEFAULTS if device.type == "cuda" else CPU_DEFAULTS
    batch_size = options.batch_size or defaults.batch_size
    local_batch_size = context.get_local_batch_size(batch_size)
    torch.backends.cudnn.benchmark = True
    mosaic_config = MULTI_SCALE_MOSAICS if backbone.architecture.multi_scale else MosaicConfig()
    sampler = MosaicSampler(sources, device, mosaic_config, options.compile_model)
    objective = DetectorObjective(backbone, len(sampler.image_classes), context)
    objective.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = _build_optimizer(objective, initial, defaults.learning_rate)
    if options.compile_model:
        objective.compile()
    teacher = _select_teacher(initial, sources)
    if teacher is not None:
        teacher.to(device).eval()

    def compute_losses(step: int) -> dict[str, Tensor]:
        batch = sampler.sample(step, local_batch_size, defaults.crop_size)
        with context.autocast():
            teacher_logits = None if teacher is None else _compute_teacher_logits(teacher, batch)
        losses: dict[str, Tensor] = objective(batch, teacher_logits)
        return losses

    hyperparameters = {
        "seed": run_context.seed,
        "pictures": sum(map(len, sources)),
        "batch": batch_size,
        "side": defaults.crop_size,
    }
    loop = TrainingLoop(
        objective, optimizer, compute_losses, schedule, run_context, "detector", hyperparameters
    )
    step_count = loop.run()
    backbone.requires_grad_()
    backbone.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return hyperparameters | {"steps": step_count}
