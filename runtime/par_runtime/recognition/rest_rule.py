"""The rule that excludes locomotion classes for a person whose box is motionless."""

import cython
import numpy as np
from cython.cimports.par_runtime.core.buffers import FloatMatrix, InFloatTensor, InIndexVector
from cython.cimports.par_runtime.tracking import feature_layout as layout

from par_runtime.bundle import LabelSet

# In body heights per second. Of the training labels that are slower, 1% are `walking`.
MAX_REST_SPEED = cython.declare(cython.float, 0.03)
CHECKED_LAG_COUNT = cython.declare(cython.Py_ssize_t, 2)
MIN_LAG_COVERAGE = cython.declare(cython.float, 0.5)  # of the longest lag that is checked
EPSILON = cython.declare(cython.double, 1e-9)


@cython.final
@cython.cclass
class RestRule:
    """Moves the probability of `locomotion_classes` to the other exclusive classes of `actions`.

    The network may classify a motionless box as a walking person whom the camera follows, but no
    camera follows so precisely.
    """

    _class_count: cython.Py_ssize_t
    _locomotion_columns: InIndexVector
    _resting_columns: InIndexVector

    def __init__(self, actions: LabelSet, locomotion_classes: tuple[str, ...]) -> None:
        is_locomotion = np.isin(actions.names, locomotion_classes)
        is_exclusive = np.isin(actions.names, actions.exclusive_classes)
        self._class_count = len(actions.names)
        self._locomotion_columns = np.flatnonzero(is_locomotion)
        self._resting_columns = np.flatnonzero(is_exclusive & ~is_locomotion)

    def apply(self, probabilities: FloatMatrix, motion: InFloatTensor) -> None:
        """Update `probabilities` [N, classes] in place, given the "motion" tensor [N, lags, 7]."""
        if probabilities.shape[1] != self._class_count:
            raise ValueError(f"probabilities must have {self._class_count} columns")
        has_features = motion.shape[1] > 0 and motion.shape[2] == layout.MOTION_FEATURE_SIZE
        if motion.shape[0] != probabilities.shape[0] or not has_features:
            raise ValueError(f"motion must have shape [{probabilities.shape[0]}, lags, 7]")
        for person in range(probabilities.shape[0]):
            if self._locomotion_columns.shape[0] and _is_motionless(motion, person):
                self._exclude_locomotion(probabilities, person)

    @cython.cfunc
    def _exclude_locomotion(
        self, probabilities: FloatMatrix, person: cython.Py_ssize_t
    ) -> cython.void:
        locomotion_sum: float = 0
        for index in range(self._locomotion_columns.shape[0]):
            locomotion_sum += probabilities[person, self._locomotion_columns[index]]
            probabilities[person, self._locomotion_columns[index]] = 0
        resting_sum: float = 0
        for index in range(self._resting_columns.shape[0]):
            resting_sum += probabilities[person, self._resting_columns[index]]
        scale = (resting_sum + locomotion_sum) / (resting_sum + EPSILON)
        for index in range(self._resting_columns.shape[0]):
            column = self._resting_columns[index]
            probabilities[person, column] = min(scale * probabilities[person, column], 1)


@cython.cfunc
def _is_motionless(motion: InFloatTensor, person: cython.Py_ssize_t) -> cython.bint:
    """Return whether the box has neither moved nor changed height over the shortest lags."""
    lag_count: cython.Py_ssize_t = min(motion.shape[1], CHECKED_LAG_COUNT)
    for lag in range(lag_count):
        speed = max(
            abs(motion[person, lag, layout.VELOCITY_X]),
            abs(motion[person, lag, layout.VELOCITY_Y]),
            abs(motion[person, lag, layout.LOG_HEIGHT_RATE]),
        )
        if speed >= MAX_REST_SPEED:
            return False
    return motion[person, lag_count - 1, layout.LAG_COVERAGE] > MIN_LAG_COVERAGE
