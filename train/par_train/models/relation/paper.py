"""Person nodes and the relation matrix exactly as PAR defines them: Eq. 1-6, from appearance."""

import torch
from torch import Tensor, nn

from par_train.models.layers import Affinity, masked_softmax
from par_train.schema import Architecture

NEIGHBOUR_RADIUS = 0.2  # rho of Eq. 6, as a fraction of the frame's width
AFFINITY_WEIGHT = 0.5  # lambda of Eq. 5
FEATURE_MAP_HEIGHT = 60  # Positions are encoded in cells of the paper's feature map.
ENCODING_BASE = 1e4
MIN_BOX_AREA = 1e-6
MIN_DISTANCE = 1e-3
MIN_PROBABILITY = 1e-6


def encode_positions(positions: Tensor, encoding_dim: int) -> Tensor:
    """Return sines and cosines [B, N, encoding_dim] of `positions` [B, N, 2] in frame heights."""
    frequency_count = encoding_dim // 4
    exponents = torch.arange(frequency_count, device=positions.device) / frequency_count
    frequencies = ENCODING_BASE**-exponents
    angles = (positions[..., None] * FEATURE_MAP_HEIGHT * frequencies).flatten(2)
    return torch.cat([angles.sin(), angles.cos()], -1)


def _compute_distances(box_features: Tensor, period: Tensor) -> tuple[Tensor, Tensor]:
    """Return Euclidean distances [B, N, N], and the same relative to the boxes' areas (Eq. 4)."""
    x, y, width, height = box_features[..., :4].unbind(-1)
    dx = x[:, :, None] - x[:, None]
    dy = y[:, :, None] - y[:, None]
    dx = dx - period[..., None] * (dx / period[..., None]).round()  # wraps around a panorama
    squared_distances = dx * dx + dy * dy
    areas = (width * height).clamp(min=MIN_BOX_AREA)
    relative_distances = (squared_distances / (areas[:, :, None] + areas[:, None])).sqrt()
    return squared_distances.sqrt(), relative_distances


class PaperRelationNetwork(nn.Module):
    inputs = ("place", "period", "extent", "appearance", "mask")

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        node_dim = architecture.node_dim
        self.ablations = architecture.ablations
        self.head_count = architecture.attention_heads
        self.encoding_dim = head_dim = node_dim // 4
        self.affinity = Affinity(node_dim + self.encoding_dim, head_dim, self.head_count)
        self.update = nn.Linear(node_dim, self.head_count * node_dim, bias=False)
        self.norm = nn.LayerNorm(node_dim)
        self.dropout = nn.Dropout(architecture.dropout)

    def _compute_relation_logits(self, attention: Tensor, distances: Tensor) -> Tensor:
        """Eq. 5, made symmetric."""
        weight = AFFINITY_WEIGHT
        if "no-affinity" in self.ablations:
            weight = 0
        if "no-distance" in self.ablations:
            weight = 1
        proximity = (1 / distances.clamp(min=MIN_DISTANCE)).sigmoid()
        relation = weight * attention.float().mean(1) + (1 - weight) * proximity
        relation = (relation + relation.transpose(1, 2)) / 2
        relation = relation.clamp(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        return (relation / (1 - relation)).log()

    def forward(
        self, box_features: Tensor, period: Tensor, extent: Tensor, appearance: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return nodes [B, N, node_dim] and the symmetric logits [B, N, N] of the matrix R."""
        people = appearance.to(self.update.weight.dtype)
        distances, relative_distances = _compute_distances(box_features, period)
        is_neighbour = (distances <= NEIGHBOUR_RADIUS * extent[:, None]) * mask[:, None]  # Eq. 6

        encodings = encode_positions(box_features[..., :2], self.encoding_dim).to(people.dtype)
        logits = self.affinity(torch.cat([people, encodings], -1))
        logits = logits.view(-1, self.head_count, *is_neighbour.shape[1:])
        attention = masked_softmax(logits, is_neighbour[:, None].to(logits.dtype))  # Eq. 1
        messages = self.update(people).unflatten(-1, (self.head_count, -1)).transpose(1, 2)
        context = self.norm(attention @ messages).relu().mean(1)  # Eq. 2
        terms = {"no-own-feature": people, "no-context": context}  # by the ablation that drops it
        nodes = sum(term for name, term in terms.items() if name not in self.ablations)  # Eq. 3

        if "euclidean" not in self.ablations:
            distances = relative_distances
        return self.dropout(nodes), self._compute_relation_logits(attention, distances)
