"""Fusion of each person's visual action probabilities with those from their motion.

No available data set has both, so the relation network is trained on tracks and the backbone's
visual action head on single images. Here their probabilities multiply, as independent evidence.
"""

from dataclasses import replace

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, exp, hypot
from cython.cimports.par_runtime.core.buffers import (
    DoubleMatrix,
    FloatMatrix,
    InFloatMatrix,
    InFloatTensor,
    InIndexVector,
)
from cython.cimports.par_runtime.recognition.posture_layout import (
    CYCLING,
    LYING,
    MOTION_POSTURE_COUNT,
    POSTURE_COUNT,
    RUNNING,
    SITTING,
    STANDING,
    WALKING,
    PostureVector,
)
from cython.cimports.par_runtime.tracking import feature_layout as layout

from par_runtime.bundle import DISABLED_THRESHOLD, LabelSet, Settings
from par_runtime.core import Array, Arrays

MOTION_POSTURES = ("walking", "standing", "sitting")  # the relation network's exclusive classes
VISUAL_ONLY_POSTURES = ("cycling", "running", "lying")
POSTURES = MOTION_POSTURES + VISUAL_ONLY_POSTURES
MOTION_GROUP_POSTURES = ("walking together", "standing closely", "sitting closely")
GROUP_POSTURES = MOTION_GROUP_POSTURES + VISUAL_ONLY_POSTURES
MOVING_FRAME_LABELS = ("walking", "commuting", "moving")
SOCIAL_FRAME_LABELS = ("talking", "queueing")
TEAMWORK = "working together"
TYPING = "typing"

MISSING = cython.declare(cython.Py_ssize_t, -1)  # the column of a class that a head lacks
EPSILON = cython.declare(cython.double, 1e-6)
# Motion excludes no posture completely: a runner may be on a treadmill.
EVIDENCE_FLOOR = cython.declare(cython.double, 0.03)
BOX_SHAPE_EXPONENT = cython.declare(cython.double, 0.6)  # of the evidence for sitting or standing
VISUAL_EXPONENT_DISCOUNT = cython.declare(cython.double, 0.4)  # once motion has its full weight
# In body heights per second; walking is about 0.8 and jogging 1.5.
RUNNING_SPEED_THRESHOLD = cython.declare(cython.double, 1.1)
SPEED_LOG_ODDS_SLOPE = cython.declare(cython.double, 3)
MIN_SPEED_LOG_ODDS = cython.declare(cython.double, -1.2)
MAX_SPEED_LOG_ODDS = cython.declare(cython.double, 2)
# The largest ratio of a global label's probability to the fraction of people who support it
MAX_SUPPORT_RATIO = cython.declare(cython.double, 2)


def _find_columns(labels: LabelSet, names: tuple[str, ...]) -> Array:
    columns = [labels.names.index(name) if name in labels.names else MISSING for name in names]
    return np.array(columns, np.intp)


def _enable_classes(labels: LabelSet, thresholds: dict[str, float]) -> LabelSet:
    """Return a copy of `labels` with these `thresholds`, in which added postures are exclusive."""
    pairs = zip(labels.names, labels.thresholds, strict=True)
    added_postures = [name for name in thresholds if name in POSTURES]
    return replace(
        labels,
        thresholds=tuple([thresholds.get(name, threshold) for name, threshold in pairs]),
        exclusive_classes=(*labels.exclusive_classes, *added_postures),
    )


