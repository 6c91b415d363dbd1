"""Data set discovery and readers."""

from par_train.datasets.action_labels import ACTION_BY_IMAGE_CLASS, read_image_classes
from par_train.datasets.class_directories import ClassificationClip
from par_train.datasets.coco import load_annotated_image, read_coco
from par_train.datasets.collective import read_social_cad
from par_train.datasets.corrected_results import read_corrected_results
from par_train.datasets.discovery import DatasetCollection, discover_datasets
from par_train.datasets.frame_loader import (
    add_appearance_features,
    extract_video_frames,
    filter_frames_with_images,
    load_frame_images,
)
from par_train.datasets.jrdb import JRDB_SEQUENCES, read_jrdb
from par_train.datasets.leeds import read_leeds

__all__ = [
    "ACTION_BY_IMAGE_CLASS",
    "JRDB_SEQUENCES",
    "ClassificationClip",
    "DatasetCollection",
    "add_appearance_features",
    "discover_datasets",
    "extract_video_frames",
    "filter_frames_with_images",
    "load_annotated_image",
    "load_frame_images",
    "read_coco",
    "read_corrected_results",
    "read_image_classes",
    "read_jrdb",
    "read_leeds",
    "read_social_cad",
]
