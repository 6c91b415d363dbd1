"""Types, limits, validation and system facts that every other subpackage uses."""

from par_runtime.core.arrays import scale_columns, select_rows
from par_runtime.core.boxes import compute_iou
from par_runtime.core.errors import (
    BackendUnavailableError,
    BundleError,
    EngineError,
    InputError,
    ParError,
    SourceError,
    is_out_of_memory,
)
from par_runtime.core.filesystem import (
    ASSETS_DIRECTORY,
    get_cache_directory,
    replace_directory,
    write_atomically,
)
from par_runtime.core.forking import leak_object, register_for_fork
from par_runtime.core.gpu_image import DEFAULT_STREAM, GpuImage, Image, validate_image
from par_runtime.core.latency import PERCENTILE_NAMES, TARGET_MS, LatencyLog
from par_runtime.core.limits import (
    FRAME_LIMIT_MESSAGE,
    MAX_FRAME_PIXELS,
    MAX_PEOPLE,
    get_frame_size_error,
)
from par_runtime.core.panorama import (
    SEAM_OVERLAP,
    suppress_seam_duplicates,
    wrap_boxes,
    wrap_offset,
)
from par_runtime.core.pinned_memory import allocate_frame
from par_runtime.core.results import Group, Mesh, Person, Scene
from par_runtime.core.stopwatch import Stopwatch
from par_runtime.core.synthetic import generate_boxes
from par_runtime.core.system import (
    find_package_conflicts,
    get_cpu_name,
    get_gpu_name,
    resolve_thread_count,
)
from par_runtime.core.types import Array, Arrays, Size
from par_runtime.core.validation import (
    UNCONFIRMED_ID,
    GroupMembers,
    PersonBoxes,
    get_image_size,
    validate_frame_size,
    validate_person_boxes,
    validate_size,
    validate_time,
)

__all__ = [
    "ASSETS_DIRECTORY",
    "DEFAULT_STREAM",
    "FRAME_LIMIT_MESSAGE",
    "MAX_FRAME_PIXELS",
    "MAX_PEOPLE",
    "PERCENTILE_NAMES",
    "SEAM_OVERLAP",
    "TARGET_MS",
    "UNCONFIRMED_ID",
    "Array",
    "Arrays",
    "BackendUnavailableError",
    "BundleError",
    "EngineError",
    "GpuImage",
    "Group",
    "GroupMembers",
    "Image",
    "InputError",
    "LatencyLog",
    "Mesh",
    "ParError",
    "Person",
    "PersonBoxes",
    "Scene",
    "Size",
    "SourceError",
    "Stopwatch",
    "allocate_frame",
    "compute_iou",
    "find_package_conflicts",
    "generate_boxes",
    "get_cache_directory",
    "get_cpu_name",
    "get_frame_size_error",
    "get_gpu_name",
    "get_image_size",
    "is_out_of_memory",
    "leak_object",
    "register_for_fork",
    "replace_directory",
    "resolve_thread_count",
    "scale_columns",
    "select_rows",
    "suppress_seam_duplicates",
    "validate_frame_size",
    "validate_image",
    "validate_person_boxes",
    "validate_size",
    "validate_time",
    "wrap_boxes",
    "wrap_offset",
    "write_atomically",
]
