"""The complete networks, and the factory that builds them."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from par_runtime.bundle import Settings
from par_train.models.body.centre_maps import CentreMapNetwork
from par_train.models.body.classifier import MeshClassifierHead, count_body_features
from par_train.models.body.regressor import BodyRegressor
from par_train.models.body.skinning import BodyModel
from par_train.models.detector.backbone import Backbone
from par_train.models.relation.distilled import DistilledRelationNetwork
from par_train.models.relation.edge import EdgeRelationNetwork
from par_train.models.relation.heads import ClassificationHeads
from par_train.models.relation.paper import PaperRelationNetwork
from par_train.schema import Architecture

RelationNetwork = EdgeRelationNetwork | DistilledRelationNetwork | PaperRelationNetwork


def _build_relation_network(architecture: Architecture, settings: Settings) -> RelationNetwork:
    if architecture.kind == "par":
        return PaperRelationNetwork(architecture)
    network_class = DistilledRelationNetwork if architecture.is_distilled else EdgeRelationNetwork
    return network_class(architecture, settings.motion.lags, settings.detection.embedding_size)


class Network(nn.Module):
    """The `edge` and `par` presets: a backbone, a relation network and classification heads."""

    def __init__(
        self, architecture: Architecture, settings: Settings, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.settings = settings
        self.training_record: dict[str, Any] = {}  # by stage: data, terms and hyperparameters
        self.backbone = Backbone(architecture, settings.detection.embedding_size, pretrained)
        self.relation_network = _build_relation_network(architecture, settings)
        class_counts = {head: len(labels.names) for head, labels in settings.labels.heads.items()}
        self.heads = ClassificationHeads(architecture, class_counts)
        self.body_regressor = BodyRegressor(architecture) if architecture.body_size else None
        self.body = BodyModel(*architecture.body_size) if architecture.body_size else None

    def prepare_batch(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Add the relation network's features to a collated `batch`, and move it to its device."""
        if isinstance(self.relation_network, EdgeRelationNetwork):
            batch = {**batch, **self.relation_network.extract_features(batch)}
        device = next(self.relation_network.parameters()).device
        return {name: value.to(device) for name, value in batch.items()}

    def forward(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return `nodes`, and logits by head and for `relation`. See `prepare_batch`."""
        inputs = dict(batch)
        if "image" in batch:
            rgb = batch["image"].permute(0, 3, 1, 2).flip(1).float()
            features = self.backbone.compute_features(rgb)
            inputs["appearance"] = self.backbone.compute_appearance(features, batch["given"])
        relation_inputs = [inputs[name] for name in self.relation_network.inputs]
        nodes, relation_logits = self.relation_network(*relation_inputs)
        head_logits = self.heads(nodes, batch["membership"])
        return {"nodes": nodes, "relation": relation_logits, **head_logits}


class MeshNetwork(nn.Module):
    """The `mesh-gar` preset: body estimation (Stage I), and a classifier of the mean body.

    Stage I is the paper's `CentreMapNetwork`, or the detector and body regressor of `edge`.
    """

    def __init__(
        self, architecture: Architecture, settings: Settings, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.settings = settings
        self.training_record: dict[str, Any] = {}
        self.backbone: CentreMapNetwork | Backbone
        self.body_regressor: BodyRegressor | None
        if architecture.backbone_kind == "centre-maps":
            self.backbone = CentreMapNetwork(architecture, pretrained)
            self.body_regressor = None
        else:
            self.backbone = Backbone(architecture, settings.detection.embedding_size)
            self.body_regressor = BodyRegressor(architecture)
        self.body = BodyModel(*architecture.body_size)
        labels = settings.labels.heads.get("collective")
        feature_count = count_body_features(self.body)
        self.classifier = MeshClassifierHead(feature_count, len(labels.names)) if labels else None


AnyNetwork = Network | MeshNetwork


def build_network(
    architecture: Architecture, settings: Settings, pretrained: bool = False
) -> AnyNetwork:
    """Build the network of `architecture.kind`. `pretrained` loads the trunk's ImageNet weights."""
    network_class = MeshNetwork if architecture.kind == "mesh-gar" else Network
    return network_class(architecture, settings, pretrained)
