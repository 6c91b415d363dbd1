"""Clustering, label decoding, temporal smoothing and events."""

from par_runtime.recognition.clustering import build_membership, cluster_people, extract_groups
from par_runtime.recognition.events import GROUP, PERSON, SCENE, Event, Events
from par_runtime.recognition.fusion import Fusion
from par_runtime.recognition.group_ids import GroupIdAssigner
from par_runtime.recognition.label_decoder import LabelDecoder
from par_runtime.recognition.relation_features import (
    RelationFeatureExtractor,
    count_pair_features,
    count_person_features,
)
from par_runtime.recognition.rest_rule import RestRule
from par_runtime.recognition.smoothing import AffinitySmoother, LabelSmoother

__all__ = [
    "GROUP",
    "PERSON",
    "SCENE",
    "AffinitySmoother",
    "Event",
    "Events",
    "Fusion",
    "GroupIdAssigner",
    "LabelDecoder",
    "LabelSmoother",
    "RelationFeatureExtractor",
    "RestRule",
    "build_membership",
    "cluster_people",
    "count_pair_features",
    "count_person_features",
    "extract_groups",
]
