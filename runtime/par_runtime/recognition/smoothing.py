"""Temporal smoothing of labels and affinities: exponential moving averages with hysteresis."""

from collections.abc import Hashable, Sequence

import cython
import numpy as np
from cython.cimports.libc.math import exp, rint
from cython.cimports.par_runtime.core.buffers import (
    ByteMatrix,
    DoubleMatrix,
    DoubleVector,
    FloatMatrix,
    FloatVector,
    IndexVector,
    InFloatMatrix,
    InIndexVector,
)
from cython.cimports.par_runtime.recognition.label_decoder import LabelDecoder
from cython.cimports.par_runtime.tracking.row_allocator import RowAllocation, RowAllocator
from cython.cimports.par_runtime.tracking.structs import RowEntry

from par_runtime.bundle import LabelSet, Settings
from par_runtime.core import Array
from par_runtime.recognition.clustering import cluster_people
from par_runtime.tracking import ROW_CAPACITY

MIN_TIME_CONSTANT_SECONDS = cython.declare(cython.double, 0.5)
LABEL_HYSTERESIS_MARGIN = cython.declare(cython.double, 0.12)  # added for a previous label
AFFINITY_HYSTERESIS_MARGIN = cython.declare(cython.float, 0.2)  # a fraction, for a previous pair
# The limit of a smoothed affinity over its latest value, so that people who part are split at once
MAX_SMOOTHED_RATIO = cython.declare(cython.float, 8)
PROBABILITY_SCALE = cython.declare(cython.double, 1000)  # Results have three decimals.


@cython.cfunc
def _compute_decay(entry: RowEntry, max_time_constant: float) -> cython.double:
    """Return the weight of a row's previous value: 0 if it is new, and nearly 1 at 60 fps.

    A young row has a shorter time constant, since its first values rest on little motion.
    """
    time_constant = min(max(entry.age / 2, MIN_TIME_CONSTANT_SECONDS), max_time_constant)
    return exp(-entry.gap / time_constant)


@cython.final
@cython.cclass
class LabelSmoother:
    """Smooths and decodes one head's probabilities, for people, groups or the frame.

    A key's state expires after `timeout_seconds`. `smoothing_seconds` is the longest time constant.
    """

    _decoder: LabelDecoder
    _allocator: RowAllocator
    _max_time_constant: float
    _hysteresis_margin: float
    # The classes of the remaining fields are those of `_decoder.columns`.
    _names: list[str]
    _is_enabled: IndexVector
    _averages: DoubleMatrix  # [rows, classes]
    _is_predicted: ByteMatrix  # [rows, classes]
    _scores: DoubleVector  # scratch space: one row's averages plus hysteresis
    _ranking: IndexVector  # scratch space: one row's predicted classes

    def __init__(
        self, labels: LabelSet, timeout_seconds: float, smoothing_seconds: float = 0
    ) -> None:
        self._decoder = LabelDecoder(labels)
        self._allocator = RowAllocator(timeout_seconds)
        self._max_time_constant = max(smoothing_seconds, MIN_TIME_CONSTANT_SECONDS)
        # A longer average is already stable, and the full margin would freeze its labels.
        self._hysteresis_margin = (
            LABEL_HYSTERESIS_MARGIN * MIN_TIME_CONSTANT_SECONDS / self._max_time_constant
        )
        self._names = [labels.names[column] for column in np.asarray(self._decoder.columns)]
        disabled_classes = labels.disabled_classes
        self._is_enabled = np.array([name not in disabled_classes for name in self._names], np.intp)
        self._averages = np.zeros((ROW_CAPACITY, len(self._names)))
        self._is_predicted = np.zeros((ROW_CAPACITY, len(self._names)), np.uint8)
        self._scores = np.zeros(len(self._names))
        self._ranking = np.zeros(len(self._names), np.intp)

    def update(
        self,
        keys: Sequence[Hashable],
        probabilities: Array,
        time: float,
        force_top_class: bool = True,
    ) -> list[dict[str, float]]:
        """Return each key's predicted labels and their smoothed probabilities, in descending order.

        `probabilities` [N, classes] has a row for each of `keys`. Without `force_top_class`, a row
        whose probabilities are all under their thresholds has no label.
        """
        latest: InFloatMatrix = np.ascontiguousarray(probabilities, np.float32)
        rows: RowAllocation = self._allocator.allocate_rows(keys, time)
        if latest.shape[0] != rows.count or latest.shape[1] != self._decoder.class_count:
            expected = f"[{rows.count}, {self._decoder.class_count}]"
            raise ValueError(f"probabilities must have shape {expected}, not {probabilities.shape}")
        results = []
        for index in range(rows.count):
            if self._names:
                self._update_row(rows.entries[index], latest, index, force_top_class)
            results.append(self._collect_labels(rows.entries[index].row))
        return results

    @cython.cfunc
    def _update_row(
        self,
        entry: RowEntry,
        latest: InFloatMatrix,
        latest_row: cython.Py_ssize_t,
        force_top_class: cython.bint,
    ) -> cython.void:
        averages = cython.address(self._averages[entry.row, 0])
        is_predicted = cython.address(self._is_predicted[entry.row, 0])
        decay = _compute_decay(entry, self._max_time_constant)
        for index in range(self._scores.shape[0]):
            average: float = latest[latest_row, self._decoder.columns[index]]
            if not entry.is_new:
                average += decay * (averages[index] - average)
            averages[index] = average
            self._scores[index] = average
            if is_predicted[index] and self._is_enabled[index]:
                self._scores[index] += self._hysteresis_margin * decay
        self._decoder.decode_row(cython.address(self._scores[0]), force_top_class, is_predicted)

    @cython.cfunc
    def _collect_labels(self, row: cython.Py_ssize_t) -> dict[str, float]:
        """Return the enabled, predicted classes of `row`, insertion-sorted by probability."""
        ranking = self._ranking
        count: cython.Py_ssize_t = 0
        for index in range(ranking.shape[0]):
            if self._is_predicted[row, index] and self._is_enabled[index]:
                rank: cython.Py_ssize_t = count
                while rank and self._averages[row, ranking[rank - 1]] < self._averages[row, index]:
                    ranking[rank] = ranking[rank - 1]
                    rank -= 1
                ranking[rank] = index
                count += 1

        labels = {}
        for rank in range(count):
            scaled = rint(self._averages[row, ranking[rank]] * PROBABILITY_SCALE)
            labels[self._names[ranking[rank]]] = scaled / PROBABILITY_SCALE
        return labels


