"""Layers that several networks share."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

# Subtracted from a logit to mask it. It is finite in fp16, so that an empty row gives no NaN.
MASK_LOGIT = 1e4


def build_mlp(*dims: int, dropout: float = 0.0) -> nn.Sequential:
    """Return linear layers between successive `dims`, with ReLU and dropout between the layers."""
    layers: list[nn.Module] = []
    for input_dim, output_dim in itertools.pairwise(dims):
        if layers:
            layers += [nn.ReLU(), nn.Dropout(dropout)]
        layers.append(nn.Linear(input_dim, output_dim))
    return nn.Sequential(*layers)


def compute_mask_logits(mask: Tensor) -> Tensor:
    """Return an additive mask: 0 where `mask` is 1, and `-MASK_LOGIT` where it is 0."""
    return (mask - 1) * MASK_LOGIT


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """Softmax over the last axis among entries where `mask` is 1; all zero if there are none."""
    return (logits + compute_mask_logits(mask)).softmax(-1) * mask


class Affinity(nn.Module):
    """PAR Eq. 1: the scaled dot product of two unshared linear maps of the nodes."""

    def __init__(self, node_dim: int, head_dim: int, head_count: int = 1) -> None:
        super().__init__()
        self.first = nn.Linear(node_dim, head_count * head_dim)
        self.second = nn.Linear(node_dim, head_count * head_dim)
        self.head_count = head_count
        self.scale = head_dim**-0.5

    def _split_heads(self, features: Tensor) -> Tensor:
        """[B, N, heads * head_dim] to [B * heads, N, head_dim]."""
        by_head = torch.unflatten(features, -1, (self.head_count, -1))
        return by_head.transpose(1, 2).flatten(0, 1)

    def forward(self, nodes: Tensor, bias: Tensor | None = None) -> Tensor:
        """Return logits [B * heads, N, N] for `nodes` [B, N, D], plus `bias` if it is not None."""
        # Scaling the weights costs nothing in an exported graph, where it is folded.
        query_weight = self.first.weight * self.scale
        query_bias = self.first.bias * self.scale
        queries = functional.linear(nodes, query_weight, query_bias)
        keys = self.second(nodes)
        if self.head_count > 1:
            queries = self._split_heads(queries)
            keys = self._split_heads(keys)
        if bias is not None and nodes.ndim == 2:
            return torch.addmm(bias, queries, keys.T)  # one ONNX operator
        logits: Tensor = queries @ keys.mT
        return logits if bias is None else logits + bias
