"""Recognition of data sets by their directory layout."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from par_runtime.core import InputError
from par_train.datasets.class_directories import ClassificationClip, read_class_directories
from par_train.datasets.collective import (
    COLLECTIVE_ANNOTATION_GLOB,
    COLLECTIVE_TERMS,
    SOCIAL_CAD_ANNOTATION_GLOB,
    SOCIAL_CAD_TERMS,
    read_collective,
    read_collective_classification_clips,
    read_social_cad,
)
from par_train.datasets.corrected_results import read_corrected_results
from par_train.datasets.jrdb import JRDB_TERMS, read_jrdb
from par_train.datasets.leeds import LEEDS_TERMS
from par_train.datasets.media_files import is_test_directory, list_directory
from par_train.schema import Clip

# The reader and the licence terms of each track data set, by a glob that identifies its layout.
_TRACK_DATASETS = {
    "annotated_txt/gt_action.txt": (read_jrdb, JRDB_TERMS),
    SOCIAL_CAD_ANNOTATION_GLOB: (read_social_cad, SOCIAL_CAD_TERMS),
    COLLECTIVE_ANNOTATION_GLOB: (read_collective, COLLECTIVE_TERMS),
}

logger = logging.getLogger(__name__)


@dataclass
class DatasetCollection:
    """The data sets under `--data`, by type. The keys are their directories."""

    image_directories: list[Path] = field(default_factory=list)  # in COCO's format
    tracks: dict[Path, list[Clip]] = field(default_factory=dict)
    videos: list[Path] = field(default_factory=list)  # each beside a MOT `gt.txt`
    pose_directories: list[Path] = field(default_factory=list)  # Leeds Sports Pose
    class_directories: dict[Path, list[ClassificationClip]] = field(default_factory=dict)
    terms: dict[Path, str] = field(default_factory=dict)  # licence terms

    def list_classification_clips(
        self, merge_moving: bool = False
    ) -> dict[Path, list[ClassificationClip]]:
        """Return the clips of the data sets that have images and one class per frame."""
        clips_by_directory = {}
        for directory in self.tracks:
            if clips := read_collective_classification_clips(directory, merge_moving):
                clips_by_directory[directory] = clips
        return clips_by_directory | self.class_directories


def _read_terms(directory: Path) -> str:
    path = directory / "TERMS.txt"
    return path.read_text("utf-8-sig").strip() if path.exists() else "not recorded"


def _list_subdirectories(directory: Path) -> list[Path]:
    return [path for path in sorted(directory.iterdir()) if path.is_dir()]


def _list_result_files(directory: Path) -> list[Path]:
    """Return the JSON Lines files in `directory` and in its `test` subdirectory."""
    paths = list_directory(directory)
    for test_directory in filter(is_test_directory, _list_subdirectories(directory)):
        paths += list_directory(test_directory)
    return sorted(path for path in paths if path.suffix.lower() == ".jsonl")


def _is_coco_directory(directory: Path) -> bool:
    has_annotations = (directory / "train.json").exists() or (directory / "val.json").exists()
    return has_annotations and (directory / "images").is_dir()


def _add_standard_dataset(datasets: DatasetCollection, directory: Path) -> bool:
    """Add `directory` to `datasets` if it has a public data set's layout; return whether it has."""
    if _is_coco_directory(directory):
        datasets.image_directories.append(directory)
        datasets.terms[directory] = _read_terms(directory)
        return True
    if (directory / "joints.mat").exists():
        datasets.pose_directories.append(directory)
        datasets.terms[directory] = LEEDS_TERMS
        return True
    for pattern, (read_clips, terms) in _TRACK_DATASETS.items():
        if any(directory.glob(pattern)):
            datasets.tracks[directory] = read_clips(directory)
            datasets.terms[directory] = terms
            return True
    if (directory / "gt.txt").exists() and (videos := sorted(directory.glob("video.*"))):
        datasets.videos.append(videos[0])
        return True
    return False


def _add_class_directories(datasets: DatasetCollection, directory: Path) -> None:
    clips = read_class_directories(directory)
    if not clips:
        raise InputError(
            f"{directory}: it contains no JSON Lines, COCO, JRDB-PAR, Collective Activity, "
            "Social-CAD or MOT data, and no directories of clips by class"
        )
    datasets.class_directories[directory] = clips
    datasets.terms[directory] = _read_terms(directory)


def _scan_directory(datasets: DatasetCollection, directory: Path) -> dict[Path, Path]:
    """Add the data sets in `directory` to `datasets`, except for corrected results.

    Return the files of corrected results, each with the directory of its data set.
    """
    if _add_standard_dataset(datasets, directory):
        return {}
    has_standard_dataset = False
    result_files: dict[Path, Path] = {}
    for subdirectory in _list_subdirectories(directory):
        if _add_standard_dataset(datasets, subdirectory):
            has_standard_dataset = True
        else:
            result_files |= dict.fromkeys(_list_result_files(subdirectory), subdirectory)
    result_files |= dict.fromkeys(_list_result_files(directory), directory)
    if not has_standard_dataset and not result_files:
        _add_class_directories(datasets, directory)
    return result_files


def _warn_of_ignored_results(datasets: DatasetCollection, result_files: dict[Path, Path]) -> None:
    for directory in [*datasets.terms, *(video.parent for video in datasets.videos)]:
        for path in _list_result_files(directory):
            if path not in result_files:
                logger.warning(
                    "ignoring %s, which is inside a data set of another type; "
                    "to use it, pass the file itself to --data",
                    path,
                )


def _assign_source_names(tracks: dict[Path, list[Clip]]) -> dict[Path, list[Clip]]:
    """Set each clip's `source` to the name of its directory, with a number if that is repeated."""
    name_counts: Counter[str] = Counter()
    named_tracks = {}
    for directory, clips in tracks.items():
        name_counts[directory.name] += 1
        count = name_counts[directory.name]
        source = directory.name if count == 1 else f"{directory.name}-{count}"
        named_tracks[directory] = [replace(clip, source=source) for clip in clips]
    return named_tracks


def discover_datasets(paths: Iterable[Path]) -> DatasetCollection:
    """Read `paths`, each of which is a data set, a directory of data sets, or a JSON Lines file."""
    datasets = DatasetCollection()
    result_files: dict[Path, Path] = {}
    for path in dict.fromkeys(path.resolve() for path in paths):
        result_files |= {path: path.parent} if path.is_file() else _scan_directory(datasets, path)
    _warn_of_ignored_results(datasets, result_files)
    # Corrected results share their classes across directories, so they are read together.
    for clip in read_corrected_results(list(result_files)):
        directory = result_files[Path(clip.name)]
        datasets.tracks.setdefault(directory, []).append(clip)
        datasets.terms[directory] = _read_terms(directory)
    datasets.tracks = _assign_source_names(datasets.tracks)
    return datasets