@cython.final
@cython.cclass
class AffinitySmoother:
    """Smooths the relation matrix and clusters it, with hysteresis for previous pairs."""

    _max_time_constant: float
    _thresholds: tuple[float, ...]
    _averages: FloatMatrix  # [rows, rows]
    _previous_clusters: IndexVector  # [rows], the row of the first person in each one's cluster
    _decays: FloatVector  # [rows], scratch space

    def __init__(self, settings: Settings) -> None:
        self._max_time_constant = max(settings.labels.smoothing_seconds, MIN_TIME_CONSTANT_SECONDS)
        self._thresholds = settings.clustering.thresholds
        self._averages = np.zeros((ROW_CAPACITY, ROW_CAPACITY), np.float32)
        self._previous_clusters = np.arange(ROW_CAPACITY, dtype=np.intp)
        self._decays = np.zeros(ROW_CAPACITY, np.float32)

    def update(self, rows: RowAllocation, relation: Array) -> Array:
        """Add the `relation` [N, N] of the people in `rows`, and return their cluster labels."""
        latest: InFloatMatrix = np.ascontiguousarray(relation, np.float32)
        count: cython.Py_ssize_t = rows.count
        if latest.shape[0] != count or latest.shape[1] != count:
            raise ValueError(f"relation must have shape [{count}, {count}], not {relation.shape}")
        entries = rows.entries
        for person in range(count):
            self._decays[entries[person].row] = _compute_decay(
                entries[person], self._max_time_constant
            )

        affinities = np.empty((count, count), np.float32)
        affinity_view: FloatMatrix = affinities
        for person in range(count):
            for other in range(count):
                affinity_view[person, other] = self._update_pair(
                    entries[person].row, entries[other].row, latest[person, other]
                )

        labels: Array = cluster_people(affinities, *self._thresholds)
        label_view: InIndexVector = labels
        for person in range(count):
            self._previous_clusters[entries[person].row] = entries[label_view[person]].row
        return labels

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def _update_pair(
        self, row: cython.Py_ssize_t, other_row: cython.Py_ssize_t, latest: cython.float
    ) -> cython.float:
        """Update the average affinity of two rows, and return it with hysteresis."""
        decay: cython.float = min(self._decays[row], self._decays[other_row])
        average: cython.float = latest + decay * (self._averages[row, other_row] - latest)
        average = min(average, MAX_SMOOTHED_RATIO * latest)
        self._averages[row, other_row] = average
        if self._previous_clusters[row] == self._previous_clusters[other_row]:
            return average + AFFINITY_HYSTERESIS_MARGIN * decay * average
        return average
