"""Triangle meshes and rotations. Lengths are in metres, angles in degrees and z points up."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Colour = tuple[int, int, int]

X, Y, Z = np.eye(3)


@dataclass(frozen=True)
class Mesh:
    """Anticlockwise triangles with one sRGB colour (0-255) per vertex."""

    vertices: Floats
    faces: Indices
    colours: Floats


def normalize_vectors(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12))


def build_rotation(axis: Floats, degrees: float) -> Floats:
    """The matrix of a right-handed rotation about `axis`."""
    return np.asarray(
        cv2.Rodrigues(normalize_vectors(axis) * np.radians(degrees))[0], dtype=np.float64
    )


def build_basis(primary_axis: Floats, secondary_axis: Floats) -> Floats:
    """Orthonormal columns: `primary_axis`, the nearest to `secondary_axis`, and a third."""
    first = normalize_vectors(primary_axis)
    second = normalize_vectors(secondary_axis - first * (secondary_axis @ first))
    return np.stack([first, second, np.cross(first, second)], axis=1)


def smoothstep(value: float, start: float, end: float) -> float:
    """Rise smoothly from 0 at `start` to 1 at `end`."""
    fraction = min(max((value - start) / (end - start), 0.0), 1.0)
    return fraction * fraction * (3 - 2 * fraction)


def sum_adjacent_faces(faces: Indices, per_face: Floats) -> Floats:
    """For each vertex, the sum of `per_face` over the faces that touch it."""
    sums = [np.bincount(faces.ravel(), np.repeat(column, 3)) for column in per_face.T]
    return np.stack(sums, axis=1).astype(np.float64)


def compute_normals(vertices: Floats, faces: Indices) -> Floats:
    a, b, c = vertices[faces.T]
    return normalize_vectors(sum_adjacent_faces(faces, np.cross(b - a, c - a)))


def merge_meshes(meshes: Sequence[Mesh]) -> Mesh:
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    return Mesh(
        np.concatenate([mesh.vertices for mesh in meshes]),
        np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)]),
        np.concatenate([mesh.colours for mesh in meshes]),
    )


def make_quad(corner: ArrayLike, first: Floats, second: Floats, colour: ArrayLike) -> Mesh:
    """A parallelogram facing along `first` x `second`, in one colour or one per corner."""
    vertices = np.asarray(corner) + np.stack([0 * first, first, first + second, second])
    return Mesh(vertices, np.array([[0, 1, 2], [0, 2, 3]]), np.ones((4, 3)) * np.asarray(colour))


def make_box(corner: ArrayLike, size: ArrayLike, colour: ArrayLike) -> Mesh:
    low, edges = np.asarray(corner), np.diag(size)
    sides = []
    for axis in range(3):
        normal, first, second = np.roll(edges, -axis, axis=0)
        sides += [
            make_quad(low, second, first, colour),
            make_quad(low + normal, first, second, colour),
        ]
    return merge_meshes(sides)


def make_ellipsoid(
    centre: ArrayLike, radii: ArrayLike, colour: Colour, roundness: float = 1
) -> Mesh:
    """A `roundness` below 1 squares the shape off towards a box."""
    steps = 20
    polar_angles, azimuths = np.meshgrid(
        np.linspace(0, np.pi, steps), np.linspace(0, 2 * np.pi, steps, endpoint=False)
    )
    ring = np.sin(polar_angles)
    sphere = np.stack(
        [ring * np.cos(azimuths), ring * np.sin(azimuths), np.cos(polar_angles)], axis=-1
    )
    shape = (np.sign(sphere) * np.abs(sphere) ** roundness).reshape(-1, 3)
    indices = np.arange(steps * steps).reshape(steps, steps)
    next_indices = np.roll(indices, -1, axis=0)
    quads = np.stack(
        [indices[:, :-1], indices[:, 1:], next_indices[:, 1:], next_indices[:, :-1]], axis=-1
    )
    faces = quads[..., [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    vertices = np.asarray(centre) + shape * np.asarray(radii)
    return Mesh(vertices, faces, np.ones_like(vertices) * colour)
