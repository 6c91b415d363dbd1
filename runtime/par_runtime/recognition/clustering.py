"""Self-tuning spectral clustering of the relation matrix."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, sqrt
from cython.cimports.par_runtime.core.buffers import (
    DoubleMatrix,
    DoubleVector,
    FloatMatrix,
    IndexVector,
    InDoubleMatrix,
    InDoubleVector,
    InFloatMatrix,
    InIndexVector,
)

from par_runtime.core import Array
from par_runtime.recognition.eigensolver import compute_eigenvectors

NO_PERSON = cython.declare(cython.Py_ssize_t, -1)
MIN_ALIGNMENT = cython.declare(cython.double, 1e-6)  # between a person and their cluster's pivot


def cluster_people(
    relation: Array, min_affinity: float, eigenvalue_threshold: float, min_peak_affinity: float = 0
) -> Array:
    """Return, for each person, the index of the first person in their cluster.

    `relation` [N, N] is symmetric, from 0 to 1. A person with no affinity above `min_peak_affinity`
    is alone. Among the others, affinities down to `min_affinity` count, since the far ends of a
    large group are only weakly related. Normalizing by degree adapts to the local density, and
    leaves one eigenvalue near 1 for each cluster: those above `eigenvalue_threshold` give the
    number of clusters. The result is deterministic.
    """
    start: cython.Py_ssize_t
    graph: _AffinityGraph = _AffinityGraph(relation, min_affinity, min_peak_affinity)
    embedding: _SpectralEmbedding | None = None
    labels = np.empty(graph.person_count, np.intp)
    label_view: IndexVector = labels
    label_view[:] = NO_PERSON

    for start in range(graph.person_count):
        if label_view[start] != NO_PERSON:
            continue
        graph.select_component(start, label_view)
        if graph.size == 1 or graph.is_single_cluster(eigenvalue_threshold):
            continue
        if embedding is None:
            embedding = _SpectralEmbedding(graph.person_count)
        embedding.add_component(graph, eigenvalue_threshold)

    if embedding is not None:
        embedding.assign_clusters(label_view)
    return labels


@cython.final
@cython.cclass
class _AffinityGraph:
    """The thresholded relation matrix, and one selected connected component of it."""

    person_count: cython.Py_ssize_t
    relation: InFloatMatrix
    min_affinity: cython.float
    is_linked: IndexVector  # whether a person has an affinity above `min_peak_affinity`
    size: cython.Py_ssize_t  # of the component
    members: IndexVector  # The first `size` are the component's people.
    degrees: DoubleVector  # The first `size` are the members' sums of affinities.
    factor: DoubleMatrix  # scratch space for `is_single_cluster`

    def __init__(
        self, relation: Array, min_affinity: cython.float, min_peak_affinity: cython.float
    ) -> None:
        self.relation = np.ascontiguousarray(relation, np.float32)
        self.person_count = self.relation.shape[0]
        if self.relation.shape[1] != self.person_count:
            raise ValueError(f"relation must have shape [N, N], not {np.shape(relation)}")
        self.min_affinity = min_affinity
        self.is_linked = np.zeros(self.person_count, np.intp)
        self.members = np.empty(self.person_count, np.intp)
        self.degrees = np.empty(self.person_count)
        self.factor = np.empty((self.person_count, self.person_count))
        for person in range(self.person_count):
            for other in range(self.person_count):
                if other != person and self.get_affinity(person, other) > min_peak_affinity:
                    self.is_linked[person] = True
                    break

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def get_affinity(self, person: cython.Py_ssize_t, other: cython.Py_ssize_t) -> cython.double:
        if person == other:
            return 1
        affinity = self.relation[person, other]
        return affinity if affinity >= self.min_affinity else 0

    @cython.cfunc
    def select_component(self, start: cython.Py_ssize_t, labels: IndexVector) -> cython.void:
        """Find the component of `start` by breadth-first search, and label its members `start`."""
        labels[start] = start
        self.members[0] = start
        self.size = 1
        visited_count: cython.Py_ssize_t = 0
        while self.is_linked[start] and visited_count < self.size:
            person = self.members[visited_count]
            visited_count += 1
            for other in range(start, self.person_count):
                is_candidate = labels[other] == NO_PERSON and self.is_linked[other] != 0
                if is_candidate and self.get_affinity(person, other) > 0:
                    labels[other] = start
                    self.members[self.size] = other
                    self.size += 1

        for row in range(self.size):
            degree: float = 0
            for column in range(self.size):
                degree += self.get_affinity(self.members[row], self.members[column])
            self.degrees[row] = degree

    @cython.cfunc
    def is_single_cluster(self, eigenvalue_threshold: float) -> cython.bint:
        """Return whether only the first eigenvalue exceeds the threshold, without computing any.

        The first eigenvector of the normalized matrix M is v = sqrt(degrees / total degree). The
        other eigenvalues are under the threshold t exactly if t I - M + v v' is positive definite,
        which is when its Cholesky factorization succeeds.
        """
        row: cython.Py_ssize_t
        column: cython.Py_ssize_t
        index: cython.Py_ssize_t
        total_degree: float = 0
        for row in range(self.size):
            total_degree += self.degrees[row]
        for row in range(self.size):
            for column in range(row + 1):
                mean_degree = sqrt(self.degrees[row] * self.degrees[column])
                affinity = self.get_affinity(self.members[row], self.members[column])
                value: float = mean_degree / total_degree - affinity / mean_degree
                for index in range(column):
                    value -= self.factor[row, index] * self.factor[column, index]
                if column < row:
                    self.factor[row, column] = value / self.factor[column, column]
                elif value + eigenvalue_threshold > 0:
                    self.factor[row, row] = sqrt(value + eigenvalue_threshold)
                else:
                    return False
        return True

    @cython.cfunc
    def build_normalized_matrix(self) -> Array:
        """Return the component's affinities, each over the geometric mean of its two degrees."""
        matrix = np.empty((self.size, self.size))
        view: DoubleMatrix = matrix
        for row in range(self.size):
            for column in range(self.size):
                affinity = self.get_affinity(self.members[row], self.members[column])
                if affinity:
                    affinity /= sqrt(self.degrees[row] * self.degrees[column])
                view[row, column] = affinity
        return matrix


