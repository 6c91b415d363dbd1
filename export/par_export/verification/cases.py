"""Realistic inputs for each graph, with PyTorch's outputs for them."""

import itertools
from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np

from par_export.graph_variants import GraphVariant, list_graph_variants
from par_runtime.bundle import ReferenceCase, letterbox_reference_image
from par_runtime.core import MAX_PEOPLE, Array, Arrays, Size, generate_boxes
from par_runtime.preprocessing import Letterbox, crop_people
from par_runtime.recognition import RelationFeatureExtractor, build_membership, cluster_people
from par_runtime.sources import read_frames
from par_runtime.tracking import MotionHistory, RowAllocator
from par_train.inference import build_export_module
from par_train.models import AnyNetwork

DEMO_FRAME_SIZE = (768, 432)
REFERENCE_FRAME_INDEX = 100
REFERENCE_IMAGE_STRIDE = 2
DETECTION_TOP_K = 32
# The person counts of the cases that a bundle stores. Meshes are large, so they have fewer.
STORED_PERSON_COUNT = 20
STORED_BODY_COUNT = 3
HISTORY_STEPS = 20
HISTORY_FPS = 2
EXTREME_HISTORY_STEPS = 3
EXTREME_HISTORY_FPS = 30
STRIPE_PIXELS = 2
PER_FRAME_INPUTS = ("period", "extent")  # Padding does not zero them.


def load_reference_image() -> Array:
    """Return a subsampled frame of the demo clip."""
    frame = next(itertools.islice(read_frames("demo"), REFERENCE_FRAME_INDEX, None))
    return np.ascontiguousarray(frame.image[::REFERENCE_IMAGE_STRIDE, ::REFERENCE_IMAGE_STRIDE])


def _generate_extreme_images(shape: tuple[int, ...]) -> list[Array]:
    """Return a black image, a white one, vertical stripes and binary noise."""
    stripes = np.indices(shape)[-2] // STRIPE_PIXELS % 2
    noise = np.random.default_rng(0).integers(2, size=shape)
    masks = np.zeros(shape), np.ones(shape), stripes, noise
    return [np.array(255 * mask, np.uint8) for mask in masks]


