"""Flat-shaded rendering of a mesh onto a frame, without OpenGL."""

import cv2
import numpy as np

from par_runtime.core import Array, Mesh, Size
from par_runtime.outputs.style import Colour

_LIGHT_DIRECTION = np.array([-0.35, -0.5, -0.79], np.float32)  # towards the light
_AMBIENT_FRACTION = 0.45
_OPACITY = 0.95
_MAX_INTENSITY = 255
_NORM_EPSILON = 1e-12
_SUPERSAMPLING_FACTOR = 2
_MAX_SUPERSAMPLED_SIDE = 400  # pixels; larger meshes are rendered without antialiasing
_FIXED_POINT_BITS = 4  # fractional bits of OpenCV's polygon coordinates
_MAX_FIXED_POINT_COORDINATE = 1e7


def _shade_front_faces(mesh: Mesh) -> tuple[Array, Array]:
    """Return the front faces [F, 3], farthest first, and their intensities [F]."""
    triangles = mesh.vertices[mesh.faces]
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    cosines = normals @ _LIGHT_DIRECTION / (np.linalg.norm(normals, axis=1) + _NORM_EPSILON)
    front_indices = np.flatnonzero(normals[:, 2] < 0)
    depths = triangles[front_indices, :, 2].sum(axis=1)
    draw_order = front_indices[depths.argsort()[::-1]]
    diffuse = (1 - _AMBIENT_FRACTION) * cosines[draw_order].clip(0)
    return mesh.faces[draw_order], _MAX_INTENSITY * (_AMBIENT_FRACTION + diffuse)


def _rasterize_mesh(mesh: Mesh, points: Array, size: Size) -> tuple[Array, Array]:
    """Return the intensity and coverage, each [H, W], of `mesh` projected to `points` [V, 2]."""
    width, height = size
    scale = _SUPERSAMPLING_FACTOR if max(size) <= _MAX_SUPERSAMPLED_SIDE else 1
    raster_points = points * scale - 0.5  # OpenCV has pixel centres at integer coordinates.
    fixed_points = raster_points * 2**_FIXED_POINT_BITS
    fixed_points = fixed_points.clip(-_MAX_FIXED_POINT_COORDINATE, _MAX_FIXED_POINT_COORDINATE)
    faces, intensities = _shade_front_faces(mesh)
    triangles = fixed_points.astype(np.int32)[faces]
    raster = np.zeros((height * scale, width * scale), np.uint8)
    for triangle, face_intensity in zip(triangles, intensities.tolist(), strict=True):
        cv2.fillConvexPoly(raster, triangle, face_intensity, cv2.LINE_8, _FIXED_POINT_BITS)
    intensity = cv2.resize(raster.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    coverage = cv2.resize((raster > 0).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return intensity, coverage


def render_mesh(canvas: Array, mesh: Mesh, colour: Colour, x_offset: int = 0) -> None:
    """Blend `mesh` into `canvas`, translated by `x_offset` pixels."""
    points = mesh.in_pixels(mesh.vertices) + np.array([x_offset, 0])
    left, top = np.floor(points.min(axis=0)).clip(0).astype(int)
    right, bottom = np.ceil(points.max(axis=0)).clip(0).astype(int)
    region = canvas[top:bottom, left:right]
    if not region.size:
        return
    height, width = region.shape[:2]
    intensity, coverage = _rasterize_mesh(mesh, points - (left, top), (width, height))
    tint = np.array(colour, np.float32) * (_OPACITY / _MAX_INTENSITY)
    background = region * (1 - _OPACITY * coverage[..., None])
    region[:] = background + intensity[..., None] * tint
