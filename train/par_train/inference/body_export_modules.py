"""The graphs that estimate body meshes, and those of the `mesh-gar` preset."""

import torch
from torch import Tensor
from torch.nn import functional

from par_train.inference.export_modules import ExportModule, convert_to_rgb_batch
from par_train.models import (
    BodyModel,
    BodyRegressor,
    CentreMapNetwork,
    MeshClassifierHead,
    compute_mean_body,
    project_points,
    select_peaks,
)

BOX_MARGIN_METRES = 0.05  # by which a box extends beyond the joints
CELL_SELECTION_SHARPNESS = 30  # the inverse temperature of the softmax over a box's cells
PEAK_WINDOW = 5


class PoseExportModule(ExportModule):
    inputs = ("crops", "shapes")
    outputs = ("parameters",)

    def __init__(self, body_regressor: BodyRegressor) -> None:
        super().__init__()
        self.body_regressor = body_regressor

    def forward(self, crops: Tensor, crop_scales: Tensor) -> tuple[Tensor, ...]:
        dtype = self.body_regressor.keypoint_network.mean.dtype
        rgb = crops.to(dtype).permute(0, 3, 1, 2).flip(1)
        return (self.body_regressor(rgb, crop_scales),)


class MeshExportModule(ExportModule):
    """With `has_mean_body`, it also returns the features that the mesh classifier reads."""

    def __init__(self, body: BodyModel, has_mean_body: bool) -> None:
        super().__init__()
        self.body = body
        self.inputs = ("parameters",)
        self.outputs = ("vertices", "joints", "keypoints")
        if has_mean_body:
            self.inputs += ("mask",)
            self.outputs += ("features",)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        posed = self.body(inputs[0])
        outputs = posed.vertices, posed.joints, posed.keypoints
        if "features" not in self.outputs:
            return outputs
        return *outputs, compute_mean_body(posed, *inputs)


def _compute_cell_weights(centre_map: Tensor, boxes: Tensor) -> Tensor:
    """Return weights [N, cells] that select the strongest centre near the middle of each box."""
    height, width = centre_map.shape[2:]
    squared_offsets = []
    for axis, cell_count in enumerate((width, height)):
        low, high = boxes[:, axis, None], boxes[:, axis + 2, None]
        positions = (torch.arange(cell_count, device=boxes.device) + 0.5) / cell_count
        offsets = (2 * positions - low - high) / (high - low + 1 / cell_count)
        squared_offsets.append(offsets.square())
    x_terms, y_terms = squared_offsets
    squared_distances = (x_terms[:, None] + y_terms[:, :, None]).flatten(1)
    logits = centre_map.flatten().clamp(0, 1) - squared_distances
    return (CELL_SELECTION_SHARPNESS * logits).softmax(1)


class CentreMapExportModule(ExportModule):
    """Has the interface of `BackboneExportModule`, with body parameters as the appearance."""

    inputs = ("image", "given", "use_given")
    outputs = ("boxes", "scores", "appearance")

    def __init__(self, backbone: CentreMapNetwork, body: BodyModel) -> None:
        super().__init__()
        self.backbone = backbone
        self.body = body.create_sparse_copy().to(body.template.dtype)

    def _compute_boxes(self, parameters: Tensor) -> Tensor:
        """Return boxes [N, 4] around the projected joints, in fractions of the image."""
        joints = project_points(self.body(parameters).joints, parameters)
        margins = BOX_MARGIN_METRES * parameters[:, :1]
        return torch.cat([joints.amin(1) - margins, joints.amax(1) + margins], 1) / 2 + 0.5

    def forward(
        self, image: Tensor, external_boxes: Tensor, use_external_boxes: Tensor
    ) -> tuple[Tensor, ...]:
        centre_map, parameter_map = self.backbone(convert_to_rgb_batch(image, self.backbone))
        local_maxima = functional.max_pool2d(centre_map, PEAK_WINDOW, 1, PEAK_WINDOW // 2)
        scores, cells = select_peaks(centre_map * (centre_map == local_maxima), external_boxes)
        cell_parameters = parameter_map.flatten(2)[0].T
        dtype = self.backbone.mean.dtype
        cell_weights = _compute_cell_weights(centre_map, external_boxes).to(dtype)
        external_parameters = (cell_weights @ cell_parameters.to(dtype)).float()
        detected_parameters = cell_parameters.index_select(0, cells)
        parameters = torch.where(use_external_boxes > 0, external_parameters, detected_parameters)
        boxes = torch.where(use_external_boxes > 0, external_boxes, self._compute_boxes(parameters))
        return boxes, scores.clamp(0, 1), parameters


class MeshClassifierExportModule(ExportModule):
    inputs = ("features",)
    outputs = ("collective",)
    feature_mean: Tensor

    def __init__(self, classifier: MeshClassifierHead) -> None:
        super().__init__()
        self.layers = classifier.fold_projection()
        self.register_buffer("feature_mean", classifier.feature_mean)

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        centred = (features - self.feature_mean.float()).to(self.feature_mean.dtype)
        return (self.layers(centred).float().softmax(-1),)
