"""One stream of frames in, one `Scene` for each frame out."""

import math
import os
from collections.abc import Sequence
from time import monotonic
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from par_runtime.core import (
    BundleError,
    GroupMembers,
    Image,
    InputError,
    PersonBoxes,
    Scene,
    Size,
    Stopwatch,
    get_image_size,
    validate_frame_size,
    validate_image,
    validate_person_boxes,
    validate_size,
    validate_time,
)
from par_runtime.pipeline.appearance import AppearanceRefiner, describe_boxes
from par_runtime.pipeline.body_estimator import Bodies, estimate_bodies
from par_runtime.pipeline.classifiers import create_classifier
from par_runtime.pipeline.detections import Detections
from par_runtime.pipeline.detectors import Detector, create_detector
from par_runtime.pipeline.model import Model
from par_runtime.pipeline.person_tracker import PersonTracker
from par_runtime.pipeline.preprocessor import Preprocessor, create_preprocessor

_WARMUP_BOX = (0, 0, 2, 2)  # A smaller one would be rejected as normalized.


class _PixelStages(NamedTuple):
    """The stages that depend on the frame size."""

    preprocessor: Preprocessor
    detector: Detector
    refiner: AppearanceRefiner


class Recognizer:
    """Holds one stream's state, so use one for each camera.

    `model` is a `Model` to share, or a bundle directory to load on `engine`. `panorama` joins the
    left and right edges. `threshold` is the running mean score at which a detected person is
    reported, by default the bundle's. `mesh` gives each person a body and keypoints.
    """

    def __init__(
        self,
        model: Model | str | os.PathLike[str] | None = None,
        *,
        engine: str = "auto",
        panorama: bool = False,
        mesh: bool = False,
        threshold: float | None = None,
    ) -> None:
        if threshold is not None and not 0 < threshold <= 1:
            raise InputError(f"threshold must be above 0 and at most 1, not {threshold}")
        if isinstance(model, Model) and engine != "auto":
            raise InputError("a loaded Model has its engine already; pass engine= to Model")
        self._owns_model = not isinstance(model, Model)
        self.model = model if isinstance(model, Model) else Model(model, engine)
        settings = self.model.settings
        if mesh and not settings.body.has_mesh:
            self.close()
            raise BundleError("this bundle has no mesh head")
        self.panorama = panorama
        self.mesh = mesh
        self.threshold = threshold or settings.detection.threshold
        self._mesh_graphs = settings.mesh_graphs if mesh or settings.pipeline == "mesh" else ()
        self.reset()

    def reset(self) -> None:
        """Discard the stream's tracks, groups, clock and frame count."""
        self._frame_index = 0
        self._time = -math.inf
        self._start_time = monotonic()
        self._size: Size | None = None
        self._pixel_stages: _PixelStages | None = None
        self._tracker = PersonTracker(self.model.settings, self.panorama)
        self._classifier = create_classifier(self.model, self.panorama)

    def warmup(self, size: Sequence[int]) -> None:
        """Do now what the first frame of `size` (width, height) would. The stream is unaffected."""
        width, height = validate_frame_size(validate_size(size))
        recognizer = Recognizer(self.model, panorama=self.panorama, mesh=self.mesh)
        recognizer(np.zeros((height, width, 3), np.uint8), time=0, boxes=[_WARMUP_BOX] * 2)

    def __call__(
        self,
        image: Any,
        time: float | None = None,
        *,
        boxes: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        scores: ArrayLike | None = None,
        groups: GroupMembers | None = None,
    ) -> Scene:
        """Recognise a BGR uint8 frame taken at `time` seconds, by default now.

        `image` is a numpy array, or one with DLPack or `__cuda_array_interface__`.
        `boxes` (x1, y1, x2, y2) replace the detector, `ids` the tracker too, and `groups` (lists
        of ids) the clustering. A box without area is omitted. A box whose id is -1 is tracked, and
        gets an id below -1.
        """
        stopwatch = Stopwatch(self._mesh_graphs)
        image = validate_image(image)
        size = validate_frame_size(get_image_size(image))
        external_boxes = self._validate_optional_boxes(boxes, ids, scores, groups)
        time = self._validate_time(time)
        stages = self._get_pixel_stages(size)
        preprocessor = stages.preprocessor

        with preprocessor.lock:
            preprocessor.load_frame(image)
            self._advance_stream(time, size)
            stopwatch.lap("preprocess")
            detections = self._detect(stages, image, external_boxes)
            stopwatch.lap("backbone")
            people = self._tracker.update(
                detections, time, self.threshold, preprocessor.thumbnail, preprocessor.letterbox
            )
            stopwatch.lap("track")
        bodies = self._estimate_bodies(preprocessor, image, people, stopwatch)
        return self._classify(people, bodies, size, stopwatch)

    def from_boxes(
        self,
        boxes: ArrayLike,
        time: float | None = None,
        *,
        size: Sequence[int],
        ids: ArrayLike | None = None,
        scores: ArrayLike | None = None,
        groups: GroupMembers | None = None,
    ) -> Scene:
        """Recognise from boxes alone, in a frame of `size` (width, height)."""
        stopwatch = Stopwatch(self._mesh_graphs)
        settings = self.model.settings
        if "image" in settings.input.required:
            raise InputError("this model reads only pixels: give it the image with the boxes")
        size = validate_size(size)
        boxes, track_ids, scores, cluster_labels = validate_person_boxes(boxes, ids, scores, groups)
        time = self._validate_time(time)
        self._advance_stream(time, size)
        appearance = np.zeros((len(boxes), settings.detection.embedding_size), np.float32)
        detections = Detections(boxes, scores, appearance, None, track_ids, cluster_labels, True)
        stopwatch.lap("preprocess")
        people = self._tracker.update(detections, time, self.threshold, None, None)
        stopwatch.lap("track")
        return self._classify(people, None, size, stopwatch)

    def _validate_optional_boxes(
        self,
        boxes: ArrayLike | None,
        ids: ArrayLike | None,
        scores: ArrayLike | None,
        groups: GroupMembers | None,
    ) -> PersonBoxes | None:
        if boxes is not None:
            return validate_person_boxes(boxes, ids, scores, groups)
        if ids is not None or scores is not None or groups is not None:
            raise InputError("ids, scores and groups need boxes")
        if "boxes" in self.model.settings.input.required:
            raise InputError("this model has no detector: give it boxes (par-run --boxes)")
        return None

    def _validate_time(self, time: float | None) -> float:
        return validate_time(monotonic() - self._start_time if time is None else time, self._time)

    def _prepare_engines(self, graph_names: tuple[str, ...]) -> None:
        for name in graph_names:
            self.model.get_engine(name).prepare_shapes()

    def _get_pixel_stages(self, size: Size) -> _PixelStages:
        """The first frame of a size prepares everything that a later one can need."""
        if self._pixel_stages is None or self._pixel_stages.preprocessor.letterbox.size != size:
            self._prepare_engines(self._mesh_graphs)
            preprocessor = create_preprocessor(self.model, size, self.panorama)
            detector = create_detector(self.model, preprocessor)
            refiner = AppearanceRefiner(self.model.settings, preprocessor)
            self._pixel_stages = _PixelStages(preprocessor, detector, refiner)
        return self._pixel_stages

    def _advance_stream(self, time: float, size: Size) -> None:
        if size != self._size:
            self._prepare_engines(self.model.settings.label_graphs)
            self._tracker.set_frame_size(size)
            self._classifier.set_frame_size(size)
            self._size = size
        self._time = time

    def _detect(
        self, stages: _PixelStages, image: Image, external: PersonBoxes | None
    ) -> Detections:
        if external is None:
            detections = stages.detector.detect(image, self.threshold)
        else:
            boxes, ids, scores, cluster_labels = external
            detections = describe_boxes(stages.preprocessor, boxes, scores)
            detections.ids = ids
            detections.cluster_labels = cluster_labels
            detections.is_external = True
        stages.refiner.refine(detections)
        return detections

    def _estimate_bodies(
        self, preprocessor: Preprocessor, image: Image, people: Detections, stopwatch: Stopwatch
    ) -> Bodies | None:
        if not self._mesh_graphs or not people.ids:
            return None
        return estimate_bodies(
            self.model, image, people.boxes, people.appearance, preprocessor.letterbox, stopwatch
        )

    def _classify(
        self, people: Detections, bodies: Bodies | None, size: Size, stopwatch: Stopwatch
    ) -> Scene:
        activities = self._classifier.classify(
            people, bodies, self._time, self._tracker.static_seconds, stopwatch
        )
        if self.mesh and bodies:
            bodies.attach_meshes(activities.people, self.model.faces)
            stopwatch.lap("mesh")
        self._frame_index += 1
        return Scene(
            self._frame_index - 1,
            self._time,
            size,
            activities.people,
            activities.groups,
            activities.global_activities,
            activities.collective,
            stopwatch.stop(),
            people.is_truncated,
        )

    def close(self) -> None:
        """Release the model, unless it was passed in already loaded."""
        if self._owns_model:
            self.model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
