"""Writing a frame's meshes as a binary glTF 2.0 file."""

import json
import math
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np

from par_runtime.core import Array, InputError, Mesh, Scene, Size, write_atomically

_FIELD_OF_VIEW = math.radians(60)  # assumed, along the frame's longer side
_NEAR_PLANE_METRES = 0.05
_TO_GLTF_AXES = np.array([1, -1, -1], np.float32)  # glTF has y up, and its cameras look along -z.

# From the glTF specification
_FLOAT = 5126
_UNSIGNED_SHORT = 5123
_ARRAY_BUFFER = 34962
_ELEMENT_ARRAY_BUFFER = 34963
_ALIGNMENT_BYTES = 4
_GLB_VERSION = 2
_GLB_HEADER = struct.Struct("<4sII")  # magic, version, file length
_CHUNK_HEADER = struct.Struct("<I4s")  # data length, type


def _pad_to_alignment(data: bytes, fill_byte: bytes) -> bytes:
    return data + fill_byte * (-len(data) % _ALIGNMENT_BYTES)


class _BinaryBuffer:
    """The binary chunk, with a buffer view and an accessor for each array in it."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.views: list[dict[str, Any]] = []
        self.accessors: list[dict[str, Any]] = []

    def add_faces(self, faces: Array) -> int:
        """Append the triangles `faces` [F, 3], and return the index of their accessor."""
        accessor = {"componentType": _UNSIGNED_SHORT, "type": "SCALAR"}
        return self._add_array(faces.astype("<u2").ravel(), _ELEMENT_ARRAY_BUFFER, accessor)

    def add_vertices(self, vertices: Array) -> int:
        """Append `vertices` [V, 3], and return the index of their accessor."""
        positions = vertices.astype("<f4")
        accessor = {
            "componentType": _FLOAT,
            "type": "VEC3",
            "min": positions.min(axis=0).tolist(),
            "max": positions.max(axis=0).tolist(),
        }
        return self._add_array(positions, _ARRAY_BUFFER, accessor)

    def _add_array(self, array: Array, target: int, accessor: dict[str, Any]) -> int:
        index = len(self.accessors)
        offset = len(self.data)
        view = {"buffer": 0, "byteOffset": offset, "byteLength": array.nbytes, "target": target}
        self.views.append(view)
        self.accessors.append({"bufferView": index, "count": len(array), **accessor})
        self.data += _pad_to_alignment(array.tobytes(), b"\0")
        return index


def _serialize_glb(document: dict[str, Any], binary_data: bytes) -> bytes:
    json_data = _pad_to_alignment(json.dumps(document).encode(), b" ")
    json_chunk = _CHUNK_HEADER.pack(len(json_data), b"JSON") + json_data
    binary_chunk = _CHUNK_HEADER.pack(len(binary_data), b"BIN\0") + binary_data
    file_length = _GLB_HEADER.size + len(json_chunk) + len(binary_chunk)
    return _GLB_HEADER.pack(b"glTF", _GLB_VERSION, file_length) + json_chunk + binary_chunk


def _compute_focal_length(frame_size: Size) -> float:
    """Return the assumed focal length, in pixels."""
    return max(frame_size) / 2 / math.tan(_FIELD_OF_VIEW / 2)


def _compute_translation(mesh: Mesh, frame_size: Size) -> Array:
    """Return the position of the pelvis relative to the camera, in metres and glTF's axes."""
    width, height = frame_size
    pelvis_x, pelvis_y = mesh.pelvis
    focal_length = _compute_focal_length(frame_size)
    ray = np.array([pelvis_x - width / 2, pelvis_y - height / 2, focal_length])
    translation: Array = _TO_GLTF_AXES * ray / mesh.scale
    return translation


def _create_camera(frame_size: Size) -> dict[str, Any]:
    width, height = frame_size
    perspective = {
        "yfov": 2 * math.atan(height / 2 / _compute_focal_length(frame_size)),
        "aspectRatio": width / height,
        "znear": _NEAR_PLANE_METRES,
    }
    return {"type": "perspective", "perspective": perspective}


def save_gltf(scene: Scene, path: str | os.PathLike[str]) -> None:
    """Write a .glb file with a camera at the origin and a node for each person in `scene`."""
    meshes_by_id = {person.id: person.mesh for person in scene.people if person.mesh}
    if not meshes_by_id:
        raise InputError("the scene has no meshes: it needs people, and Recognizer(mesh=True)")
    buffer = _BinaryBuffer()
    first_mesh = next(iter(meshes_by_id.values()))
    faces_accessor = buffer.add_faces(first_mesh.faces)  # All meshes have the same topology.
    nodes: list[dict[str, Any]] = []
    gltf_meshes = []
    for index, (person_id, mesh) in enumerate(meshes_by_id.items()):
        attributes = {"POSITION": buffer.add_vertices(_TO_GLTF_AXES * mesh.vertices)}
        primitive = {"attributes": attributes, "indices": faces_accessor, "material": 0}
        gltf_meshes.append({"primitives": [primitive]})
        translation = _compute_translation(mesh, scene.size).tolist()
        nodes.append({"name": f"person {person_id}", "mesh": index, "translation": translation})
    nodes.append({"name": "camera", "camera": 0})
    document = {
        "asset": {"version": "2.0", "generator": "par-edge"},
        "scene": 0,
        "scenes": [{"nodes": list(range(len(nodes))), "extras": {"time": scene.time}}],
        "nodes": nodes,
        "cameras": [_create_camera(scene.size)],
        "materials": [{"pbrMetallicRoughness": {"metallicFactor": 0}}],
        "meshes": gltf_meshes,
        "buffers": [{"byteLength": len(buffer.data)}],
        "bufferViews": buffer.views,
        "accessors": buffer.accessors,
    }
    with write_atomically(Path(path)) as temporary_path:
        temporary_path.write_bytes(_serialize_glb(document, bytes(buffer.data)))
