"""Drawing a `Scene` on its frame."""

import cv2
import numpy as np

from par_runtime.bundle import Settings
from par_runtime.core import Array, Group, Mesh, Person, Scene, wrap_offset
from par_runtime.outputs.captions import Caption, draw_captions
from par_runtime.outputs.mesh_renderer import render_mesh
from par_runtime.outputs.style import TEXT_COLOUR, Colour

GROUP_COLOURS: list[Colour] = [
    (60, 200, 255),
    (255, 200, 90),
    (130, 230, 120),
    (220, 160, 255),
    (120, 150, 255),
    (220, 230, 110),
]
_DEFAULT_COLOUR: Colour = (235, 235, 235)  # for the scene and for people in no group
_DEFAULT_MESH_COLOUR: Colour = (255, 225, 200)
_SHADOW_COLOUR = TEXT_COLOUR

_MIN_FONT_SCALE = 0.42
_FRAME_SIDE_PER_SCALE = 1400  # pixels of the frame's shorter side
_LINE_WIDTH_PER_SCALE = 2  # pixels
_WIDE_BOX_PER_SCALE = 300  # pixels; a wider box has room for more labels
_GROUP_MARGIN_LINE_WIDTHS = 6
_MAX_GROUP_LABELS = 2
_MAX_WIDE_BOX_LABELS = 3

_CORNER_INDICES = np.array([[0, 1], [2, 1], [2, 3], [0, 3]])  # into x1, y1, x2, y2
_OUTWARD_SIGNS = np.array([-1, -1, 1, 1])


def _get_group_colour(group: Group) -> Colour:
    return GROUP_COLOURS[group.id % len(GROUP_COLOURS)]


class _Canvas:
    """A copy of a frame. On a panorama, each shape is drawn on both sides of the seam."""

    def __init__(self, image: Array, scene: Scene, is_panorama: bool) -> None:
        width, _ = scene.size
        self.image = image.copy()
        self.font_scale = max(_MIN_FONT_SCALE, min(scene.size) / _FRAME_SIDE_PER_SCALE)
        self.line_width = max(1, round(self.font_scale * _LINE_WIDTH_PER_SCALE))
        self._x_offsets = (-width, 0, width) if is_panorama else (0,)

    def draw_polygon(self, points: Array, colour: Colour, thickness: int) -> None:
        """Outline `points` [N, 2], with a shadow for contrast on a light background."""
        copies = np.array([points + np.array([x_offset, 0]) for x_offset in self._x_offsets])
        polygons = copies.round().astype(np.int32)
        shadows = polygons + self.line_width
        cv2.polylines(self.image, list(shadows), True, _SHADOW_COLOUR, thickness)
        cv2.polylines(self.image, list(polygons), True, colour, thickness)

    def draw_mesh(self, mesh: Mesh, colour: Colour) -> None:
        for x_offset in self._x_offsets:
            render_mesh(self.image, mesh, colour, x_offset)


class Annotator:
    """Draws meshes or boxes, group outlines and the top labels, with the posture first."""

    def __init__(self, settings: Settings, panorama: bool) -> None:
        label_sets = list(settings.labels.heads.values())
        if settings.labels.visual_actions:
            label_sets.append(settings.labels.visual_actions)
        self._postures = {name for labels in label_sets for name in labels.exclusive_classes}
        self._is_panorama = panorama

    def __call__(self, image: Array, scene: Scene) -> Array:
        """Return an annotated copy of `image`."""
        canvas = _Canvas(image, scene, self._is_panorama)
        member_colours = {
            member: _get_group_colour(group) for group in scene.groups for member in group.members
        }
        captions = []
        if scene_text := self._format_scene(scene):
            captions.append(Caption(scene_text, _DEFAULT_COLOUR, 0.0, 0.0, is_above=False))
        for group in scene.groups:
            captions.append(self._draw_group(canvas, group, scene))
        for person in sorted(scene.people, key=lambda person: person.box[3]):  # far to near
            if person.mesh:
                canvas.draw_mesh(person.mesh, member_colours.get(person.id, _DEFAULT_MESH_COLOUR))
        for person in sorted(scene.people, key=lambda person: person.id):
            colour = member_colours.get(person.id, _DEFAULT_COLOUR)
            if not person.mesh:
                corners = np.array(person.box)[_CORNER_INDICES]
                canvas.draw_polygon(corners, colour, canvas.line_width)
            captions.append(self._create_person_caption(person, colour, canvas.font_scale))
        draw_captions(canvas.image, captions, canvas.font_scale)
        return canvas.image

    def _format_labels(self, labels: dict[str, float], max_count: int) -> str:
        names = sorted(labels, key=lambda name: name not in self._postures)
        return ", ".join(names[:max_count])

    def _format_scene(self, scene: Scene) -> str | None:
        if not scene.people:
            return "nobody in view"
        collective_text = self._format_labels(scene.collective, max_count=1)
        global_text = ", ".join(scene.global_activities)
        text = " | ".join(filter(None, [collective_text, global_text]))
        return f"scene: {text}" if text else None

    def _draw_group(self, canvas: _Canvas, group: Group, scene: Scene) -> Caption:
        """Outline the convex hull of the members' boxes, and return the group's caption."""
        boxes_by_id = {person.id: person.box for person in scene.people}
        boxes = np.array([boxes_by_id[member] for member in group.members])
        if self._is_panorama:  # Move each member to the copy that is nearest to the first.
            width, _ = scene.size
            for box in boxes[1:]:
                x_offset = box[0] - boxes[0, 0]
                box[::2] += round(wrap_offset(x_offset, width) - x_offset)
        margin = _GROUP_MARGIN_LINE_WIDTHS * canvas.line_width
        padded_boxes = boxes + margin * _OUTWARD_SIGNS
        corners = padded_boxes[:, _CORNER_INDICES].reshape(-1, 2)
        hull = cv2.convexHull(corners.astype(np.int32)).reshape(-1, 2)
        colour = _get_group_colour(group)
        canvas.draw_polygon(hull, colour, canvas.line_width + 1)
        text = f"group {group.id}: {self._format_labels(group.activities, _MAX_GROUP_LABELS)}"
        return Caption(text, colour, corners[:, 0].mean(), corners[:, 1].max(), is_above=False)

    def _create_person_caption(self, person: Person, colour: Colour, font_scale: float) -> Caption:
        left, top, right, _ = person.box
        is_wide = right - left > _WIDE_BOX_PER_SCALE * font_scale
        labels = self._format_labels(person.actions, _MAX_WIDE_BOX_LABELS if is_wide else 1)
        return Caption(f"{person.id} {labels}", colour, (left + right) / 2, top, is_above=True)
