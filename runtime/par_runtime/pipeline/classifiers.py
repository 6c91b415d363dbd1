"""The classify stage: from tracked people to actions, groups and the scene's labels."""

from typing import NamedTuple, Protocol

import cython
import numpy as np
from cython.cimports.par_runtime.core.buffers import InDoubleMatrix, InDoubleVector

from par_runtime.core import Group, Person, Size, Stopwatch, select_rows
from par_runtime.pipeline.body_estimator import Bodies
from par_runtime.pipeline.detections import Detections
from par_runtime.pipeline.model import Model
from par_runtime.pipeline.relation_network import RelationNetwork
from par_runtime.recognition import (
    AffinitySmoother,
    Fusion,
    GroupIdAssigner,
    LabelSmoother,
    RestRule,
    build_membership,
    extract_groups,
)
from par_runtime.tracking import MotionHistory, RowAllocator

_FRAME_KEYS = (0,)  # A frame's head has one row.


class Activities(NamedTuple):
    people: list[Person]
    groups: list[Group]
    global_activities: dict[str, float]
    collective: dict[str, float]


class Classifier(Protocol):
    def set_frame_size(self, size: Size) -> None:
        """Discard the state of earlier frames. It is called before the first frame."""

    def classify(
        self,
        people: Detections,
        bodies: Bodies | None,
        time: float,
        static_seconds: float,
        stopwatch: Stopwatch,
    ) -> Activities:
        """`static_seconds` is the time for which the camera is known to have been static."""


class RelationClassifier:
    """PAR's labels, from the relation network over boxes, motion and appearance."""

    def __init__(self, model: Model, panorama: bool) -> None:
        labels = model.settings.labels
        self._settings = model.settings
        self._panorama = panorama
        self._network = RelationNetwork(model)
        self._group_ids = GroupIdAssigner()
        self._rest_rule = RestRule(labels.heads["actions"], labels.locomotion_classes)
        self._fusion = labels.visual_actions and Fusion(model.settings, labels.visual_actions)

    def set_frame_size(self, size: Size) -> None:
        lags = self._settings.motion.lags
        labels = self._settings.labels
        timeout_seconds = max(lags)
        self._size = size
        self._allocator = RowAllocator(timeout_seconds)
        self._history = MotionHistory(lags, self._panorama)
        self._affinity_smoother = AffinitySmoother(self._settings)
        self._motion_smoothers = {}  # by head, for frames without visual actions
        for head, label_set in labels.heads.items():
            smoothing_seconds = labels.smoothing_seconds if head == "global" else 0
            smoother = LabelSmoother(label_set, timeout_seconds, smoothing_seconds)
            self._motion_smoothers[head] = smoother
        self._fused_smoothers = self._motion_smoothers.copy()
        if self._fusion:
            for head, label_set in self._fusion.labels.items():
                self._fused_smoothers[head] = LabelSmoother(label_set, timeout_seconds)

    def classify(
        self,
        people: Detections,
        bodies: Bodies | None,
        time: float,
        static_seconds: float,
        stopwatch: Stopwatch,
    ) -> Activities:
        ids = people.ids
        if not ids:
            stopwatch.lap("track")
            return Activities([], [], {}, {})
        rows = self._allocator.allocate_rows(ids, time)
        inputs = self._history.update(rows, people.boxes, time, self._size, static_seconds)
        stopwatch.lap("track")

        nodes, affinities = self._network.encode_people(inputs, people.appearance)
        stopwatch.lap("graph")

        cluster_labels = self._affinity_smoother.update(rows, affinities)
        if people.cluster_labels is not None:
            cluster_labels = people.cluster_labels
        groups = extract_groups(cluster_labels)
        member_ids = [[ids[index] for index in group] for group in groups]
        group_ids = self._group_ids.assign(member_ids, time)
        stopwatch.lap("cluster")

        probabilities = self._network.run_heads(nodes, build_membership(cluster_labels))
        first_members = [group[0] for group in groups]
        probabilities["activities"] = select_rows(probabilities["activities"], first_members)
        self._rest_rule.apply(probabilities["actions"], inputs["motion"])
        smoothers = self._motion_smoothers
        force_global_class = True
        if self._fusion and people.visual_actions is not None:
            self._fusion.apply(probabilities, people.visual_actions, inputs, groups)
            smoothers = self._fused_smoothers
            force_global_class = not self._fusion.fuses_postures

        actions = smoothers["actions"].update(ids, probabilities["actions"], time)
        activities = smoothers["activities"].update(group_ids, probabilities["activities"], time)
        (global_activities,) = smoothers["global"].update(
            _FRAME_KEYS, probabilities["global"], time, force_global_class
        )
        (collective,) = smoothers["collective"].update(
            _FRAME_KEYS, probabilities["collective"], time
        )
        result = Activities(
            _create_people(people, actions),
            list(map(Group, group_ids, member_ids, activities, strict=True)),
            global_activities,
            collective,
        )
        stopwatch.lap("dann")
        return result


class MeshClassifier:
    """3DMesh-GAR's collective activity, from the mean body."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def set_frame_size(self, size: Size) -> None:
        settings = self._model.settings.labels
        labels = settings.heads.get("collective")
        self._smoother = labels and LabelSmoother(labels, settings.smoothing_seconds)

    def classify(
        self,
        people: Detections,
        bodies: Bodies | None,
        time: float,
        static_seconds: float,
        stopwatch: Stopwatch,
    ) -> Activities:
        collective: dict[str, float] = {}
        if bodies and self._smoother:
            probabilities = self._model.get_engine("dann").run(bodies.outputs, 1)["collective"]
            (collective,) = self._smoother.update(_FRAME_KEYS, probabilities, time)
        stopwatch.lap("dann")
        return Activities(_create_people(people, [{} for _ in people.boxes]), [], {}, collective)


def create_classifier(model: Model, panorama: bool) -> Classifier:
    if model.settings.pipeline == "mesh":
        return MeshClassifier(model)
    return RelationClassifier(model, panorama)


@cython.cfunc
def _create_people(people: Detections, actions: list[dict[str, float]]) -> list[Person]:
    ids = people.ids or []
    boxes: InDoubleMatrix = np.ascontiguousarray(people.boxes, np.float64)
    scores: InDoubleVector = np.ascontiguousarray(people.scores, np.float64)
    if not boxes.shape[0] == scores.shape[0] == len(ids) == len(actions) or boxes.shape[1] != 4:
        raise ValueError(f"expected a box, a score and actions for each of {len(ids)} ids")
    result = []
    for index in range(boxes.shape[0]):
        box = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
        result.append(Person(ids[index], box, scores[index], actions[index]))
    return result
