"""The body stage: a posed mesh for each person."""

from typing import NamedTuple

import numpy as np

from par_runtime.core import Array, Arrays, Image, Mesh, Person, Stopwatch, wrap_offset
from par_runtime.pipeline.model import Model
from par_runtime.pipeline.preprocessor import copy_to_host
from par_runtime.preprocessing import Letterbox, crop_people


class Bodies(NamedTuple):
    outputs: Arrays  # of the mesh graph
    pelvises: Array  # [N, 2] in source pixels
    scales: Array  # [N, 1] in pixels per metre

    def attach_meshes(self, people: list[Person], faces: Array) -> None:
        """Set `mesh` and `keypoints` of each person."""
        keypoints = self.outputs["keypoints"][..., :2] * self.scales[:, None]
        keypoints = (keypoints + self.pelvises[:, None]).round(1).tolist()
        pelvises, scales = self.pelvises.tolist(), self.scales[:, 0].tolist()
        vertices, joints = self.outputs["vertices"], self.outputs["joints"]
        for row, person in enumerate(people):
            person.mesh = Mesh(vertices[row], joints[row], faces, tuple(pelvises[row]), scales[row])
            person.keypoints = list(map(tuple, keypoints[row]))


def estimate_bodies(
    model: Model,
    image: Image,
    boxes: Array,
    appearance: Array,
    letterbox: Letterbox,
    stopwatch: Stopwatch,
) -> Bodies:
    """For one or more `boxes`. Without a pose graph, `appearance` holds the body parameters.

    The first three parameters are the scale and the pelvis, relative to the crop or the input.
    """
    person_count = len(boxes)
    if crop_size := model.settings.body.crop_size:
        inputs, centres, half_extents = crop_people(
            copy_to_host(image), boxes, crop_size, letterbox.panorama
        )
        parameters = model.get_engine("pose").run(inputs, person_count)["parameters"]
        stopwatch.lap("pose")
    else:
        parameters = appearance.copy()
        centres, half_extents = letterbox.square
    scales = parameters[:, :1] * half_extents
    pelvises = parameters[:, 1:3] * half_extents + centres
    if letterbox.panorama:  # The box may have been wrapped, to start within the frame.
        for pelvis, box_centre in zip(pelvises, boxes[:, ::2].mean(1), strict=True):
            pelvis[0] = box_centre + wrap_offset(pelvis[0] - box_centre, letterbox.size[0])
    frame_centre = np.array(letterbox.size) / 2
    parameters[:, :3] = np.hstack([scales, pelvises - frame_centre]) / frame_centre.max()
    inputs = {"parameters": parameters, "mask": np.ones(person_count, np.float32)}
    bodies = Bodies(model.get_engine("mesh").run(inputs, person_count), pelvises, scales)
    stopwatch.lap("mesh")
    return bodies