class CaseGenerator:
    """It caches PyTorch's outputs, so `network` must not change while it is in use."""

    def __init__(self, network: AnyNetwork) -> None:
        self.image = load_reference_image()
        self._network = network
        self._settings = network.settings
        self._get_module = cache(partial(build_export_module, network))
        self._get_backbone_case = cache(self._create_backbone_case)
        self._get_pose_case = cache(self._create_pose_case)

    def create_case(self, graph_name: str, inputs: Arrays) -> ReferenceCase:
        """Run a graph in PyTorch. Unused entries of `inputs` are left out of the case."""
        module = self._get_module(graph_name)
        return ReferenceCase({name: inputs[name] for name in module.inputs}, module.run(inputs))

    def _create_backbone_case(
        self, size: Size, person_count: int, use_external_boxes: bool, is_blank: bool = False
    ) -> ReferenceCase:
        image = np.zeros_like(self.image) if is_blank else self.image
        boxes = generate_boxes(person_count, DEMO_FRAME_SIZE, 0)
        inputs = {
            "image": letterbox_reference_image(image, size),
            "given": Letterbox(DEMO_FRAME_SIZE, [size]).to_input(boxes),
            "use_given": np.full(1, use_external_boxes, np.float32),
        }
        return self.create_case("backbone", inputs)

    def _get_appearance(self, person_count: int) -> Array:
        size = self._settings.input.sizes[0]
        case = self._get_backbone_case(size, person_count, use_external_boxes=True)
        return case.expected["appearance"]

    def _create_relation_case_from_boxes(
        self, boxes_by_frame: Iterable[Array], fps: float
    ) -> ReferenceCase:
        """Return the case of the last frame. A box's row index is its track id."""
        lags = self._settings.motion.lags
        allocator = RowAllocator(max(lags))
        history = MotionHistory(lags, False)
        for frame_index, boxes in enumerate(boxes_by_frame):
            time = frame_index / fps
            rows = allocator.allocate_rows(range(len(boxes)), time)
            motion_inputs = history.update(rows, boxes, time, DEMO_FRAME_SIZE)
        # These are the inputs of every kind of relation network, of which each takes a subset.
        extractor = RelationFeatureExtractor(lags, self._network.architecture.has_layout_features)
        inputs = motion_inputs | extractor.extract(motion_inputs)
        inputs["appearance"] = self._get_appearance(len(boxes))
        inputs["mask"] = np.ones(len(boxes), np.float32)
        return self.create_case("graph", inputs)

    def _create_relation_case(self, person_count: int) -> ReferenceCase:
        """People enter at a constant rate, so their histories have every length."""
        boxes_by_frame = []
        for step in range(HISTORY_STEPS + 1):
            boxes = generate_boxes(person_count, DEMO_FRAME_SIZE, step / HISTORY_FPS)
            boxes_by_frame.append(boxes[: person_count * step // HISTORY_STEPS + 1])
        return self._create_relation_case_from_boxes(boxes_by_frame, HISTORY_FPS)

    def _create_extreme_relation_case(self) -> ReferenceCase:
        """Boxes from a pixel to a frame in size, at random positions. Half of them coincide."""
        rng = np.random.default_rng(0)
        boxes_by_frame = []
        for _ in range(EXTREME_HISTORY_STEPS):
            corners = rng.uniform(0, DEMO_FRAME_SIZE, (MAX_PEOPLE, 2))
            sizes = DEMO_FRAME_SIZE ** rng.uniform(size=(MAX_PEOPLE, 2))
            boxes = np.hstack([corners, corners + sizes])
            boxes[: MAX_PEOPLE // 2] = boxes[0]
            boxes_by_frame.append(boxes)
        return self._create_relation_case_from_boxes(boxes_by_frame, EXTREME_HISTORY_FPS)

    def _create_pose_case(self, person_count: int) -> ReferenceCase:
        crop_size = self._settings.body.crop_size
        assert crop_size is not None
        boxes = generate_boxes(person_count, DEMO_FRAME_SIZE, 0) / REFERENCE_IMAGE_STRIDE
        inputs, *_ = crop_people(self.image, boxes, crop_size, wrap=False)
        return self.create_case("pose", inputs)

    def _create_mesh_case(self, person_count: int) -> ReferenceCase:
        if self._settings.body.crop_size:
            parameters = self._get_pose_case(person_count).expected["parameters"]
        else:
            parameters = self._get_appearance(person_count)
        mask = np.ones(person_count, np.float32)
        return self.create_case("mesh", {"parameters": parameters, "mask": mask})

    def _create_heads_case(self, person_count: int) -> ReferenceCase:
        if self._settings.pipeline == "mesh":
            return self.create_case("dann", self._create_mesh_case(person_count).expected)
        outputs = self._create_relation_case(person_count).expected
        clusters = cluster_people(outputs["relation"], *self._settings.clustering.thresholds)
        inputs = {"nodes": outputs["nodes"], "membership": build_membership(clusters)}
        return self.create_case("dann", inputs)

    def _create_backbone_cases(self, size: Size, person_count: int) -> list[ReferenceCase]:
        external_case = self._get_backbone_case(size, person_count or 1, use_external_boxes=True)
        if "boxes" in self._settings.input.required:
            return [external_case]
        detection_case = self._get_backbone_case(
            size, DETECTION_TOP_K, use_external_boxes=False, is_blank=person_count == 0
        )
        return [detection_case, external_case]

    def create_cases(
        self, graph_name: str, size: Size | None, person_count: int
    ) -> list[ReferenceCase]:
        """Return a case for each kind of call that the runtime makes to a graph.

        No axis is ever empty, so a `person_count` of 0 gives a blank image or a row of padding.
        """
        if size is not None:
            return self._create_backbone_cases(size, person_count)
        case_factories: dict[str, Callable[[int], ReferenceCase]] = {
            "pose": self._get_pose_case,
            "mesh": self._create_mesh_case,
            "graph": self._create_relation_case,
            "dann": self._create_heads_case,
        }
        case = case_factories[graph_name](person_count or 1)
        if person_count > 0:
            return [case]
        padding = {
            name: value if name in PER_FRAME_INPUTS else np.zeros_like(value)
            for name, value in case.inputs.items()
        }
        return [self.create_case(graph_name, padding)]

    def create_stored_cases(self) -> dict[GraphVariant, list[ReferenceCase]]:
        """Return the cases that a bundle stores, for the runtime to verify its engines with."""
        cases = {}
        for name, size in list_graph_variants(self._settings, self._settings.backbone_sizes):
            is_mesh_graph = name in self._settings.mesh_graphs
            person_count = STORED_BODY_COUNT if is_mesh_graph else STORED_PERSON_COUNT
            cases[name, size] = self.create_cases(name, size, person_count)
        return cases

    def create_extreme_inputs(self, graph_name: str, size: Size | None) -> list[Arrays]:
        """Return valid inputs that cause large intermediate values in a graph."""
        if pixel_input := {"backbone": "image", "pose": "crops"}.get(graph_name):
            nominal_inputs = self.create_cases(graph_name, size, person_count=2)[0].inputs
            images = _generate_extreme_images(nominal_inputs[pixel_input].shape)
            return [nominal_inputs | {pixel_input: image} for image in images]
        if graph_name == "mesh" or self._settings.pipeline == "mesh":
            return []  # Its inputs are another graph's outputs, in metres.
        case = self._create_extreme_relation_case()
        if graph_name == "graph":
            return [case.inputs]
        one_cluster = np.zeros(MAX_PEOPLE, int)
        singletons = np.arange(MAX_PEOPLE)
        return [
            {"nodes": case.expected["nodes"], "membership": build_membership(clusters)}
            for clusters in (one_cluster, singletons)
        ]
