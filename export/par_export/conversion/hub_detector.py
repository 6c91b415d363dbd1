"""A Hugging Face object-detection model, as a graph that detects people."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
from torch import Tensor
from transformers import AutoImageProcessor, AutoModelForObjectDetection, logging

from par_export.conversion.torch_to_onnx import export_module
from par_runtime.bundle import (
    ExternalDetector,
    GraphSignature,
    ReferenceCase,
    Settings,
    letterbox_reference_image,
)
from par_runtime.core import Array, InputError, Size
from par_train.inference import ExportModule
from par_train.schema import find_class_indices

DEFAULT_PERSON_LABELS = ("person", "people", "pedestrian", "human")
DEFAULT_INPUT_SIZE = (864, 576)  # between 4:3 and 16:9, for models that accept any size
DEFAULT_SOFTMAX_THRESHOLD = 0.9
DEFAULT_SIGMOID_THRESHOLD = 0.5
# The factor by which a tile's aspect ratio may change, by what the model's processor does
MAX_STRETCH_IF_ASPECT_PRESERVED = 1.25
MAX_STRETCH_IF_STRETCHED = 2.0
PADDING_TOLERANCE = 0.02  # normalized pixel values that differ by more indicate padding
MAX_ONNX_BYTES = 2e9
MAX_LABELS_IN_MESSAGE = 20


class _Preprocessing(NamedTuple):
    """A processor's effect: `pixel_values` are `rgb * gain + offset`, with both [3, 1, 1]."""

    gain: Tensor
    offset: Tensor
    size: Size
    max_stretch: float


def _get_first_line(error: BaseException) -> str:
    return str(error).strip().splitlines()[0]


def _load_pretrained(name: str) -> tuple[Any, Any]:
    """Return the model and its image processor."""
    logging.set_verbosity_error()
    options: dict[str, Any] = {"trust_remote_code": False}
    try:
        processor = AutoImageProcessor.from_pretrained(name, **options)
        model, loading_info = AutoModelForObjectDetection.from_pretrained(
            name, attn_implementation="eager", dtype="float32", output_loading_info=True, **options
        )
    except (OSError, ValueError, ImportError) as error:
        reason = _get_first_line(error)
        raise InputError(f"{name}: cannot load it as an object detector: {reason}") from error
    if missing_keys := sorted(loading_info["missing_keys"]):
        raise InputError(
            f"{name}: it has no weights for {missing_keys[0]}, so it is not a detector"
        )
    return model, processor


def _process_uniform_image(processor: Any, size: Size, grey_level: int) -> Tensor:
    width, height = size
    image = np.full((height, width, 3), grey_level, np.uint8)
    pixel_values: Tensor = processor(images=image, return_tensors="pt")["pixel_values"][0]
    return pixel_values


def _measure_preprocessing(processor: Any) -> _Preprocessing:
    """Derive the settings from the processor's outputs, since their names vary between models."""
    black = _process_uniform_image(processor, DEFAULT_INPUT_SIZE, 0)
    white = _process_uniform_image(processor, DEFAULT_INPUT_SIZE, 255)
    portrait = _process_uniform_image(processor, DEFAULT_INPUT_SIZE[::-1], 0)
    has_fixed_size = portrait.shape == white.shape
    is_padded = not torch.allclose(white[:, 0, 0], white[:, -1, -1], atol=PADDING_TOLERANCE)
    is_stretched = has_fixed_size and not is_padded
    _, height, width = white.shape
    return _Preprocessing(
        gain=(white - black)[:, :1, :1] / 255,
        offset=black[:, :1, :1].clone(),
        size=(width, height) if has_fixed_size else DEFAULT_INPUT_SIZE,
        max_stretch=MAX_STRETCH_IF_STRETCHED if is_stretched else MAX_STRETCH_IF_ASPECT_PRESERVED,
    )


def _find_person_classes(
    model_name: str, labels_by_index: dict[int, str], person_labels: Sequence[str]
) -> list[int]:
    """Return the indices of all `person_labels`, or if that is empty, of any default label."""
    labels = list(labels_by_index.values())
    is_person = find_class_indices(labels, person_labels or DEFAULT_PERSON_LABELS) >= 0
    has_unknown_label = (find_class_indices(person_labels, labels) < 0).any()
    if has_unknown_label or not is_person.any():
        suffix = " and more" if len(labels) > MAX_LABELS_IN_MESSAGE else ""
        raise InputError(
            f"{model_name}: --detector-label must name its person classes; "
            f"it has {', '.join(labels[:MAX_LABELS_IN_MESSAGE])}{suffix}"
        )
    return [int(index) for index in itertools.compress(labels_by_index, is_person)]


