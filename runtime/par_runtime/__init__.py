"""Who is doing what, who is together, and what the scene is, for every frame of a video."""

from par_runtime.core import (
    BundleError,
    EngineError,
    Group,
    InputError,
    Mesh,
    ParError,
    Person,
    Scene,
    SourceError,
    allocate_frame,
)
from par_runtime.outputs import save_gltf
from par_runtime.pipeline import Model, Recognizer
from par_runtime.recognition import Event, Events
from par_runtime.sources import Frame, read_frames

__all__ = [
    "BundleError",
    "EngineError",
    "Event",
    "Events",
    "Frame",
    "Group",
    "InputError",
    "Mesh",
    "Model",
    "ParError",
    "Person",
    "Recognizer",
    "Scene",
    "SourceError",
    "allocate_frame",
    "read_frames",
    "save_gltf",
]
