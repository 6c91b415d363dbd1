"""The detect stage: by the backbone, or by a bundle's external detector."""

from typing import Protocol

import numpy as np

from par_runtime.bundle import ExternalDetector
from par_runtime.core import MAX_PEOPLE, Arrays, Image, suppress_seam_duplicates
from par_runtime.pipeline.appearance import describe_boxes
from par_runtime.pipeline.detections import Detections
from par_runtime.pipeline.model import Model
from par_runtime.pipeline.preprocessor import Preprocessor, copy_to_host
from par_runtime.preprocessing import TileGrid

WEAK_SCORE_FRACTION = 0.65  # Detections down to this fraction of the threshold may extend a track.
MIN_BOX_SIDE = 1  # source pixels
INITIAL_TOP_K = 32
TOP_K_STEP = 4
TOP_K_HEADROOM = 8

_PLACEHOLDER_BOXES = np.zeros((MAX_PEOPLE, 4), np.float32)  # Their count sets the backbone's top-k.


class Detector(Protocol):
    def detect(self, image: Image, threshold: float) -> Detections:
        """Return the strong and weak detections in `image`, which the preprocessor has loaded."""


class BackboneDetector:
    """On a CPU each candidate costs time, so the top-k follows the number of people in view."""

    def __init__(self, preprocessor: Preprocessor, max_people: int) -> None:
        self._preprocessor = preprocessor
        self._max_people = max_people
        self._top_k = INITIAL_TOP_K

    def _run_backbone(self, threshold: float) -> tuple[Arrays, bool]:
        """Double the top-k until it holds every strong detection. Also return if it cannot."""
        top_k = self._max_people if self._preprocessor.has_fixed_cost else self._top_k
        while True:
            outputs = self._preprocessor.run_backbone(_PLACEHOLDER_BOXES[:top_k], False)
            is_full = bool(abs(outputs["scores"][-1]) >= threshold)
            if not is_full or top_k >= self._max_people:
                return outputs, is_full
            top_k = min(2 * top_k, self._max_people)

    def detect(self, image: Image, threshold: float) -> Detections:
        letterbox = self._preprocessor.letterbox
        outputs, is_truncated = self._run_backbone(threshold)
        scores = outputs["scores"]  # descending in magnitude, and negated for duplicates
        count = int(np.count_nonzero(np.abs(scores) >= WEAK_SCORE_FRACTION * threshold))
        next_top_k = (count + count // 4) // TOP_K_STEP * TOP_K_STEP + TOP_K_HEADROOM
        self._top_k = min(next_top_k, self._max_people)

        boxes = letterbox.to_source(outputs["boxes"][:count])
        sides = boxes[:, 2:] - boxes[:, :2]
        is_valid = (scores[:count] > 0) & (np.minimum(sides[:, 0], sides[:, 1]) > MIN_BOX_SIDE)
        kept = is_valid.nonzero()[0]
        if letterbox.panorama:
            kept = kept[suppress_seam_duplicates(boxes[kept], scores[kept], letterbox.size[0])]
        visual_actions = outputs.get("cues")
        return Detections(
            boxes.take(kept, 0),
            scores[kept],
            outputs["appearance"].take(kept, 0),
            None if visual_actions is None else visual_actions.take(kept, 0),
            is_truncated=is_truncated,
        )


class TiledDetector:
    """Runs the `detector` graph on tiles of the frame. The backbone describes its boxes."""

    def __init__(
        self, model: Model, preprocessor: Preprocessor, settings: ExternalDetector
    ) -> None:
        letterbox = preprocessor.letterbox
        self._preprocessor = preprocessor
        self._tiles = TileGrid(
            letterbox.size, settings.size, settings.max_stretch, letterbox.panorama
        )
        self._engine = model.get_engine("detector", settings.size)

    def detect(self, image: Image, threshold: float) -> Detections:
        tile_detections = []
        for tile in self._tiles.split_image(copy_to_host(image)):
            outputs = self._engine.run({"image": tile}, 1)
            is_kept = outputs["scores"] >= WEAK_SCORE_FRACTION * threshold
            tile_detections.append((outputs["boxes"][is_kept], outputs["scores"][is_kept]))
        boxes, scores = self._tiles.merge_detections(tile_detections)
        detections = describe_boxes(self._preprocessor, boxes[:MAX_PEOPLE], scores[:MAX_PEOPLE])
        detections.is_truncated = bool((scores[MAX_PEOPLE:] >= threshold).any())
        return detections


def create_detector(model: Model, preprocessor: Preprocessor) -> Detector:
    settings = model.settings.detection
    if settings.external_detector:
        return TiledDetector(model, preprocessor, settings.external_detector)
    return BackboneDetector(preprocessor, settings.max_people)
