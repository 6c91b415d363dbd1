"""The distilled relation network of format 6 checkpoints, which still run, export and fine-tune.

It computes its features from one table of differences between people, which stay in fp32 until they
are bounded. The feature axis precedes the people, since CPUs broadcast a short last axis slowly.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from par_runtime.tracking import BOX_FEATURE_COUNT, MOTION_FEATURE_COUNT
from par_train.models.layers import build_mlp, compute_mask_logits
from par_train.schema import Architecture

HEAD_COUNT = 2
PAIR_BOX_FEATURE_COUNT = 4  # differences of x, y, width and height
PAIR_MOTION_FEATURES = (0, 1, 3, 4)  # of a lag: velocity, height change, and the fraction covered
MAX_FEATURE_MAGNITUDE = 100  # above any real speed or aspect ratio, and well within fp16
MIN_BOX_HEIGHT = 1e-3
# Constant scales of the stored weights, which export folds into them
GATE_GAIN = 4
PARTNER_DIVISOR = 10
PAIR_QUERY_DIVISOR = 4


def softsign(values: Tensor) -> Tensor:
    """Exports as one ONNX operator, where `functional.softsign` would give three."""
    if torch.onnx.is_in_onnx_export():
        return torch.onnx.ops.symbolic(
            "Softsign", [values], dtype=values.dtype, shape=values.shape, version=18
        )
    return functional.softsign(values)


def _reshape_to_rows(features: Tensor) -> Tensor:
    """[K, N] to [K, 1, N]. Reshaping copies nothing, where transposing would."""
    return features.reshape(*features.shape[:-1], 1, -1)


def _reshape_to_columns(rows: Tensor) -> Tensor:
    """[K, 1, N] to [K, N, 1]."""
    return rows.reshape(*rows.shape[:-2], -1, 1)


class DistilledRelationNetwork(nn.Module):
    inputs = ("place", "motion", "period", "appearance", "mask")
    pair_motion_indices: Tensor

    def __init__(
        self, architecture: Architecture, lags: Sequence[float], appearance_dim: int
    ) -> None:
        super().__init__()
        node_dim = architecture.node_dim
        pair_dim = architecture.pair_dim
        indices = [
            MOTION_FEATURE_COUNT * lag_index + feature_index
            for feature_index in PAIR_MOTION_FEATURES
            for lag_index in range(0, len(lags), 2)
        ]
        self.register_buffer("pair_motion_indices", torch.tensor(indices), persistent=False)
        person_feature_count = BOX_FEATURE_COUNT + MOTION_FEATURE_COUNT * len(lags)
        pair_feature_count = PAIR_BOX_FEATURE_COUNT + len(indices)

        self.input_projection = nn.Linear(person_feature_count, node_dim)
        self.encode = nn.Linear(2 * node_dim, node_dim)
        # No bias, so that zero appearance (boxes without pixels) always adds nothing.
        self.appearance_projection = nn.Linear(appearance_dim, node_dim, bias=False)
        pair_layers = build_mlp(pair_feature_count, 2 * pair_dim, pair_dim)
        self.pairs = nn.Sequential(*pair_layers, nn.ReLU())
        self.gates = nn.Linear(pair_dim, HEAD_COUNT + 1, bias=False)
        self.update = build_mlp((1 + HEAD_COUNT) * node_dim + pair_dim, node_dim, node_dim)
        self.norm = nn.LayerNorm(node_dim)
        self.partner_projection = nn.Linear(node_dim, node_dim)
        self.pair_query = nn.Linear(node_dim, pair_dim, bias=False)

    def _compute_features(
        self, box_features: Tensor, motion: Tensor, period: Tensor, mask_row: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return bounded features of people [B, F, 1, N] and of pairs [B, G, N, N]."""
        x, y, width, height, truncation = _reshape_to_rows(box_features.mT).split(
            [1, 1, 1, 1, 2], -3
        )
        height = height.clamp(min=MIN_BOX_HEIGHT)
        motion = _reshape_to_rows(motion.flatten(-2).mT)
        batch_axis_count = mask_row.ndim - 3
        period = period.reshape(-1, *[1] * batch_axis_count * 3)

        ratios = torch.cat([y - 0.5, width, mask_row], -3) / height
        person_features = torch.cat([ratios, height, truncation, motion], -3)
        person_features = person_features.clamp(-MAX_FEATURE_MAGNITUDE, MAX_FEATURE_MAGNITUDE)

        scaled_motion = motion.index_select(-3, self.pair_motion_indices) * height
        table = torch.cat([y, width, height, scaled_motion], -3)
        dx = _reshape_to_columns(x) - x
        dx = dx - period * (dx / period).round()  # wraps around a panorama
        differences = torch.cat([dx, _reshape_to_columns(table) - table], -3)
        return person_features, softsign(differences / (_reshape_to_columns(height) + height))

    def _score_pairs(self, nodes: Tensor, pairs: Tensor, gate_logits: Tensor) -> Tensor:
        """Return symmetric logits [B, N, N], for `pairs` [B, N, N, pair_dim]."""
        partner_weight = self.partner_projection.weight / PARTNER_DIVISOR
        partner_bias = self.partner_projection.bias / PARTNER_DIVISOR
        partners = functional.linear(nodes, partner_weight, partner_bias)
        queries = functional.linear(nodes, self.pair_query.weight / PAIR_QUERY_DIVISOR)
        query_logits = queries[..., None, :] @ pairs.mT
        logits = gate_logits.squeeze(-3) + partners @ nodes.mT + query_logits.squeeze(-2)
        return logits + logits.mT

    def forward(
        self, box_features: Tensor, motion: Tensor, period: Tensor, appearance: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Map the features of `MotionHistory` to outputs like those of `EdgeRelationNetwork`.

        mask: [B, N], 0 for padding. The logits of pairs with padding are masked.
        """
        dtype = self.appearance_projection.weight.dtype
        *batch_shape, person_count = mask.shape
        pair_axes = person_count, person_count
        mask_row = mask.reshape(*batch_shape, 1, 1, -1)
        person_features, pair_features = self._compute_features(
            box_features, motion, period, mask_row
        )
        projected = softsign(self.input_projection(person_features.to(dtype).squeeze(-2).mT))
        people = self.encode(torch.cat([projected, projected.abs()], -1)).relu()
        people = people + self.appearance_projection(appearance.to(dtype))
        pairs = self.pairs(pair_features.to(dtype).flatten(-2).mT)

        mask_row = mask_row.to(dtype)
        gates = ((GATE_GAIN * self.gates.weight) @ pairs.mT).unflatten(-1, pair_axes)
        gates = gates + compute_mask_logits(mask_row)
        attention_logits, gate_logits = gates.split([HEAD_COUNT, 1], -3)
        messages = attention_logits.softmax(-1) @ people[..., None, :, :]  # PAR Eq. 1
        messages = messages.transpose(-3, -2).flatten(-2)
        pair_sums = softsign(mask_row @ pairs.reshape(*batch_shape, 1, person_count, -1))
        pair_sums = pair_sums.reshape(*batch_shape, -1, pairs.shape[-1])
        context = torch.cat([people, messages, pair_sums], -1)
        nodes = self.norm(people + self.update(context))  # Eq. 2, 3
        return nodes, self._score_pairs(nodes, pairs.unflatten(-2, pair_axes), gate_logits)
