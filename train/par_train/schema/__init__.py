"""Annotation types, class names, architectures and presets. Nothing here imports torch."""

from par_train.schema.annotations import (
    MAX_FPS,
    AnnotatedFrame,
    AnnotatedImage,
    Clip,
    PoseAnnotation,
    create_unknown_labels,
    encode_one_hot,
    extract_pose_annotations,
)
from par_train.schema.architecture import ABLATIONS, Architecture, BackboneKind, NetworkKind
from par_train.schema.class_mapping import (
    collect_canonical_names,
    disable_labels,
    disable_visual_labels,
    find_class_indices,
    normalize_class_name,
    remap_clip_classes,
)
from par_train.schema.keypoints import KEYPOINT_COUNT, LIMB_KEYPOINTS, MIRRORED_KEYPOINTS
from par_train.schema.labels import (
    ACTIONS,
    ACTIVITIES,
    COLLECTIVE_CLASSES,
    DEFAULT_CLASSES,
    DEFAULT_LABEL_THRESHOLD,
    GLOBAL_ACTIVITIES,
    POSTURE_CLASSES,
    VISUAL_ACTIONS,
    VISUAL_ACTIVITIES,
    VISUAL_POSTURES,
)
from par_train.schema.presets import EDGE, MESH_GAR, PAR, PRESETS, ActivitySchedule

__all__ = [
    "ABLATIONS",
    "ACTIONS",
    "ACTIVITIES",
    "COLLECTIVE_CLASSES",
    "DEFAULT_CLASSES",
    "DEFAULT_LABEL_THRESHOLD",
    "EDGE",
    "GLOBAL_ACTIVITIES",
    "KEYPOINT_COUNT",
    "LIMB_KEYPOINTS",
    "MAX_FPS",
    "MESH_GAR",
    "MIRRORED_KEYPOINTS",
    "PAR",
    "POSTURE_CLASSES",
    "PRESETS",
    "VISUAL_ACTIONS",
    "VISUAL_ACTIVITIES",
    "VISUAL_POSTURES",
    "ActivitySchedule",
    "AnnotatedFrame",
    "AnnotatedImage",
    "Architecture",
    "BackboneKind",
    "Clip",
    "NetworkKind",
    "PoseAnnotation",
    "collect_canonical_names",
    "create_unknown_labels",
    "disable_labels",
    "disable_visual_labels",
    "encode_one_hot",
    "extract_pose_annotations",
    "find_class_indices",
    "normalize_class_name",
    "remap_clip_classes",
]