@cython.final
@cython.cclass
class _SpectralEmbedding:
    """A unit vector for each person of the components that may have several clusters.

    Clusters lie along nearly orthogonal directions. One pivot is chosen on each, and every person
    joins the pivot with which their alignment, or cosine similarity, is highest.
    """

    coordinates: DoubleMatrix  # [dimensions, people]; 0 outside a dimension's component
    dimension_count: cython.Py_ssize_t
    priorities: DoubleVector  # as the next pivot: the degree, scaled down by each aligned pivot
    pivots: IndexVector  # each person's best pivot so far
    best_alignments: DoubleVector  # with that pivot; infinite for a person who is not embedded
    alignments: DoubleVector  # scratch space for `add_pivot`

    def __init__(self, person_count: cython.Py_ssize_t) -> None:
        self.coordinates = np.empty((person_count, person_count))
        self.dimension_count = 0
        self.priorities = np.empty(person_count)
        self.pivots = np.empty(person_count, np.intp)
        self.best_alignments = np.empty(person_count)
        self.alignments = np.empty(person_count)
        self.priorities[:] = -INFINITY
        self.pivots[:] = NO_PERSON
        self.best_alignments[:] = INFINITY

    @cython.cfunc
    def add_component(self, graph: _AffinityGraph, eigenvalue_threshold: float) -> cython.void:
        """Add a dimension for each eigenvalue of `graph`'s component above the threshold."""
        values: InDoubleVector
        vectors: InDoubleMatrix
        index: cython.Py_ssize_t
        values, vectors = compute_eigenvectors(graph.build_normalized_matrix())
        first_dimension = self.dimension_count
        for index in range(graph.size):
            if values[index] > eigenvalue_threshold:
                self.coordinates[self.dimension_count, :] = 0
                for row in range(graph.size):
                    self.coordinates[self.dimension_count, graph.members[row]] = vectors[row, index]
                self.dimension_count += 1

        for row in range(graph.size):
            person = graph.members[row]
            squared_norm: float = 0
            for dimension in range(first_dimension, self.dimension_count):
                squared_norm += self.coordinates[dimension, person] ** 2
            for dimension in range(first_dimension, self.dimension_count):
                self.coordinates[dimension, person] /= sqrt(squared_norm)
            self.priorities[person] = graph.degrees[row]
            self.best_alignments[person] = -INFINITY

    @cython.cfunc
    def assign_clusters(self, labels: IndexVector) -> cython.void:
        """Set the `labels` of the embedded people to the first person who shares their pivot."""
        for _ in range(self.dimension_count):
            self.add_pivot(_find_maximum(self.priorities))
        # A dense component can take the pivot that a sparse one needs.
        least_aligned = _find_minimum(self.best_alignments)
        while self.best_alignments[least_aligned] < MIN_ALIGNMENT:
            self.add_pivot(least_aligned)
            least_aligned = _find_minimum(self.best_alignments)

        for person in range(labels.shape[0]):
            if self.pivots[person] != NO_PERSON:
                first: cython.Py_ssize_t = 0
                while self.pivots[first] != self.pivots[person]:
                    first += 1
                labels[person] = first

    @cython.cfunc
    def add_pivot(self, pivot: cython.Py_ssize_t) -> cython.void:
        person_count: cython.Py_ssize_t = self.alignments.shape[0]
        self.alignments[:] = 0
        for dimension in range(self.dimension_count):
            coordinate = self.coordinates[dimension, pivot]
            if coordinate != 0:
                for person in range(person_count):
                    self.alignments[person] += coordinate * self.coordinates[dimension, person]
        self.alignments[pivot] = 1

        for person in range(person_count):
            alignment = self.alignments[person]
            self.priorities[person] *= 1 - alignment**2
            if alignment != 0 and alignment > self.best_alignments[person]:
                self.best_alignments[person] = alignment
                self.pivots[person] = pivot


