"""Group ids that persist from frame to frame."""

import cython
import numpy as np
from cython.cimports.par_runtime.core.buffers import IndexVector
from cython.cimports.par_runtime.tracking.row_allocator import RowAllocation, RowAllocator

from par_runtime.tracking import ROW_CAPACITY

GROUP_TIMEOUT_SECONDS = 3.0
NO_GROUP = cython.declare(cython.Py_ssize_t, 0)
MAX_SINGLE_VOTE_SIZE = cython.declare(cython.Py_ssize_t, 2)  # A larger group needs two votes.


@cython.final
@cython.cclass
class GroupIdAssigner:
    """A group keeps the id that most of its members had. In a split, the larger part keeps it."""

    _allocator: RowAllocator
    _previous_ids: IndexVector  # [rows], each person's latest group
    _last_id: cython.Py_ssize_t

    def __init__(self) -> None:
        self._allocator = RowAllocator(GROUP_TIMEOUT_SECONDS)
        self._previous_ids = np.zeros(ROW_CAPACITY, np.intp)
        self._last_id = NO_GROUP

    def assign(self, groups: list[list[int]], time: float) -> list[int]:
        """Return an id for each of `groups`, which are lists of person ids."""
        people = []
        group_indices = []
        for index, members in enumerate(groups):
            for person in members:
                people.append(person)
                group_indices.append(index)
        rows: RowAllocation = self._allocator.allocate_rows(people, time)

        votes: dict[tuple[int, int], int] = {}  # by group index and previous id
        for member in range(rows.count):
            if not rows.entries[member].is_new:
                candidate = group_indices[member], self._previous_ids[rows.entries[member].row]
                votes[candidate] = votes.get(candidate, 0) + 1

        ids = [NO_GROUP] * len(groups)
        taken_ids = set()
        for candidate in sorted(votes, key=votes.__getitem__, reverse=True):
            group_index, previous_id = candidate
            has_quorum = votes[candidate] > 1 or len(groups[group_index]) <= MAX_SINGLE_VOTE_SIZE
            if has_quorum and ids[group_index] == NO_GROUP and previous_id not in taken_ids:
                ids[group_index] = previous_id
                taken_ids.add(previous_id)

        for index in range(len(ids)):
            if ids[index] == NO_GROUP:
                self._last_id += 1
                ids[index] = self._last_id
        for member in range(rows.count):
            self._previous_ids[rows.entries[member].row] = ids[group_indices[member]]
        return ids
