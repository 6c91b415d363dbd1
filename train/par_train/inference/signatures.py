"""A network's export modules by graph name, and their input and output signatures."""

from par_runtime.bundle import FRAME_HEADS, PEOPLE_AXIS, GraphSignature, Signature
from par_runtime.recognition import count_pair_features, count_person_features
from par_runtime.tracking import BOX_FEATURE_COUNT, MOTION_FEATURE_COUNT
from par_train.inference.body_export_modules import (
    CentreMapExportModule,
    MeshClassifierExportModule,
    MeshExportModule,
    PoseExportModule,
)
from par_train.inference.export_modules import (
    AppearanceExportModule,
    BackboneExportModule,
    ExportModule,
    HeadsExportModule,
    RelationExportModule,
)
from par_train.models import (
    BODY_PARAMETER_COUNT,
    JOINT_COUNT,
    AnyNetwork,
    CentreMapNetwork,
    MeshNetwork,
    Network,
    count_body_features,
)
from par_train.schema import KEYPOINT_COUNT

UINT8_TENSORS = ("image", "crops")


def _build_backbone_module(network: AnyNetwork) -> ExportModule:
    if isinstance(network.backbone, CentreMapNetwork):
        assert network.body is not None
        return CentreMapExportModule(network.backbone, network.body)
    if network.architecture.backbone_kind == "detector":
        return BackboneExportModule(network.backbone)
    return AppearanceExportModule(network.backbone)


def build_export_module(network: AnyNetwork, graph_name: str) -> ExportModule:
    """Return a graph's module in evaluation mode. Raises `KeyError` if `network` has none."""
    match graph_name, network:
        case "backbone", _:
            module = _build_backbone_module(network)
        case "pose", _ if network.body_regressor is not None:
            module = PoseExportModule(network.body_regressor)
        case "mesh", _ if network.body is not None:
            has_mean_body = network.settings.pipeline == "mesh"
            module = MeshExportModule(network.body, has_mean_body)
        case "graph", Network():
            module = RelationExportModule(network)
        case "dann", Network():
            module = HeadsExportModule(network)
        case "dann", MeshNetwork(classifier=classifier) if classifier is not None:
            module = MeshClassifierExportModule(classifier)
        case _:
            raise KeyError(graph_name)
    return module.eval()


def build_graph_signature(network: AnyNetwork, module: ExportModule) -> GraphSignature:
    """Return the dtype and axes of a graph's inputs and outputs, as `bundle.json` lists them."""
    settings = network.settings
    lag_count = len(settings.motion.lags)
    pair_axes = PEOPLE_AXIS, PEOPLE_AXIS
    person_feature_count = count_person_features(
        lag_count, network.architecture.has_layout_features
    )
    axes: dict[str, tuple[int | str, ...]] = {
        "image": ("height", "width", 3),
        **dict.fromkeys(("given", "boxes"), (PEOPLE_AXIS, 4)),
        **dict.fromkeys(("scores", "mask"), (PEOPLE_AXIS,)),
        **dict.fromkeys(("use_given", "period", "extent"), (1,)),
        **dict.fromkeys(("relation", "membership", "pair_prior", "pair_mask"), pair_axes),
        "appearance": (PEOPLE_AXIS, settings.detection.embedding_size),
        "cues": (PEOPLE_AXIS, network.architecture.visual_action_count),
        "place": (PEOPLE_AXIS, BOX_FEATURE_COUNT),
        "motion": (PEOPLE_AXIS, lag_count, MOTION_FEATURE_COUNT),
        "person_features": (PEOPLE_AXIS, person_feature_count),
        "pair_features": (*pair_axes, count_pair_features(lag_count)),
        "nodes": (PEOPLE_AXIS, network.architecture.node_dim),
        **{
            head: (1 if head in FRAME_HEADS else PEOPLE_AXIS, len(labels.names))
            for head, labels in settings.labels.heads.items()
        },
    }
    if network.body is not None:
        axes |= {
            "crops": (PEOPLE_AXIS, *(settings.body.crop_size or ())[::-1], 3),
            "shapes": (PEOPLE_AXIS, 2),
            "parameters": (PEOPLE_AXIS, BODY_PARAMETER_COUNT),
            "vertices": (PEOPLE_AXIS, network.body.vertex_count, 3),
            "joints": (PEOPLE_AXIS, JOINT_COUNT, 3),
            "keypoints": (PEOPLE_AXIS, KEYPOINT_COUNT, 3),
            "features": (1, count_body_features(network.body)),
        }

    def describe_tensors(names: tuple[str, ...]) -> Signature:
        return {
            name: ("uint8" if name in UINT8_TENSORS else "float32", axes[name]) for name in names
        }

    return GraphSignature(
        inputs=describe_tensors(module.inputs), outputs=describe_tensors(module.outputs)
    )
