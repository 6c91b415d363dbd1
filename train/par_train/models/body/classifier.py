"""3DMesh-GAR's stages II and III: the mean body, a fixed projection, and the D-ANN."""

import torch
from torch import Tensor, nn

from par_train.models.body.skinning import (
    BONE_COUNT,
    JOINT_COUNT,
    BodyModel,
    PosedBody,
    project_points,
)
from par_train.models.layers import build_mlp
from par_train.models.relation.heads import DANN_HIDDEN_DIMS

PROJECTION_DIM = 2048
MIN_FEATURE_NORM = 1e-3


def count_body_features(body: BodyModel) -> int:
    return 3 * body.vertex_count + 3 * BONE_COUNT + 2 * JOINT_COUNT


def compute_mean_body(posed: PosedBody, parameters: Tensor, mask: Tensor) -> Tensor:
    """Eq. 2: return the mean features [1, F] of the people whose `mask` [N] is 1."""
    parts = posed.vertices, posed.pose, project_points(posed.joints, parameters)
    features = torch.cat([part.flatten(1) for part in parts], 1)
    return (features * mask[:, None]).sum(0, keepdim=True) / mask.sum().clamp(min=1)


class MeshClassifierHead(nn.Module):
    """Stages II and III. The projection's entries are random signs, stored as int8."""

    projection_signs: Tensor
    feature_mean: Tensor
    gain: Tensor

    def __init__(self, feature_count: int, class_count: int) -> None:
        super().__init__()
        signs = torch.randint(2, (PROJECTION_DIM, feature_count), dtype=torch.int8) * 2 - 1
        self.register_buffer("projection_signs", signs)
        self.register_buffer("feature_mean", torch.zeros(feature_count))
        self.register_buffer("gain", torch.ones(1))
        self.classify = build_mlp(PROJECTION_DIM, *DANN_HIDDEN_DIMS, class_count)

    def fit_normalization(self, features: Tensor) -> None:
        """Give the projections of `features` [S, F] a mean of 0 and a variance near 1."""
        self.feature_mean.copy_(features.mean(0))
        rms_norm = (features - self.feature_mean).square().sum(1).mean().sqrt()
        self.gain.copy_(1 / rms_norm.clamp(min=MIN_FEATURE_NORM))

    def project(self, features: Tensor) -> Tensor:
        return ((features - self.feature_mean) * self.gain) @ self.projection_signs.T.float()

    @torch.no_grad()
    def fold_projection(self) -> nn.Sequential:
        """Return an MLP of `features - feature_mean`, with the projection in its first layer."""
        input_layer, *other_layers = self.classify
        assert isinstance(input_layer, nn.Linear)
        folded_layer = nn.Linear(
            len(self.feature_mean), input_layer.out_features, device=self.feature_mean.device
        )
        folded_layer.weight.copy_(
            input_layer.weight.float() @ self.projection_signs.float() * self.gain
        )
        folded_layer.bias.copy_(input_layer.bias)
        return nn.Sequential(folded_layer.to(input_layer.weight.dtype), *other_layers)
