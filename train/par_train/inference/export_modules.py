"""The backbone, relation and heads graphs: one frame at a time, with decoding, and fp32 outputs."""

import itertools
from functools import cached_property

import torch
from torch import Tensor, nn

from par_runtime.bundle import HEADS
from par_runtime.core import Arrays
from par_train.models import (
    Backbone,
    EdgeRelationNetwork,
    InputNormalizer,
    Network,
    PaperRelationNetwork,
    compute_visual_action_probabilities,
    detect_people,
)


class ExportModule(nn.Module):
    """`forward` takes `inputs` and returns `outputs`, in their order."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    @cached_property
    def device(self) -> torch.device:
        return next(itertools.chain(self.parameters(), self.buffers())).device

    @torch.inference_mode()
    def run(self, inputs: Arrays) -> Arrays:
        tensors = [torch.from_numpy(inputs[name]).to(self.device) for name in self.inputs]
        arrays = [output.cpu().numpy() for output in self(*tensors)]
        return dict(zip(self.outputs, arrays, strict=True))


def convert_to_rgb_batch(image: Tensor, backbone: InputNormalizer) -> Tensor:
    """Convert a BGR `image` [H, W, 3] to RGB [1, 3, H, W] in the dtype of `backbone`."""
    return image.to(backbone.mean.dtype).permute(2, 0, 1).flip(0)[None]


class AppearanceExportModule(ExportModule):
    """The backbone of a model that has no detector."""

    inputs = ("image", "given")
    outputs = ("appearance",)

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, image: Tensor, external_boxes: Tensor) -> tuple[Tensor, ...]:
        features = self.backbone.compute_features(convert_to_rgb_batch(image, self.backbone))
        return (self.backbone.compute_appearance(features, external_boxes).float(),)


class BackboneExportModule(ExportModule):
    inputs = ("image", "given", "use_given")

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone
        self.outputs = ("boxes", "scores", "appearance")
        if backbone.visual_action_head is not None:
            self.outputs += ("cues",)

    def forward(
        self, image: Tensor, external_boxes: Tensor, use_external_boxes: Tensor
    ) -> tuple[Tensor, ...]:
        """Detect the N highest-scoring people in `image` [H, W, 3], which is BGR uint8.

        `external_boxes` [N, 4] sets N, and replaces the detections if `use_external_boxes` [1] is
        1. Boxes are fractions of the image. Scores descend, except that duplicates' are negated.
        """
        maps = self.backbone(convert_to_rgb_batch(image, self.backbone))
        detected_boxes, scores = detect_people(maps, external_boxes)
        boxes = torch.where(use_external_boxes > 0, external_boxes, detected_boxes)
        appearance = self.backbone.compute_appearance(maps.features, boxes)
        outputs = boxes, scores, appearance.float()
        if self.backbone.visual_action_head is None:
            return outputs
        logits = self.backbone.visual_action_head(maps, boxes, appearance)
        return *outputs, compute_visual_action_probabilities(logits)


class RelationExportModule(ExportModule):
    outputs = ("nodes", "relation")

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.relation_network = relation_network = network.relation_network
        self.inputs = relation_network.inputs
        is_edge = isinstance(relation_network, EdgeRelationNetwork)
        if is_edge and not relation_network.uses_appearance:
            self.inputs = tuple(name for name in self.inputs if name != "appearance")

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        is_paper = isinstance(self.relation_network, PaperRelationNetwork)
        if is_paper:  # It requires a batch axis.
            batch = [value[None] for value in inputs]
            nodes, logits = (output[0] for output in self.relation_network(*batch))
        else:
            nodes, logits = self.relation_network(*inputs)
        nodes = nodes.float()
        relation = logits.float().sigmoid()
        if "mask" not in self.inputs:
            return nodes, relation
        mask = inputs[self.inputs.index("mask")]
        if is_paper:  # Its logits for padding are not masked.
            relation = relation * (mask[:, None] * mask)
        return nodes * mask[:, None], relation


class HeadsExportModule(ExportModule):
    inputs = ("nodes", "membership")
    outputs = HEADS

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.heads = network.heads
        self._use_linear_scene_head = network.heads.uses_linear_scene_head

    def forward(self, nodes: Tensor, membership: Tensor) -> tuple[Tensor, ...]:
        dtype = next(self.parameters()).dtype
        logits = self.heads(nodes.to(dtype), membership.to(dtype), self._use_linear_scene_head)
        *multi_label_logits, collective_logits = (logits[head].float() for head in HEADS)
        return *(values.sigmoid() for values in multi_label_logits), collective_logits.softmax(-1)
