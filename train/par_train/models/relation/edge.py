"""Person nodes (PAR Eq. 1-3) from motion and appearance, and a learned relation matrix.

For a typical crowd, inference time depends on the number of ONNX operators; for a large one, on the
passes over the pair embeddings. Those are one matrix with a row for each pair, so that a layer is
one Gemm. Arithmetic on weights alone is folded at export.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from par_runtime.core import Arrays
from par_runtime.recognition import (
    RelationFeatureExtractor,
    count_pair_features,
    count_person_features,
)
from par_train.models.layers import Affinity, build_mlp, compute_mask_logits
from par_train.schema import Architecture

# Outputs of `EdgeRelationNetwork.gates`
ATTENTION_GATE = 0
PROXIMITY_GATE = 1


class PairLayer(nn.Module):
    """Mixes each pair's features with the nodes of its two people."""

    def __init__(self, input_dim: int, node_dim: int, output_dim: int) -> None:
        super().__init__()
        self.pair_projection = nn.Linear(input_dim, output_dim)
        self.node_projection = nn.Linear(node_dim, 2 * output_dim, bias=False)

    def forward(self, pairs: Tensor, nodes: Tensor) -> Tensor:
        """Map `pairs` [B * N * N, input_dim] and `nodes` [B, N, D] to [B * N * N, output_dim]."""
        output_dim = self.pair_projection.out_features
        person_count = nodes.shape[-2]
        node_weight = self.node_projection.weight
        sources = functional.linear(nodes, node_weight[:output_dim], self.pair_projection.bias)
        targets = functional.linear(nodes, node_weight[output_dim:])
        # ONNX Runtime expands a short last axis faster than it broadcasts one.
        sources = sources[..., None, :].expand(*nodes.shape[:-1], person_count, output_dim)
        if nodes.ndim > 2:
            targets = targets[:, None]
        node_terms = (sources + targets).reshape(-1, output_dim)
        return torch.addmm(node_terms, pairs, self.pair_projection.weight.T).relu()


def _score_pairs(layer: nn.Linear, output_index: int, pairs: Tensor, shape: torch.Size) -> Tensor:
    """Return one output of `layer` for `pairs` [B * N * N, F], in `shape` [B, N, N]."""
    row = slice(output_index, output_index + 1)
    return torch.addmm(layer.bias[row], layer.weight[row], pairs.T).view(shape)


def _aggregate_messages(
    nodes: Tensor, pairs: Tensor, attention: Tensor, proximity: Tensor
) -> Tensor:
    """Concatenate three means: of `nodes` by `attention`, and of `pairs` by each set of weights."""
    pair_shape = attention.shape
    pair_dim = pairs.shape[-1]
    weights = torch.cat([attention, proximity], -1).unflatten(-1, (2, -1))
    pair_messages = weights @ pairs.view(*pair_shape, pair_dim)
    pair_messages = pair_messages.reshape(*pair_shape[:-2], -1, 2 * pair_dim)
    return torch.cat([attention @ nodes, pair_messages], -1)


class EdgeRelationNetwork(nn.Module):
    inputs = ("person_features", "pair_features", "pair_prior", "pair_mask", "appearance")

    def __init__(
        self, architecture: Architecture, lags: Sequence[float], appearance_dim: int
    ) -> None:
        super().__init__()
        node_dim = architecture.node_dim
        pair_dim = architecture.pair_dim
        dropout = architecture.dropout
        self._lags = lags
        self._has_layout = architecture.has_layout_features
        self._person_feature_count = count_person_features(len(lags), self._has_layout)
        self._pair_feature_count = count_pair_features(len(lags))

        self.encode = build_mlp(self._person_feature_count, node_dim, node_dim, dropout=dropout)
        # No bias, so that zero appearance (boxes without pixels) always adds nothing.
        self.appearance_projection = nn.Linear(appearance_dim, node_dim, bias=False)
        nn.init.zeros_(self.appearance_projection.weight)
        self.affinity = Affinity(node_dim, node_dim // 4)
        self.input_pair_layer = PairLayer(self._pair_feature_count, node_dim, pair_dim)
        self.gates = nn.Linear(pair_dim, 2)
        self.update = build_mlp(node_dim + 2 * pair_dim, node_dim, node_dim, dropout=dropout)
        self.norm = nn.LayerNorm(node_dim)
        self.output_pair_layer = PairLayer(pair_dim, node_dim, pair_dim)
        self.correction = nn.Linear(pair_dim, 1)
        nn.init.zeros_(self.correction.weight)

    @property
    def uses_appearance(self) -> bool:
        """False until the network has trained on tracks with images."""
        return bool(self.appearance_projection.weight.any())

    def extract_features(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return the runtime's features for a `batch` on the CPU, with zeros as padding.

        In each frame, the people whom batch["mask"] marks precede the padding.
        """
        extractor = RelationFeatureExtractor(self._lags, self._has_layout)
        boxes, motion, periods = (batch[name].numpy() for name in ("place", "motion", "period"))
        frame_count, padded_count = batch["mask"].shape
        pair_axes = frame_count, padded_count, padded_count
        shapes = {
            "person_features": (frame_count, padded_count, self._person_feature_count),
            "pair_features": (*pair_axes, self._pair_feature_count),
            "pair_prior": pair_axes,
            "pair_mask": pair_axes,
        }
        padded: Arrays = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        for frame, count in enumerate(batch["mask"].count_nonzero(-1).tolist()):
            inputs = {
                "place": boxes[frame, :count],
                "motion": motion[frame, :count],
                "period": periods[frame],
            }
            for name, values in extractor.extract(inputs).items():
                padded[name][frame, :count, : values.shape[1]] = values
        return {name: torch.from_numpy(values) for name, values in padded.items()}

    def forward(
        self,
        person_features: Tensor,
        pair_features: Tensor,
        pair_prior: Tensor,
        pair_mask: Tensor,
        appearance: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return nodes [B, N, D] and symmetric logits [B, N, N] that two people share a group.

        appearance: [B, N, A]. For the rest see `RelationFeatureExtractor.extract`. The axis B may
        be left out. The outputs for padding are finite, but have no meaning.
        """
        dtype = self.appearance_projection.weight.dtype
        pair_shape = pair_mask.shape
        pair_mask = pair_mask.to(dtype)
        people = self.encode(person_features.to(dtype))
        if appearance is not None:
            people = people + self.appearance_projection(appearance.to(dtype))
        pair_rows = pair_features.to(dtype).reshape(-1, self._pair_feature_count)
        pairs = self.input_pair_layer(pair_rows, people)

        attention_bias = _score_pairs(self.gates, ATTENTION_GATE, pairs, pair_shape)
        attention_bias = attention_bias + compute_mask_logits(pair_mask)
        attention = self.affinity(people, attention_bias).softmax(-1) * pair_mask  # Eq. 1
        proximity_logits = _score_pairs(self.gates, PROXIMITY_GATE, pairs, pair_shape)
        proximity_logits = proximity_logits + pair_prior.to(dtype)
        proximity = proximity_logits.sigmoid() * pair_mask
        proximity = proximity / (1 + proximity.sum(-1, keepdim=True))

        messages = _aggregate_messages(people, pairs, attention, proximity)
        nodes = self.norm(people + self.update(messages))  # Eq. 2, 3

        pairs = self.output_pair_layer(pairs, nodes)
        logits = proximity_logits + _score_pairs(self.correction, 0, pairs, pair_shape)
        return nodes, (logits + logits.mT) / 2
