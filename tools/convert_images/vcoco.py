"""V-COCO's action labels, joined to person boxes.

`vcoco_SPLIT.json` has every verb but no boxes. `instances_vcoco_SPLIT.json` has boxes, but only the
verbs that have an object. A person is joined if those verbs identify them within their image.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from par_runtime.core import Array
from tools.convert_images.writer import label_postures

SPLITS = ("trainval", "test")
MAX_CORNER_ERROR = 1.0  # pixels between a box and its copy in V-COCO
# By priority: someone who runs also has the verb `stand`.
POSTURE_BY_VERB = {
    "run": "running",
    "walk": "walking",
    "lay": "lying",
    "sit": "sitting",
    "stand": "standing",
}
ACTION_BY_VERB = {
    "talk_on_phone": "talking on the phone",
    "eat": "eating sth",
    "work_on_computer": "typing",
    "hold": "holding sth",
}
# V-COCO counts a grip on reins, handlebars or a mouse as holding, which the other sources do not.
AMBIGUOUS_HOLD_VERBS = {"ride", "work_on_computer"}


@dataclass
class _Agent:
    verbs: set[str] = field(default_factory=set)
    roles: set[str] = field(default_factory=set)  # those with an object, such as "sit instr"


@dataclass
class _BoxedAgent:
    roles: set[str] = field(default_factory=set)
    vehicle: str | None = None


def _convert_verbs(verbs: set[str], vehicle: str | None) -> dict[str, int]:
    labels = {action: int(verb in verbs) for verb, action in ACTION_BY_VERB.items()}
    if verbs & AMBIGUOUS_HOLD_VERBS:
        del labels[ACTION_BY_VERB["hold"]]
    postures = [posture for verb, posture in POSTURE_BY_VERB.items() if verb in verbs]
    if vehicle == "bicycle":
        return labels | label_postures(["cycling"])
    if not postures or ("ride" in verbs and vehicle is None):
        return labels
    return labels | label_postures(postures[:1])


class VCoco:
    def __init__(self, verb_directory: Path, box_directory: Path) -> None:
        self.test_image_ids: set[int] = set()
        # By image id, and then by annotation id or by box.
        self._agents: dict[int, dict[int, _Agent]] = defaultdict(lambda: defaultdict(_Agent))
        self._boxed_agents: dict[int, dict[tuple[float, ...], _BoxedAgent]] = defaultdict(
            lambda: defaultdict(_BoxedAgent)
        )
        for split in SPLITS:
            self._read_verbs(verb_directory / f"vcoco_{split}.json", is_test=split == "test")
            self._read_boxes(box_directory / f"instances_vcoco_{split}.json")

    def _read_verbs(self, path: Path, is_test: bool) -> None:
        for table in json.loads(path.read_bytes()):
            verb = table["action_name"]
            object_roles = table["role_name"][1:]  # The first role is the agent.
            object_ids = np.reshape(table["role_object_id"], (len(object_roles) + 1, -1))[1:]
            if is_test:
                self.test_image_ids.update(table["image_id"])
            for row in np.flatnonzero(table["label"]):
                agent = self._agents[table["image_id"][row]][table["ann_id"][row]]
                agent.verbs.add(verb)
                for role_index in np.flatnonzero(object_ids[:, row]):
                    agent.roles.add(f"{verb} {object_roles[role_index]}")

    def _read_boxes(self, path: Path) -> None:
        content = json.loads(path.read_bytes())
        for image_id, entry in zip(content["images"], content["annotations"], strict=True):
            pairs = zip(entry["boxes_h"], entry["actions"], entry["objects"], strict=True)
            for box, role_index, object_index in pairs:
                agent = self._boxed_agents[image_id][tuple(box)]
                role = content["classes"][role_index]
                agent.roles.add(role)
                if role == "ride instr":
                    agent.vehicle = content["objects"][object_index]

    def match_action_labels(self, image_id: int, corners: Array) -> dict[int, dict[str, int]]:
        """Return labels by index in `corners` [N, 2], the boxes' top left in original pixels."""
        agents = list(self._agents.get(image_id, {}).values())
        labels = {}
        if len(agents) == len(corners) == 1:
            labels[0] = _convert_verbs(agents[0].verbs, vehicle=None)
        for box, boxed_agent in self._boxed_agents.get(image_id, {}).items():
            errors = np.abs(corners - box[:2]).max(1)
            candidates = [
                _convert_verbs(agent.verbs, boxed_agent.vehicle)
                for agent in agents
                if agent.roles == boxed_agent.roles
            ]
            is_unambiguous = bool(candidates) and candidates.count(candidates[0]) == len(candidates)
            if is_unambiguous and errors.min() <= MAX_CORNER_ERROR:
                labels[int(errors.argmin())] = candidates[0]
        return labels
