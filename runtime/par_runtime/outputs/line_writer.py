"""Line-oriented text outputs that never end in a partial line."""

import os
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from par_runtime.core import Scene

STDOUT = Path("-")
_MOT_DECIMALS = 6
_MOT_WORLD_COORDINATES = "-1,-1,-1"  # unused in 2D tracking


class LineWriter:
    """An unbuffered, thread-safe writer to a file or to `STDOUT`.

    The first `write_lines` opens and truncates the file, even if it has no lines.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._file: BinaryIO | None = None

    def write_lines(self, lines: Iterable[str]) -> None:
        """Write `lines`. If that fails, a seekable file is truncated to its previous length."""
        data = "".join(line + "\n" for line in lines).encode()
        with self._lock:
            if self._file is None:
                self._file = self._open_file()
            written_count = 0
            try:
                while written_count < len(data):
                    written_count += self._file.write(data[written_count:]) or 0
            except OSError as error:
                if written_count:
                    with suppress(OSError):
                        previous_length = self._file.seek(-written_count, os.SEEK_CUR)
                        self._file.truncate(previous_length)
                error.filename = str(self._path)
                raise

    def close(self) -> None:
        if self._file and self._path != STDOUT:
            self._file.close()

    def _open_file(self) -> BinaryIO:
        if self._path == STDOUT:
            return getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
        return self._path.open("wb", buffering=0)


def format_mot_rows(scene: Scene) -> list[str]:
    """Return a row in MOT format for each person in `scene`. MOT numbers frames from 1."""
    rows = []
    for person in scene.people:
        left, top, right, bottom = person.box
        values = left, top, right - left, bottom - top, person.score
        fields = ",".join(f"{round(value, _MOT_DECIMALS):.15g}" for value in values)
        rows.append(f"{scene.frame + 1},{person.id},{fields},{_MOT_WORLD_COORDINATES}")
    return rows
