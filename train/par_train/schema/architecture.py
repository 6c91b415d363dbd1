"""The structure of a network, as presets define it and checkpoints store it."""

from dataclasses import dataclass
from typing import Literal

# PAR's Table 3, in its order.
ABLATIONS = (
    "no-own-feature",
    "no-context",
    "euclidean",
    "no-distance",
    "no-affinity",
    "no-aio",
    "no-global-to-person",
    "no-global-to-group",
)

NetworkKind = Literal["edge", "par", "mesh-gar"]

# "detector": a feature pyramid that detects people and embeds their appearance
# "appearance": the trunk's maps at strides 8 and 16, which only embed the caller's boxes
# "centre-maps": `CentreMapNetwork`, which detects people and regresses their bodies
BackboneKind = Literal["detector", "appearance", "centre-maps"]


@dataclass(frozen=True)
class Architecture:
    """A field that an older checkpoint lacks takes its default."""

    kind: NetworkKind  # the name of the preset
    backbone_kind: BackboneKind
    trunk: str  # a timm model with maps at strides 8, 16 and 32
    pyramid_channels: int  # 0 unless `backbone_kind` is "detector"
    node_dim: int  # 0 for "mesh-gar"
    pair_dim: int  # 0 for "par" and "mesh-gar"
    dropout: float
    roi_size: tuple[int, int] = (4, 3)  # rows and columns of RoIAlign
    attention_heads: int = 1  # of `PaperRelationNetwork`
    head_hidden_dims: tuple[int, ...] = ()  # two widths; if empty, both are `node_dim`
    has_layout_features: bool = False  # whether person features describe the neighbours' layout
    is_distilled: bool = False  # whether "edge" uses `DistilledRelationNetwork`
    has_linear_scene_head: bool = False
    visual_action_count: int = 0  # 0 builds no `VisualActionHead`
    multi_scale: bool = False  # detection heads at strides 8, 16 and 32, not at 8 alone
    body_size: tuple[int, ...] = ()  # the arguments of `BodyModel`; empty if there are no meshes
    map_channels: int = 0  # 0 unless `backbone_kind` is "centre-maps"
    ablations: tuple[str, ...] = ()
