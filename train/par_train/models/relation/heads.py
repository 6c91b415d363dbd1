"""AiO pooling, the top-down heads (PAR Eq. 7-10) and the D-ANN (3DMesh-GAR Eq. 2, 3.3)."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from par_train.models.layers import Affinity, build_mlp, compute_mask_logits
from par_train.schema import Architecture

DANN_HIDDEN_DIMS = (480, 120, 84)


class AllInOne(nn.Module):
    """PAR Eq. 9, for many disjoint sets at once."""

    def __init__(self, node_dim: int) -> None:
        super().__init__()
        self.affinity = Affinity(node_dim, node_dim // 4)

    def forward(self, nodes: Tensor, sets: Tensor) -> Tensor:
        """Pool `nodes` [B, N, D] by the masks `sets` [B, K, N]. An empty set gives zeros."""
        mask_logits = compute_mask_logits(sets)
        attention = (self.affinity(nodes) + sets.mT @ mask_logits).softmax(-1)
        incoming_attention = sets.sum(-2, keepdim=True) @ attention
        weights: Tensor = (incoming_attention + mask_logits).softmax(-1) * sets
        return weights @ nodes

    def pool_single_set(self, nodes: Tensor, mask: Tensor) -> Tensor:
        """`forward` for one set, `mask` [B, 1, N], outside of which `nodes` are zero."""
        mask_logits = compute_mask_logits(mask)
        incoming_attention = mask @ self.affinity(nodes, mask_logits).softmax(-1)
        weights: Tensor = (incoming_attention + mask_logits).softmax(-1)
        return weights @ nodes


class MaxPool(nn.Module):
    """The replacement for `AllInOne` in the paper's ablation."""

    def forward(self, nodes: Tensor, sets: Tensor) -> Tensor:
        masked_nodes = nodes[..., None, :, :] + compute_mask_logits(sets[..., None])
        return masked_nodes.amax(-2) * sets.amax(-1, keepdim=True)

    pool_single_set = forward


class LinearSceneHead(nn.Module):
    """Global labels as a linear function of the mean action probabilities.

    A data set often has one global label for a whole video, so the global node learns to identify
    the training videos. Cross-validation fits this head, and enables it if it scores higher.
    """

    weight: Tensor
    bias: Tensor
    is_enabled: Tensor

    def __init__(self, action_count: int, class_count: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(action_count, class_count))
        self.register_buffer("bias", torch.zeros(class_count))
        self.register_buffer("is_enabled", torch.zeros(1))

    def forward(self, mean_probabilities: Tensor) -> Tensor:
        return mean_probabilities @ self.weight + self.bias


class ClassificationHeads(nn.Module):
    def __init__(self, architecture: Architecture, class_counts: Mapping[str, int]) -> None:
        super().__init__()
        self.architecture = architecture
        node_dim = architecture.node_dim
        hidden_dims = architecture.head_hidden_dims or (node_dim, node_dim)

        def build_pool() -> AllInOne | MaxPool:
            return MaxPool() if "no-aio" in architecture.ablations else AllInOne(node_dim)

        def build_head(head: str, *dims: int) -> nn.Sequential:
            return build_mlp(node_dim, *dims, class_counts[head], dropout=architecture.dropout)

        self.group_pool = build_pool()
        self.scene_pool = build_pool()
        self.action_head = build_head("actions", *hidden_dims)
        self.activity_head = build_head("activities", *hidden_dims)
        self.scene_head = build_head("global", hidden_dims[0])
        self.collective_head = build_head("collective", *DANN_HIDDEN_DIMS)
        self.linear_scene_head = (
            LinearSceneHead(class_counts["actions"], class_counts["global"])
            if architecture.has_linear_scene_head
            else None
        )

    def get_output_layer(self, head: str) -> nn.Linear:
        """Return the layer with a row for each class of `head`."""
        heads = {
            "actions": self.action_head,
            "activities": self.activity_head,
            "global": self.scene_head,
            "collective": self.collective_head,
        }
        layer = heads[head][-1]
        assert isinstance(layer, nn.Linear)
        return layer

    @property
    def uses_linear_scene_head(self) -> bool:
        return self.linear_scene_head is not None and bool(self.linear_scene_head.is_enabled)

    def forward(
        self, nodes: Tensor, membership: Tensor, use_linear_scene_head: bool | None = None
    ) -> dict[str, Tensor]:
        """Return logits by head: [B, N, C] for people and for clusters, [B, 1, C] for the frame.

        Row k of `membership` [B, N, N] marks the members of cluster k, and may be empty. A lone
        person is a cluster of one, and padding is in no cluster. The axis B may be left out.
        Export passes `use_linear_scene_head`, since a trace cannot read it from the weights.
        """
        ablations = self.architecture.ablations
        groups = self.group_pool(nodes, membership)  # Eq. 7
        is_cluster = membership.amax(-1)[..., None, :]
        scene = self.scene_pool.pool_single_set(groups, is_cluster)  # Eq. 8
        is_present = membership.sum(-2, keepdim=True)
        mean_weights = is_present / is_present.sum(-1, keepdim=True).clamp(min=1)

        logits = {}  # Eq. 10
        person_inputs = nodes if "no-global-to-person" in ablations else nodes + scene
        logits["actions"] = self.action_head(person_inputs)
        group_inputs = groups if "no-global-to-group" in ablations else groups + scene
        logits["activities"] = self.activity_head(group_inputs)

        # The paper has no collective class, so that loss must not train its nodes.
        collective_nodes = nodes.detach() if self.architecture.kind == "par" else nodes
        logits["collective"] = self.collective_head(mean_weights @ collective_nodes)

        if use_linear_scene_head is None:
            use_linear_scene_head = self.uses_linear_scene_head
        if self.linear_scene_head is None:
            logits["global"] = self.scene_head(scene)
        elif use_linear_scene_head:
            logits["global"] = self.linear_scene_head(mean_weights @ logits["actions"].sigmoid())
        else:
            # A loss on the labels of few videos would train the nodes to identify those videos.
            logits["global"] = self.scene_head(scene.detach())
        return logits
