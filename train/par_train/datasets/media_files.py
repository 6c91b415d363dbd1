"""Listing of data directories, and lookup of the video or images that results refer to."""

from pathlib import Path, PurePath, PureWindowsPath

from par_runtime.sources import DEMO_VIDEO, IMAGE_SUFFIXES

VIDEO_SUFFIXES = {
    *(".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"),
}
_SYSTEM_FILE_PREFIXES = (".", "__macosx", "thumbs.db", "desktop.ini")


def is_image(path: PurePath) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_video(path: PurePath) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_test_directory(directory: Path) -> bool:
    return directory.name.lower() == "test"


def list_directory(directory: Path) -> list[Path]:
    """Return the sorted entries of `directory`, without hidden and system files."""
    paths = sorted(directory.iterdir())
    return [path for path in paths if not path.name.lower().startswith(_SYSTEM_FILE_PREFIXES)]


def parse_source_path(source: str) -> PurePath:
    """Return `source` as a path that is split at both kinds of slash."""
    return PureWindowsPath(source)


def find_source_file(source: str | None, results_path: Path) -> Path | None:
    """Return the file that `par-run` read as `source`. It may have moved beside `results_path`."""
    if source is None:
        return None
    source_path = parse_source_path(source)
    candidates = (
        results_path.parent.joinpath(*source_path.parts[-2:]),
        results_path.parent / source_path.name,
        Path(source),
    )
    for candidate in candidates:
        if candidate.is_file():
            return candidate.resolve()
    return DEMO_VIDEO if source == "demo" else None


def find_video(source: str | None, results_path: Path) -> Path | None:
    """Return the file of `source`, or else a video with the same stem as `results_path`."""
    siblings = sorted(results_path.parent.iterdir())
    videos = (path for path in siblings if path.stem == results_path.stem and is_video(path))
    return find_source_file(source, results_path) or next(videos, None)
