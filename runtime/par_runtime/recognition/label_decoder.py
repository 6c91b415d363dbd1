"""The rule that selects the predicted classes from a row of probabilities."""

import cython
import numpy as np
from cython.cimports.par_runtime.core.buffers import ByteMatrix, InDoubleMatrix

from par_runtime.bundle import LabelSet
from par_runtime.core import Array


class LabelDecoder:
    """Predicts the most probable of the exclusive classes, and any other above its threshold.

    Without exclusive classes, the most probable enabled class is always predicted. Neither is
    forced if `labels.allow_empty`. Only the classes at `columns` affect the result.
    """

    def __init__(self, labels: LabelSet) -> None:
        exclusive_columns = []
        thresholded_columns = []
        thresholds = []
        pairs = zip(labels.names, labels.thresholds, strict=True)
        for column, (name, threshold) in enumerate(pairs):
            if name in labels.exclusive_classes:
                exclusive_columns.append(column)
            elif threshold < 1:
                thresholded_columns.append(column)
                thresholds.append(threshold)
        self.class_count = len(labels.names)
        self.columns = np.array(exclusive_columns + thresholded_columns, np.intp)
        self._thresholds = np.array([np.inf] * len(exclusive_columns) + thresholds, np.float64)
        competing_columns = exclusive_columns or thresholded_columns
        self._competing_count = 0 if labels.allow_empty else len(competing_columns)

    def __call__(self, probabilities: Array) -> Array:
        """Return a boolean mask of the predicted classes in `probabilities` [N, classes]."""
        if probabilities.ndim != 2 or probabilities.shape[1] != self.class_count:
            shape = probabilities.shape
            raise ValueError(f"probabilities must have shape [N, {self.class_count}], not {shape}")
        columns = np.asarray(self.columns)
        scores: InDoubleMatrix = np.ascontiguousarray(probabilities[:, columns], np.float64)
        is_predicted: ByteMatrix = np.empty((scores.shape[0], scores.shape[1]), np.uint8)
        for row in range(scores.shape[0] if scores.shape[1] else 0):
            self.decode_row(
                cython.address(scores[row, 0]), True, cython.address(is_predicted[row, 0])
            )
        mask = np.zeros(probabilities.shape, np.bool_)
        mask[:, columns] = is_predicted
        return mask

    def decode_row(
        self,
        scores: cython.p_const_double,
        force_top_class: cython.bint,
        is_predicted: cython.p_uchar,
    ) -> cython.void:
        """Fill `is_predicted` from `scores`. Both have one element for each of `columns`."""
        top_index: cython.Py_ssize_t = 0
        for index in range(self.columns.shape[0]):
            is_predicted[index] = scores[index] >= self._thresholds[index]
            if index < self._competing_count and scores[index] > scores[top_index]:
                top_index = index
        if force_top_class and self._competing_count:
            is_predicted[top_index] = True