@cython.final
@cython.cclass
class Fusion:
    """Refines the relation network's postures, and supplies the classes that it has disabled.

    `labels` has the "actions" and "activities" heads, with the visual-only classes enabled.
    `fuses_postures` is whether postures, and so the frame's labels, depend on pixels.
    """

    labels = cython.declare(dict, visibility="readonly")
    fuses_postures = cython.declare(cython.bint, visibility="readonly")
    _fuses_group_postures: cython.bint
    _heads: dict[str, LabelSet]
    _visual_class_count: cython.Py_ssize_t
    _is_posture_enabled: PostureVector
    _visual_only_sources: InIndexVector  # columns of the visual actions
    _visual_only_targets: InIndexVector  # the same classes' columns of "actions"
    _visual_posture_columns: InIndexVector
    _posture_columns: InIndexVector
    _group_posture_columns: InIndexVector
    _typing_column: cython.Py_ssize_t
    _teamwork_column: cython.Py_ssize_t

    def __init__(self, settings: Settings, visual_actions: LabelSet) -> None:
        self._heads = settings.labels.heads
        actions = self._heads["actions"]
        activities = self._heads["activities"]
        pairs = zip(visual_actions.names, visual_actions.thresholds, strict=True)
        enabled = {name: threshold for name, threshold in pairs if threshold < DISABLED_THRESHOLD}
        self.fuses_postures = set(actions.exclusive_classes) == set(MOTION_POSTURES) <= set(enabled)
        has_group_postures = set(activities.exclusive_classes) == set(MOTION_GROUP_POSTURES)
        self._fuses_group_postures = self.fuses_postures and has_group_postures

        action_thresholds = {
            name: threshold
            for name, threshold in enabled.items()
            if name in actions.disabled_classes and (self.fuses_postures or name not in POSTURES)
        }
        activity_thresholds = {}
        if self._fuses_group_postures:
            allowed = set(activities.disabled_classes) & set(settings.labels.visual_activities)
            for activity, action in zip((*POSTURES, TEAMWORK), (*POSTURES, TYPING), strict=True):
                if activity in allowed and action in action_thresholds:
                    activity_thresholds[activity] = action_thresholds[action]
        self.labels = {
            "actions": _enable_classes(actions, action_thresholds),
            "activities": _enable_classes(activities, activity_thresholds),
        }

        self._visual_class_count = len(visual_actions.names)
        self._is_posture_enabled = [
            name in MOTION_POSTURES or name in action_thresholds for name in POSTURES
        ]
        self._visual_only_sources = _find_columns(visual_actions, tuple(action_thresholds))
        self._visual_only_targets = _find_columns(actions, tuple(action_thresholds))
        self._visual_posture_columns = _find_columns(visual_actions, POSTURES)
        self._posture_columns = _find_columns(actions, POSTURES)
        self._group_posture_columns = _find_columns(activities, GROUP_POSTURES)
        self._typing_column = _find_columns(actions, (TYPING,))[0]
        self._teamwork_column = MISSING
        if TEAMWORK in activity_thresholds:
            self._teamwork_column = activities.names.index(TEAMWORK)

    def apply(
        self, probabilities: Arrays, visual_actions: Array, inputs: Arrays, groups: list[list[int]]
    ) -> None:
        """Update each head's float32 `probabilities` in place, for one person or more.

        "actions" and `visual_actions` have a row for each person, "activities" for each of
        `groups`, and the other heads one row. `inputs` are the relation network's.
        """
        visual: InFloatMatrix = np.ascontiguousarray(visual_actions, np.float32)
        count: cython.Py_ssize_t = visual.shape[0]
        if not count or visual.shape[1] != self._visual_class_count:
            raise ValueError(f"visual_actions must have shape [N, {self._visual_class_count}]")
        actions: FloatMatrix = self._get_head(probabilities, "actions", count)
        for person in range(count):
            for index in range(self._visual_only_sources.shape[0]):
                probability = visual[person, self._visual_only_sources[index]]
                actions[person, self._visual_only_targets[index]] = probability
        if not self.fuses_postures:
            return

        motion: InFloatTensor = inputs["motion"]
        box_features: InFloatMatrix = inputs["place"]
        has_features = motion.shape[1] > 0 and motion.shape[2] == layout.MOTION_FEATURE_SIZE
        if motion.shape[0] != count or not has_features:
            raise ValueError(f'inputs["motion"] must have shape [{count}, lags, 7]')
        if box_features.shape[0] != count or box_features.shape[1] != layout.BOX_FEATURE_SIZE:
            raise ValueError(f'inputs["place"] must have shape [{count}, 6]')

        from_motion = cython.declare(PostureVector)
        from_pixels = cython.declare(PostureVector)
        postures: DoubleMatrix = np.empty((count, POSTURE_COUNT))
        motion_walking_fraction: float = 0
        for person in range(count):
            _read_postures(visual, person, self._visual_posture_columns, from_pixels)
            _read_postures(actions, person, self._posture_columns, from_motion)
            _keep_motion_postures(from_motion)
            motion_walking_fraction += from_motion[WALKING] / count
            fused = cython.address(postures[person, 0])
            self._fuse_postures(
                from_pixels,
                from_motion,
                cython.address(motion[person, 0, 0]),
                box_features[person, layout.IS_TRUNCATED_Y],
                fused,
            )
            _write_postures(actions, person, self._posture_columns, fused)

        if self._fuses_group_postures and groups:
            activities = self._get_head(probabilities, "activities", len(groups))
            self._update_groups(activities, groups, postures, actions)
        self._update_frame(probabilities, postures, actions, motion_walking_fraction, bool(groups))

    @cython.cfunc
    def _get_head(
        self, probabilities: Arrays, head: str, row_count: cython.Py_ssize_t
    ) -> FloatMatrix:
        matrix: FloatMatrix = probabilities[head]
        class_count = len(self._heads[head].names)
        if matrix.shape[0] != row_count or matrix.shape[1] != class_count:
            raise ValueError(
                f"probabilities[{head!r}] must have shape [{row_count}, {class_count}]"
            )
        return matrix

    @cython.cfunc
    def _fuse_postures(
        self,
        from_pixels: cython.p_double,
        from_motion: cython.p_double,
        motion_features: cython.p_const_float,
        is_truncated: float,
        fused: cython.p_double,
    ) -> cython.void:
        """Fill one person's `fused` postures. `motion_features` are those of the shortest lag.

        Motion has no weight in a single image, and full weight once a track covers that lag.
        """
        if not _sum_postures(from_pixels):  # The box is outside the frame.
            for posture in range(POSTURE_COUNT):
                fused[posture] = from_motion[posture]
            return
        evidence = cython.declare(PostureVector)
        _compute_motion_evidence(from_motion, motion_features, is_truncated, evidence)
        motion_exponent: float = motion_features[layout.LAG_COVERAGE]
        visual_exponent = 1 - VISUAL_EXPONENT_DISCOUNT * motion_exponent
        for posture in range(POSTURE_COUNT):
            fused[posture] = self._is_posture_enabled[posture]
            fused[posture] *= (from_pixels[posture] + EPSILON) ** visual_exponent
            fused[posture] *= evidence[posture] ** motion_exponent
        total = _sum_postures(fused)
        for posture in range(POSTURE_COUNT):
            fused[posture] /= total

    @cython.cfunc
    def _get_typing_probability(
        self, actions: FloatMatrix, person: cython.Py_ssize_t
    ) -> cython.double:
        return 0 if self._typing_column == MISSING else actions[person, self._typing_column]

    @cython.cfunc
    def _update_groups(
        self,
        activities: FloatMatrix,
        groups: list[list[int]],
        postures: DoubleMatrix,
        actions: FloatMatrix,
    ) -> cython.void:
        """A group has its members' mean postures. It works together if they sit and one types."""
        person: cython.Py_ssize_t
        means = cython.declare(PostureVector)
        for group in range(activities.shape[0]):
            members: list[int] = groups[group]
            typing: float = 0
            for posture in range(POSTURE_COUNT):
                means[posture] = 0
            for person in members:
                if not 0 <= person < postures.shape[0]:
                    raise ValueError(f"group member {person} is not the index of a person")
                typing = max(typing, self._get_typing_probability(actions, person))
                for posture in range(POSTURE_COUNT):
                    means[posture] += postures[person, posture] / len(members)
            _write_postures(activities, group, self._group_posture_columns, means)
            if self._teamwork_column != MISSING:
                activities[group, self._teamwork_column] = min(typing, means[SITTING])

    @cython.cfunc
    def _update_frame(
        self,
        probabilities: Arrays,
        postures: DoubleMatrix,
        actions: FloatMatrix,
        motion_walking_fraction: float,
        has_groups: cython.bint,
    ) -> cython.void:
        """Make the frame's labels, which were predicted from boxes, agree with `postures`."""
        count: cython.Py_ssize_t = postures.shape[0]
        walking: float = 0
        moving: float = 0
        resting: float = 0
        typing: float = 0
        for person in range(count):
            walking += postures[person, WALKING] / count
            moving += (postures[person, CYCLING] + postures[person, RUNNING]) / count
            resting += (postures[person, SITTING] + postures[person, LYING]) / count
            typing = max(typing, self._get_typing_probability(actions, person))
        moving += walking
        odds_ratio = _compute_odds(moving) / _compute_odds(motion_walking_fraction)

        global_activities: FloatMatrix = self._get_head(probabilities, "global", 1)
        names: tuple[str, ...] = self._heads["global"].names
        for column in range(global_activities.shape[1]):
            name = names[column]
            probability: float = global_activities[0, column]
            if name in MOVING_FRAME_LABELS:
                probability *= odds_ratio / (probability * odds_ratio + 1 - probability)
            support: float = INFINITY
            if name == "walking":
                probability = max(probability, walking / MAX_SUPPORT_RATIO)
                support = walking
            elif name == "commuting":
                support = moving
            elif name == "resting":
                support = resting
            elif name == "office working":
                support = typing
            elif name == "conversing":
                support = has_groups
            global_activities[0, column] = min(probability, MAX_SUPPORT_RATIO * support)

        collective: FloatMatrix = self._get_head(probabilities, "collective", 1)
        names = self._heads["collective"].names
        total: float = EPSILON
        for column in range(collective.shape[1]):
            if names[column] in MOVING_FRAME_LABELS:
                collective[0, column] *= odds_ratio
            if count == 1 and names[column] in SOCIAL_FRAME_LABELS:
                collective[0, column] = 0
            total += collective[0, column]
        for column in range(collective.shape[1]):
            collective[0, column] /= total


