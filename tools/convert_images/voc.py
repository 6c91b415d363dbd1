"""PASCAL VOC 2012: boxes from its detection task, and actions from its action task."""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from tools.convert_images.writer import ImageRecord, Person, label_postures

TERMS = "PASCAL VOC 2012 (Everingham et al.): images under their Flickr owners' terms."
# The postures that each action leaves possible. `ridingbike` includes motorcycles.
POSTURES_BY_ACTION = {
    "running": ["running"],
    "walking": ["walking"],
    "ridingbike": ["cycling", "sitting"],
    "ridinghorse": ["sitting"],
    "usingcomputer": ["standing", "sitting", "lying"],
    "playinginstrument": ["walking", "standing", "sitting"],
    "reading": ["walking", "standing", "sitting", "lying"],
    "takingphoto": ["walking", "standing", "sitting", "lying"],
    "phoning": ["walking", "standing", "sitting", "cycling", "lying"],
}
HANDHELD_ACTIONS = {"phoning", "takingphoto"}


def _parse_number(element: ElementTree.Element, path: str) -> float:
    return float(element.findtext(path, "0"))


def _read_image(root: Path, name: str) -> ImageRecord | None:
    """Return None for a file that is not VOC's own: some copies have incomplete relabellings."""
    annotation = ElementTree.parse(root / "Annotations" / f"{name}.xml").getroot()
    if annotation.findtext("source/database") == "Unknown":
        return None
    people = []
    for element in annotation.iterfind("object[name='person']"):
        # Pixels count from 1, and both ends are inside the box.
        x, y = (_parse_number(element, f"bndbox/{axis}min") - 1 for axis in "xy")
        right, bottom = (_parse_number(element, f"bndbox/{axis}max") for axis in "xy")
        is_difficult = bool(_parse_number(element, "difficult"))
        people.append(Person([x, y, right - x, bottom - y], ignore=is_difficult))
    width, height = (int(_parse_number(annotation, f"size/{side}")) for side in ("width", "height"))
    return ImageRecord(f"{name}.jpg", (width, height), people)


def _convert_actions(actions: set[str]) -> dict[str, int]:
    labels = {
        "talking on the phone": int("phoning" in actions),
        "typing": int("usingcomputer" in actions),
    }
    if actions & HANDHELD_ACTIONS:
        labels["holding sth"] = 1
    for action, postures in POSTURES_BY_ACTION.items():
        if action in actions:
            return labels | label_postures(postures)
    return labels


def _read_action_images(root: Path, split: str) -> list[ImageRecord]:
    actions: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for action in POSTURES_BY_ACTION:
        for line in (root / "ImageSets/Action" / f"{action}_{split}.txt").read_text().splitlines():
            name, person_number, label = line.split()
            actions[name][int(person_number) - 1].update([action] if label == "1" else [])
    images = []
    for name, actions_by_index in actions.items():
        image = _read_image(root, name)
        if image is None or len(image.people) != len(actions_by_index):
            continue
        for index, person_actions in actions_by_index.items():
            image.people[index].action_labels = _convert_actions(person_actions)
        # Bystanders have no boxes, so no part of the image is background.
        image.people.append(Person([0, 0, *image.size], ignore=True))
        image.is_test = split == "val"
        images.append(image)
    return images


def read_images(root: Path) -> list[ImageRecord]:
    names = (root / "ImageSets/Main/trainval.txt").read_text().split()
    images = [image for name in names if (image := _read_image(root, name))]
    return images + _read_action_images(root, "train") + _read_action_images(root, "val")
