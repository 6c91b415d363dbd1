"""The settings that are stored with a model's weights, grouped by pipeline stage."""

from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Literal

from par_runtime.core import MAX_PEOPLE, Size
from par_runtime.preprocessing import Letterbox

FRAME_HEADS = ("global", "collective")
HEADS = ("actions", "activities", *FRAME_HEADS)
DISABLED_THRESHOLD = 2.0  # No probability reaches it, so the class is never predicted.


@dataclass(frozen=True)
class LabelSet:
    """The classes of one classification head, and the rule that selects the predicted ones."""

    names: tuple[str, ...]
    thresholds: tuple[float, ...]
    exclusive_classes: tuple[str, ...] = ()  # The most probable is predicted, unless disabled.
    allow_empty: bool = False  # If False, the most probable class is always predicted.

    @property
    def disabled_classes(self) -> list[str]:
        pairs = zip(self.names, self.thresholds, strict=True)
        return [name for name, threshold in pairs if threshold > 1]

    def disable_classes(self, names: Set[str]) -> LabelSet:
        """Return a copy in which the classes `names` are disabled."""
        thresholds = tuple(
            DISABLED_THRESHOLD if name in names else threshold
            for name, threshold in zip(self.names, self.thresholds, strict=True)
        )
        return replace(self, thresholds=thresholds)


@dataclass(frozen=True)
class ExternalDetector:
    """A bundle's `detector` graph, which detects people in place of the backbone."""

    name: str
    size: Size
    max_stretch: float  # the factor by which a tile's aspect ratio may change


@dataclass(frozen=True)
class InputSettings:
    sizes: tuple[Size, ...]  # of the backbone's input
    is_centred: bool = False  # If False, the frame is placed at the input's top left.
    required: tuple[str, ...] = ()  # "boxes" without a detector; "image" without motion features

    def create_letterbox(self, frame_size: Size, panorama: bool = False) -> Letterbox:
        return Letterbox(frame_size, self.sizes, panorama, self.is_centred)


@dataclass(frozen=True)
class DetectionSettings:
    threshold: float
    embedding_size: int  # length of a person's appearance embedding
    static_score_margin: float = 0.0  # added to `threshold` for a track that has never moved
    max_people: int = MAX_PEOPLE
    external_detector: ExternalDetector | None = None
    downscaled_view_size: Size | None = None  # the backbone's input for large people


@dataclass(frozen=True)
class MotionSettings:
    lags: tuple[float, ...]  # seconds into the past over which velocity is measured


@dataclass(frozen=True)
class ClusteringSettings:
    """The thresholds of `recognition.cluster_people`."""

    min_affinity: float
    eigenvalue_threshold: float
    min_peak_affinity: float = 0.0

    @property
    def thresholds(self) -> tuple[float, float, float]:
        return self.min_affinity, self.eigenvalue_threshold, self.min_peak_affinity


@dataclass(frozen=True)
class LabelSettings:
    heads: dict[str, LabelSet]
    smoothing_seconds: float = 0.5  # the longest time constant of affinities and global labels
    locomotion_classes: tuple[str, ...] = ()  # actions that are excluded for a motionless box
    visual_actions: LabelSet | None = None  # the classes that the backbone predicts from pixels
    visual_activities: tuple[str, ...] = ()  # group activities derived from `visual_actions`


@dataclass(frozen=True)
class BodySettings:
    has_mesh: bool = False  # whether the bundle has a `mesh` graph
    crop_size: Size | None = None  # the `pose` graph's input; None if the backbone gives poses


@dataclass(frozen=True)
class Settings:
    """`pipeline` is "relation" for PAR's relation network, and "mesh" for 3DMesh-GAR."""

    pipeline: Literal["relation", "mesh"]
    input: InputSettings
    detection: DetectionSettings
    motion: MotionSettings
    clustering: ClusteringSettings
    labels: LabelSettings
    body: BodySettings = BodySettings()

    @property
    def mesh_graphs(self) -> tuple[str, ...]:
        """The names of the graphs that estimate bodies, in execution order."""
        pose = ("pose",) if self.body.crop_size else ()
        return (*pose, "mesh") if self.body.has_mesh else pose

    @property
    def label_graphs(self) -> tuple[str, ...]:
        """The names of the graphs that classify, in execution order."""
        if self.pipeline == "relation":
            return "graph", "dann"
        return ("dann",) if self.labels.heads else ()

    @property
    def backbone_sizes(self) -> tuple[Size, ...]:
        view_size = self.detection.downscaled_view_size
        return (*self.input.sizes, view_size) if view_size else self.input.sizes

    def replace_heads(self, heads: dict[str, LabelSet]) -> Settings:
        return replace(self, labels=replace(self.labels, heads=heads))

    def replace_visual_actions(self, visual_actions: LabelSet | None) -> Settings:
        return replace(self, labels=replace(self.labels, visual_actions=visual_actions))

    def disable_visual_labels(self, names: Set[str]) -> Settings:
        """Return a copy that does not predict the classes `names` from pixels."""
        actions = self.labels.visual_actions
        activities = (name for name in self.labels.visual_activities if name not in names)
        labels = replace(
            self.labels,
            visual_actions=actions and actions.disable_classes(names),
            visual_activities=tuple(activities),
        )
        return replace(self, labels=labels)