@cython.cfunc
def _compute_motion_evidence(
    from_motion: cython.p_double,
    motion_features: cython.p_const_float,
    is_truncated: float,
    evidence: cython.p_double,
) -> cython.void:
    """Fill `evidence` with the likelihood of one person's motion under each posture."""
    moving = EVIDENCE_FLOOR + from_motion[WALKING]
    resting = EVIDENCE_FLOOR + 1 - from_motion[WALKING]
    evidence[WALKING] = moving if from_motion[WALKING] > 0 else 0  # `RestRule` may exclude it.
    evidence[LYING] = resting

    # The network separates sitting from standing by the box's shape, which truncation distorts.
    standing = EVIDENCE_FLOOR + from_motion[STANDING]
    sitting = EVIDENCE_FLOOR + from_motion[SITTING]
    shape_exponent = BOX_SHAPE_EXPONENT * (1 - is_truncated)
    evidence[STANDING] = resting * (2 * standing / (standing + sitting)) ** shape_exponent
    evidence[SITTING] = resting * (2 * sitting / (standing + sitting)) ** shape_exponent

    speed = hypot(
        motion_features[layout.VELOCITY_X] - motion_features[layout.CAMERA_VELOCITY_X],
        motion_features[layout.VELOCITY_Y] - motion_features[layout.CAMERA_VELOCITY_Y],
    )
    log_odds = SPEED_LOG_ODDS_SLOPE * (speed - RUNNING_SPEED_THRESHOLD)
    evidence[RUNNING] = moving * exp(min(max(log_odds, MIN_SPEED_LOG_ODDS), MAX_SPEED_LOG_ODDS))
    evidence[CYCLING] = evidence[RUNNING]


