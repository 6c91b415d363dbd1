"""The preview windows of `--show`."""

import ctypes
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

import cv2

from par_runtime.core import Array, InputError, Scene, Size
from par_runtime.outputs import Annotator
from par_runtime.sources import Source

_REFRESH_INTERVAL_MS = 15
_MAX_INITIAL_WIDTH = 1280
_MAX_INITIAL_HEIGHT = 800
_ESCAPE_KEY = 27
_QUIT_KEYS = (ord("q"), _ESCAPE_KEY)


def require_display() -> None:
    """Raise `InputError` if OpenCV cannot open a window."""
    if not cv2.currentUIFramework():
        raise InputError(
            "--show needs an OpenCV build with GUI support; run: pip uninstall -y "
            "opencv-python-headless opencv-python && pip install opencv-python"
        )
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):  # Qt would abort the process.
        raise InputError("--show needs a display, and DISPLAY is not set")


def _preload_system_x11_library() -> None:
    """Make Qt use the system's libX11-xcb, which matches the system's libX11.

    The copy in opencv-python assumes an older struct layout, so `XSetEventQueueOwner` has no
    effect. Xlib then consumes some of Qt's events, and without its map event a window stays black.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            ctypes.CDLL("libX11-xcb.so.1", ctypes.RTLD_GLOBAL)


def _fit_window(title: str, frame_size: Size) -> None:
    width, height = frame_size
    scale = min(1, _MAX_INITIAL_WIDTH / width, _MAX_INITIAL_HEIGHT / height)
    cv2.resizeWindow(title, round(width * scale), round(height * scale))


class PreviewWindows:
    """A window for each camera or URL, and one that all files share.

    The constructor opens them, so that an unusable display fails before any output is opened. Only
    `submit_frame` may be called outside the main thread.
    """

    def __init__(self, sources: Sequence[Source], annotator: Annotator) -> None:
        self._annotator = annotator
        self._titles = [
            "par-edge" if source.path else f"par-edge {source_index}: {source.name}"
            for source_index, source in enumerate(sources)
        ]
        self._pending_frames: dict[str, tuple[Array, Scene]] = {}  # by title
        self._fitted_titles: set[str] = set()
        _preload_system_x11_library()
        for title in set(self._titles):
            cv2.namedWindow(title, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
        cv2.waitKey(_REFRESH_INTERVAL_MS)

    def submit_frame(self, source_index: int, image: Array, scene: Scene) -> None:
        """Set the frame that the next refresh shows, replacing any pending one."""
        self._pending_frames[self._titles[source_index]] = image, scene

    def refresh(self) -> bool:
        """Show the pending frames. Return False if the user pressed Q or Esc or closed a window."""
        if self._is_any_window_closed():
            return False
        for title in list(self._pending_frames):
            image, scene = self._pending_frames.pop(title)
            cv2.imshow(title, self._annotator(image, scene))
            if title not in self._fitted_titles:
                self._fitted_titles.add(title)
                _fit_window(title, scene.size)
        return cv2.waitKey(_REFRESH_INTERVAL_MS) not in _QUIT_KEYS

    def close(self) -> None:
        cv2.destroyAllWindows()

    def _is_any_window_closed(self) -> bool:
        try:
            return any(
                cv2.getWindowProperty(title, cv2.WND_PROP_VISIBLE) < 1 for title in self._titles
            )
        except cv2.error:  # The Qt back end raises once the last window is closed.
            return True
