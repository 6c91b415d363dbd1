"""Named model configurations."""

from dataclasses import dataclass, replace

from par_runtime.bundle import (
    BodySettings,
    ClusteringSettings,
    DetectionSettings,
    InputSettings,
    LabelSet,
    LabelSettings,
    MotionSettings,
    Settings,
)
from par_train.schema.architecture import Architecture
from par_train.schema.labels import (
    ACTIONS,
    ACTIVITIES,
    COLLECTIVE_CLASSES,
    DEFAULT_LABEL_THRESHOLD,
    GLOBAL_ACTIVITIES,
    GROUP_POSTURES,
    POSTURES,
)


@dataclass(frozen=True)
class ActivitySchedule:
    """The hyperparameters of the activity stage."""

    batch_size: int
    learning_rate: float
    weight_decay: float
    epochs: int
    folds: int  # the number of cross-validation folds to run
    steps: int | None = None  # overrides `epochs`


@dataclass(frozen=True)
class Preset:
    architecture: Architecture
    settings: Settings  # Training replaces the classes and the thresholds.
    schedule: ActivitySchedule


def _create_label_set(names: tuple[str, ...], exclusive_classes: tuple[str, ...] = ()) -> LabelSet:
    return LabelSet(names, (DEFAULT_LABEL_THRESHOLD,) * len(names), exclusive_classes)


EDGE = Preset(
    Architecture(
        kind="edge",
        backbone_kind="detector",
        trunk="mobilenetv4_conv_small.e2400_r224_in1k",
        pyramid_channels=64,
        node_dim=64,
        pair_dim=32,
        dropout=0.1,
        has_layout_features=True,
        has_linear_scene_head=True,
    ),
    Settings(
        pipeline="relation",
        input=InputSettings(
            # About 170,000 pixels each, except for panoramas, where people are small.
            sizes=(
                (480, 352),
                (544, 320),
                (416, 416),
                (352, 480),
                (320, 544),
                (704, 256),
                (1024, 256),
                (2016, 256),
            ),
        ),
        detection=DetectionSettings(threshold=0.35, embedding_size=128),
        motion=MotionSettings(lags=(1.0, 2.0, 3.0, 5.0, 8.0)),
        clustering=ClusteringSettings(
            min_affinity=0.1, eigenvalue_threshold=0.7, min_peak_affinity=0.35
        ),
        labels=LabelSettings(
            heads={
                "actions": _create_label_set(ACTIONS, POSTURES),
                "activities": _create_label_set(ACTIVITIES, GROUP_POSTURES),
                "global": _create_label_set(GLOBAL_ACTIVITIES),
                "collective": _create_label_set(COLLECTIVE_CLASSES, COLLECTIVE_CLASSES),
            },
            smoothing_seconds=6.0,
            locomotion_classes=("walking",),
        ),
    ),
    ActivitySchedule(batch_size=24, learning_rate=3e-3, weight_decay=0.2, epochs=30, folds=4),
)

PAR = Preset(
    Architecture(
        kind="par",
        backbone_kind="appearance",
        trunk="inception_v3.tv_in1k",
        pyramid_channels=0,
        node_dim=1024,
        pair_dim=0,
        dropout=0.2,
        roi_size=(5, 5),
        attention_heads=16,
        head_hidden_dims=(512, 256),
    ),
    replace(
        EDGE.settings,
        input=InputSettings(
            # The last two fit a 3760x480 panorama at full size, without and with seam overlap.
            sizes=((640, 480), (864, 480), (480, 640), (1920, 480), (3776, 480), (4064, 480)),
            required=("boxes", "image"),
        ),
        detection=replace(EDGE.settings.detection, embedding_size=1024),
        clustering=ClusteringSettings(min_affinity=0.45, eigenvalue_threshold=0.5),
        labels=LabelSettings(EDGE.settings.labels.heads),
    ),
    ActivitySchedule(batch_size=4, learning_rate=2e-5, weight_decay=0, epochs=50, folds=1),
)

MESH_GAR = Preset(
    # With the two coordinate maps, its 32 channels are the paper's 34.
    Architecture(
        kind="mesh-gar",
        backbone_kind="centre-maps",
        trunk="resnet50.a1_in1k",
        pyramid_channels=0,
        node_dim=0,
        pair_dim=0,
        dropout=0,
        map_channels=32,
    ),
    Settings(
        pipeline="mesh",
        input=InputSettings(sizes=((512, 512),), is_centred=True, required=("image",)),
        detection=DetectionSettings(threshold=0.2, embedding_size=145, max_people=64),
        motion=MotionSettings(lags=()),
        clustering=ClusteringSettings(min_affinity=0.0, eigenvalue_threshold=0.0),
        labels=LabelSettings(heads={}),
        body=BodySettings(has_mesh=True),
    ),
    ActivitySchedule(batch_size=1, learning_rate=1e-3, weight_decay=0, epochs=80, folds=0),
)

PRESETS: dict[str, Preset] = {preset.architecture.kind: preset for preset in (EDGE, PAR, MESH_GAR)}