@cython.cfunc
def _read_postures(
    matrix: InFloatMatrix, row: cython.Py_ssize_t, columns: InIndexVector, postures: cython.p_double
) -> cython.void:
    for posture in range(POSTURE_COUNT):
        postures[posture] = 0 if columns[posture] == MISSING else matrix[row, columns[posture]]


@cython.cfunc
def _write_postures(
    matrix: FloatMatrix, row: cython.Py_ssize_t, columns: InIndexVector, postures: cython.p_double
) -> cython.void:
    for posture in range(POSTURE_COUNT):
        if columns[posture] != MISSING:
            matrix[row, columns[posture]] = postures[posture]


@cython.cfunc
def _keep_motion_postures(postures: cython.p_double) -> cython.void:
    """Set the visual-only `postures` to 0, and normalize the others."""
    for posture in range(MOTION_POSTURE_COUNT, POSTURE_COUNT):
        postures[posture] = 0
    total = _sum_postures(postures) + EPSILON
    for posture in range(MOTION_POSTURE_COUNT):
        postures[posture] /= total


@cython.cfunc
def _sum_postures(postures: cython.p_double) -> cython.double:
    total: float = 0
    for posture in range(POSTURE_COUNT):
        total += postures[posture]
    return total


@cython.cfunc
def _compute_odds(fraction: float) -> cython.double:
    return (fraction + EVIDENCE_FLOOR) / (1 - fraction + EVIDENCE_FLOOR)
