"""A bundle loaded into engines."""

import logging
import os
import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import cv2

from par_runtime.bundle import DEFAULT_BUNDLE, Bundle
from par_runtime.core import (
    Array,
    EngineError,
    Size,
    find_package_conflicts,
    register_for_fork,
    resolve_thread_count,
)
from par_runtime.engines import Engine, EngineLoader, EngineSelector

if TYPE_CHECKING:
    from par_runtime.engines.cuda.frame_engine import FrameEngine

log = logging.getLogger(__name__)


class Model:
    """Loaded once, and shared by any number of recognizers.

    `bundle` is a directory from `par-export`, by default the one that ships with par-edge. `engine`
    is "auto", "tensorrt", "cuda" or "cpu"; naming one that cannot run raises `EngineError`.
    `device` is the GPU's index. `threads` limits the CPU engine, by default to the usable cores, at
    most four. If given, it limits OpenCV too, whose pool belongs to the whole process. `precision`
    is the backbone's: "float", "int8", or "auto" for int8 if it lost under a point at export.
    `loader` supplies the engines in place of a bundle.
    """

    def __init__(
        self,
        bundle: str | os.PathLike[str] | None = None,
        engine: str = "auto",
        device: int = 0,
        threads: int | None = None,
        precision: str = "auto",
        *,
        loader: EngineLoader | None = None,
    ) -> None:
        thread_count = resolve_thread_count(threads)
        if threads and threads < cv2.getNumThreads():
            cv2.setNumThreads(threads)
        if loader is None:
            for conflict in find_package_conflicts():
                log.warning(conflict)
            files = Bundle(DEFAULT_BUNDLE if bundle is None else Path(bundle))
            files.verify_files()
            loader = EngineSelector(files, engine, device, thread_count, precision)
        self.settings = loader.settings
        self._loader = loader
        self._engines: dict[tuple[str, Size | None], Engine] = {}
        self._frame_engines: dict[Size, FrameEngine] = {}
        self._lock = threading.RLock()
        self._is_closed = False
        for name in self.settings.label_graphs:
            self.get_engine(name)
        register_for_fork(self)

    def reset_after_fork(self) -> None:
        """Replace the locks, which a thread of the parent process may have held."""
        self._lock = threading.RLock()
        for engine in self._engines.values():
            engine.lock = threading.RLock()

    @cached_property
    def faces(self) -> Array:
        """The triangles that every mesh shares."""
        faces = self._loader.load_faces()
        faces.flags.writeable = False
        return faces

    def get_engine(self, name: str, size: Size | None = None) -> Engine:
        """Return the engine of graph `name` at input `size`, loading it on first use."""
        if engine := self._engines.get((name, size)):
            return engine
        with self._lock:
            if self._is_closed:
                raise EngineError("the model has been closed")
            if (name, size) not in self._engines:
                self._engines[name, size] = self._loader.load_engine(name, size)
                log.info("%s: %s", name, self._engines[name, size])
            return self._engines[name, size]

    def get_frame_engine(self, size: Size) -> FrameEngine | None:
        """Return the backbone at input `size` with its GPU resize, or None if it is on the CPU."""
        with self._lock:
            engine = self.get_engine("backbone", size)
            if engine.backend.fixed_shapes and size not in self._frame_engines:
                from par_runtime.engines.cuda.frame_engine import FrameEngine

                self._frame_engines[size] = FrameEngine(engine)
            return self._frame_engines.get(size)

    @property
    def is_on_gpu(self) -> bool:
        """Whether the backbone runs on a GPU, or will be tried on one when it is loaded."""
        return self._loader.is_on_gpu

    @property
    def loaded_engines(self) -> list[Engine]:
        return [engine for _, engine in sorted(self._engines.items())]

    @property
    def engines(self) -> dict[str, str]:
        """The back end, precision and device of each graph that has been loaded."""
        descriptions = {engine.graph.name: str(engine) for engine in self.loaded_engines}
        for frame_engine in list(self._frame_engines.values()):
            if frame_engine.is_in_use:
                backend = frame_engine.engine.backend
                descriptions["resize"] = f"{backend.name} fp32 on {backend.device}"
        return descriptions

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            engines = list(self._engines.values())
            self._engines.clear()
            self._frame_engines.clear()
        for engine in engines:
            engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