class HubDetector(ExportModule):
    """Any model that returns `logits` and `pred_boxes` for a fixed number of queries.

    Args:
        name: A model name on the hub, or a directory with a model and its image processor.
        size: The input size. None takes the processor's, or `DEFAULT_INPUT_SIZE`.
        threshold: The bundle's detection threshold. None selects it by the type of the scores.
        person_labels: The classes that count as people. If empty, `DEFAULT_PERSON_LABELS`.
    """

    inputs = ("image",)
    outputs = ("boxes", "scores")

    def __init__(
        self,
        name: str,
        size: Size | None = None,
        threshold: float | None = None,
        person_labels: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.model, processor = _load_pretrained(name)
        labels_by_index = self.model.config.id2label
        self.person_classes = _find_person_classes(name, labels_by_index, person_labels)
        preprocessing = _measure_preprocessing(processor)
        self.offset = torch.nn.Buffer(preprocessing.offset)
        self.gain = torch.nn.Buffer(preprocessing.gain)
        self.eval()

        width, height = size or preprocessing.size
        try:
            with torch.no_grad():
                logits = self.model(pixel_values=torch.zeros(1, 3, height, width)).logits
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{name} does not accept {width}x{height}: {error}") from error
        if sum(weight.nbytes for weight in self.model.state_dict().values()) > MAX_ONNX_BYTES:
            raise InputError(f"{name} exceeds the 2 GB limit of an ONNX file")
        _, self.query_count, class_count = logits.shape
        self.uses_softmax = class_count > len(labels_by_index)  # It has a "no object" class.
        default = DEFAULT_SOFTMAX_THRESHOLD if self.uses_softmax else DEFAULT_SIGMOID_THRESHOLD
        self.threshold = threshold or default
        stored_name = Path(name).resolve().name if Path(name).exists() else name
        self.settings = ExternalDetector(stored_name, (width, height), preprocessing.max_stretch)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """`image` [H, W, 3] is BGR uint8. The boxes are unsorted, in fractions of the image."""
        rgb = image.float().permute(2, 0, 1).flip(0)
        outputs = self.model(pixel_values=(rgb * self.gain + self.offset)[None])
        logits = outputs.logits[0]
        centres, sizes = outputs.pred_boxes[0].chunk(2, -1)
        if self.uses_softmax:
            scores = logits.softmax(-1)[:, self.person_classes].sum(-1)
        else:
            scores = logits.sigmoid()[:, self.person_classes].amax(-1)
        return torch.cat([centres - sizes / 2, centres + sizes / 2], -1), scores

    @property
    def signature(self) -> GraphSignature:
        width, height = self.settings.size
        return {
            "inputs": {"image": ("uint8", (height, width, 3))},
            "outputs": {
                "boxes": ("float32", (self.query_count, 4)),
                "scores": ("float32", (self.query_count,)),
            },
        }

    def add_to_settings(self, settings: Settings) -> Settings:
        """Return a copy of `settings` in which this model detects the people."""
        required = tuple(name for name in settings.input.required if name != "boxes")
        detection = replace(
            settings.detection,
            external_detector=self.settings,
            threshold=self.threshold,
            static_score_margin=0.0,
        )
        return replace(
            settings, input=replace(settings.input, required=required), detection=detection
        )

    def create_case(self, image: Array) -> ReferenceCase:
        inputs = {"image": letterbox_reference_image(image, self.settings.size)}
        return ReferenceCase(inputs, self.run(inputs))

    def export_onnx(self, example: ReferenceCase) -> bytes:
        # Transformers' shape checks cannot be exported, and have already passed for this size.
        with mock.patch.dict(os.environ, TRANSFORMERS_DISABLE_TORCH_CHECK="1"):
            try:
                return export_module(self, self.signature, example.inputs)
            except torch.onnx.OnnxExporterError as error:
                reason = _get_first_line(error.__cause__ or error)
                message = f"{self.settings.name} cannot be exported to ONNX: {reason}"
                raise InputError(message) from error
