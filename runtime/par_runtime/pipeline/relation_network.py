"""The two engines of the relation pipeline."""

import numpy as np

from par_runtime.bundle import OnnxGraph
from par_runtime.core import MAX_PEOPLE, Array, Arrays
from par_runtime.pipeline.model import Model
from par_runtime.recognition import RelationFeatureExtractor, count_person_features

_ALL_PRESENT = np.ones(MAX_PEOPLE, np.float32)


def _create_extractor(graph: OnnxGraph, lags: tuple[float, ...]) -> RelationFeatureExtractor | None:
    """Return None for a graph that computes its own features, as all did before format 7."""
    if "person_features" not in graph.inputs:
        return None
    _, shape = graph.inputs["person_features"]
    has_layout = shape[1:] == (count_person_features(len(lags), has_layout=True),)
    return RelationFeatureExtractor(lags, has_layout)


class RelationNetwork:
    def __init__(self, model: Model) -> None:
        self._graph = model.get_engine("graph")
        self._heads = model.get_engine("dann")
        self._extractor = _create_extractor(self._graph.graph, model.settings.motion.lags)

    def encode_people(self, motion_inputs: Arrays, appearance: Array) -> tuple[Array, Array]:
        """Return the nodes [N, D] and affinities [N, N], given `MotionHistory.update`'s result."""
        person_count = len(appearance)
        if self._extractor is None:
            inputs = motion_inputs | {"mask": _ALL_PRESENT[:person_count]}
        else:
            inputs = self._extractor.extract(motion_inputs)
        inputs["appearance"] = appearance
        outputs = self._graph.run(inputs, person_count)
        return outputs["nodes"], outputs["relation"]

    def run_heads(self, nodes: Array, membership: Array) -> Arrays:
        """Return the probabilities of each classification head."""
        return self._heads.run({"nodes": nodes, "membership": membership}, len(nodes))
