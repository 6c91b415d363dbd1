"""The networks and their layers."""

from par_train.models.body.anny import ANNY_PATH, ANNY_TERMS, load_anny
from par_train.models.body.centre_maps import CentreMapNetwork
from par_train.models.body.classifier import (
    MeshClassifierHead,
    compute_mean_body,
    count_body_features,
)
from par_train.models.body.keypoints import POSE_CROP_SIZE, KeypointHeatmaps, KeypointNetwork
from par_train.models.body.pose_prior import build_joint_angle_ranges
from par_train.models.body.regressor import BodyRegressor, Lifter, compute_keypoint_features
from par_train.models.body.rotations import UPRIGHT_AXIS_SIGNS, convert_axis_angle_to_matrix
from par_train.models.body.skinning import (
    BODY_PARAMETER_COUNT,
    BONE_COUNT,
    BONE_PARENTS,
    CAMERA_PARAMETER_COUNT,
    JOINT_COUNT,
    POSED_BONE_COUNT,
    ROTATION_PARAMETERS,
    SHAPE_PARAMETER_COUNT,
    BodyModel,
    project_points,
)
from par_train.models.detector.backbone import (
    Backbone,
    DetectorMaps,
    VisualActionHead,
    compute_visual_action_probabilities,
    split_postures,
)
from par_train.models.detector.decoding import detect_people, select_peaks
from par_train.models.detector.heads import LEVEL_STRIDES, MAP_STRIDE, LevelPrediction, decode_boxes
from par_train.models.detector.ops import compute_area, compute_iou_and_giou, split_boxes
from par_train.models.detector.pyramid import InputNormalizer
from par_train.models.layers import MASK_LOGIT
from par_train.models.networks import AnyNetwork, MeshNetwork, Network, build_network
from par_train.models.relation.distilled import DistilledRelationNetwork
from par_train.models.relation.edge import EdgeRelationNetwork, PairLayer
from par_train.models.relation.heads import ClassificationHeads, LinearSceneHead
from par_train.models.relation.paper import PaperRelationNetwork

__all__ = [
    "ANNY_PATH",
    "ANNY_TERMS",
    "BODY_PARAMETER_COUNT",
    "BONE_COUNT",
    "BONE_PARENTS",
    "CAMERA_PARAMETER_COUNT",
    "JOINT_COUNT",
    "LEVEL_STRIDES",
    "MAP_STRIDE",
    "MASK_LOGIT",
    "POSED_BONE_COUNT",
    "POSE_CROP_SIZE",
    "ROTATION_PARAMETERS",
    "SHAPE_PARAMETER_COUNT",
    "UPRIGHT_AXIS_SIGNS",
    "AnyNetwork",
    "Backbone",
    "BodyModel",
    "BodyRegressor",
    "CentreMapNetwork",
    "ClassificationHeads",
    "DetectorMaps",
    "DistilledRelationNetwork",
    "EdgeRelationNetwork",
    "InputNormalizer",
    "KeypointHeatmaps",
    "KeypointNetwork",
    "LevelPrediction",
    "Lifter",
    "LinearSceneHead",
    "MeshClassifierHead",
    "MeshNetwork",
    "Network",
    "PairLayer",
    "PaperRelationNetwork",
    "VisualActionHead",
    "build_joint_angle_ranges",
    "build_network",
    "compute_area",
    "compute_iou_and_giou",
    "compute_keypoint_features",
    "compute_mean_body",
    "compute_visual_action_probabilities",
    "convert_axis_angle_to_matrix",
    "count_body_features",
    "decode_boxes",
    "detect_people",
    "load_anny",
    "project_points",
    "select_peaks",
    "split_boxes",
    "split_postures",
]
