"""Assignment of detections to tracks: greedy matching, refined by pairwise swaps."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY
from cython.cimports.par_runtime.core.buffers import IndexVector, InDoubleMatrix

from par_runtime.core import Array

UNASSIGNED = cython.declare(cython.Py_ssize_t, -1)
MIN_SWAP_GAIN = cython.declare(cython.double, 1e-9)  # A smaller gain may be rounding error.


def solve_assignment(costs: InDoubleMatrix) -> Array:
    """Return the column of `costs` that is assigned to each row, or -1 for none.

    No assigned pair has an infinite cost, and no two rows would lower the total by swapping
    columns. Greedy matching is nearly always optimal. The swaps correct the case where two people
    move together and one reaches the other's previous position.
    """
    columns = np.empty(costs.shape[0], np.intp)
    column_view: IndexVector = columns
    _assign_greedily(costs, column_view)
    while _apply_best_swap(costs, column_view):
        pass
    return columns


@cython.cfunc
def _assign_greedily(costs: InDoubleMatrix, columns: IndexVector) -> cython.void:
    """Fill `columns` by repeatedly assigning the cheapest pair of a free row and a free column."""
    row_count: cython.Py_ssize_t = costs.shape[0]
    is_taken: IndexVector = np.zeros(costs.shape[1], np.intp)
    candidates: IndexVector = np.empty(row_count, np.intp)  # each free row's cheapest free column
    for row in range(row_count):
        columns[row] = UNASSIGNED
        candidates[row] = _find_cheapest_column(costs, row, is_taken)

    while (best_row := _find_cheapest_row(costs, candidates)) != UNASSIGNED:
        column = candidates[best_row]
        columns[best_row] = column
        is_taken[column] = True
        candidates[best_row] = UNASSIGNED
        for row in range(row_count):
            if candidates[row] == column:
                candidates[row] = _find_cheapest_column(costs, row, is_taken)


@cython.cfunc
def _find_cheapest_column(
    costs: InDoubleMatrix, row: cython.Py_ssize_t, is_taken: IndexVector
) -> cython.Py_ssize_t:
    best_column = UNASSIGNED
    best_cost: float = INFINITY
    for column in range(costs.shape[1]):
        if costs[row, column] < best_cost and not is_taken[column]:
            best_column = column
            best_cost = costs[row, column]
    return best_column


@cython.cfunc
def _find_cheapest_row(costs: InDoubleMatrix, candidates: IndexVector) -> cython.Py_ssize_t:
    best_row = UNASSIGNED
    best_cost: float = INFINITY
    for row in range(costs.shape[0]):
        if candidates[row] != UNASSIGNED and costs[row, candidates[row]] < best_cost:
            best_row = row
            best_cost = costs[row, candidates[row]]
    return best_row


@cython.cfunc
def _apply_best_swap(costs: InDoubleMatrix, columns: IndexVector) -> cython.bint:
    """Swap the two `columns` that lower the total cost the most. Return False if no two do."""
    first: cython.Py_ssize_t
    best_gain: float = MIN_SWAP_GAIN
    best_first = best_second = UNASSIGNED
    for first in range(costs.shape[0]):
        if columns[first] == UNASSIGNED:
            continue
        for second in range(first + 1, costs.shape[0]):
            if columns[second] == UNASSIGNED or costs[first, columns[second]] == INFINITY:
                continue
            gain: float = costs[first, columns[first]] - costs[second, columns[first]]
            gain += costs[second, columns[second]] - costs[first, columns[second]]
            if gain > best_gain:
                best_gain = gain
                best_first = first
                best_second = second
    if best_first == UNASSIGNED:
        return False
    columns[best_first], columns[best_second] = columns[best_second], columns[best_first]
    return True