@cython.cfunc
def _find_maximum(values: DoubleVector) -> cython.Py_ssize_t:
    """Return the index of the first largest of `values`."""
    best: cython.Py_ssize_t = 0
    for index in range(values.shape[0]):
        if values[index] > values[best]:
            best = index
    return best


@cython.cfunc
def _find_minimum(values: DoubleVector) -> cython.Py_ssize_t:
    """Return the index of the first smallest of `values`."""
    best: cython.Py_ssize_t = 0
    for index in range(values.shape[0]):
        if values[index] < values[best]:
            best = index
    return best


def build_membership(labels: Array) -> Array:
    """Return a float32 matrix [N, N] whose row k marks the people whose `labels` [N] equal k."""
    label_view: InIndexVector = np.ascontiguousarray(labels, np.intp)
    count: cython.Py_ssize_t = label_view.shape[0]
    membership = np.zeros((count, count), np.float32)
    membership_view: FloatMatrix = membership
    for person in range(count):
        if not 0 <= label_view[person] < count:
            raise ValueError(f"labels must be from 0 to {count - 1}, not {label_view[person]}")
        membership_view[label_view[person], person] = 1
    return membership


def extract_groups(labels: Array) -> list[list[int]]:
    """Return the indices in each cluster of two or more people, ordered by first member."""
    clusters: dict[int, list[int]] = {}
    for index, label in enumerate(labels.tolist()):
        clusters.setdefault(label, []).append(index)
    return [members for members in clusters.values() if len(members) > 1]
