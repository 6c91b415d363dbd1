"""Dresses a body by moving and colouring its vertices."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .bodies import Body
from .geometry import (
    Colour,
    Floats,
    Mesh,
    compute_normals,
    make_ellipsoid,
    normalize_vectors,
    sum_adjacent_faces,
)

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Appearance:
    """Colours, and the cut: `inner` is a shirt that shows under an open jacket."""

    skin: Colour
    hair: Colour
    top: Colour
    trousers: Colour
    shoes: Colour
    inner: Colour | None = None
    backpack: Colour | None = None
    short_sleeves: bool = False
    long_hair: bool = False


def dress_body(body: Body, appearance: Appearance) -> Body:
    joints, rest = body.joints, body.mesh.vertices
    x, y, z = rest.T
    mirrored = np.column_stack([np.abs(x), y, z])
    arm = body.sum_bone_weights("upperarm", "lowerarm", "wrist", "finger", "metacarpal") > 0.5
    shoulder, elbow, wrist = joints["upperarm01.L"], joints["lowerarm01.L"], joints["wrist.L"]
    cuff = (
        0.25 * shoulder + 0.75 * elbow if appearance.short_sleeves else 0.12 * elbow + 0.88 * wrist
    )
    bare_arm = arm & ((mirrored - cuff) @ (cuff - shoulder) > 0)
    neck = joints["neck01"]
    bare_neck = (z > neck[2] + 0.5 * (y - neck[1]) - 0.005) & (np.abs(x) < 0.075)
    head = body.sum_bone_weights("head", "eye", "neck03") > 0.5
    shoes = z < joints["foot.L"][2] + 0.01
    hem = joints["root"][2] + (-0.03 if appearance.inner else 0.02)
    trousers = ~arm & ~shoes & (z < hem)
    top = ~(bare_arm | bare_neck | head | trousers | shoes)

    vertices = rest.copy()
    torso = top & ~arm
    front = ((neck[1] - y[torso]) / 0.05).clip(0, 1)[:, None]
    vertices[torso] += front * (_project_to_hull(rest[torso]) - rest[torso])
    vertices[torso, 1] = vertices[torso, 1].clip(min=y[torso].min() + 0.018)
    vertices = _drape_cloth(replace(body.mesh, vertices=vertices), 0.012 * top + 0.009 * trousers)
    seam = body.mesh.faces[top[body.mesh.faces].any(axis=1) & trousers[body.mesh.faces].any(axis=1)]
    vertices[seam, 2] = hem + 0.004 * top[seam]
    for side, half in (("L", x > 0), ("R", x < 0)):
        knee, ankle = joints[f"lowerleg01.{side}"], joints[f"foot.{side}"]
        shin = trousers & half & (z < knee[2] + 0.1)
        vertices[shin] = _widen_limb(vertices[shin], knee, ankle, 0.058)
        sleeve = top & arm & half
        upper, lower = joints[f"lowerarm01.{side}"], joints[f"wrist.{side}"]
        sleeve &= (rest - upper) @ (lower - upper) > 0
        vertices[sleeve] = _widen_limb(vertices[sleeve], upper, lower, 0.04)
        vertices[shoes & half] = _project_to_hull(rest[shoes & half])

    colours = np.ones_like(rest) * appearance.skin
    colours[top], colours[trousers], colours[shoes] = (
        appearance.top,
        appearance.trousers,
        appearance.shoes,
    )
    colours[vertices[:, 2] < 0.012] *= 0.6
    if appearance.inner:
        chest = torso & (y < neck[1] - 0.03)
        opening = ((0.035 + 0.04 * (z - hem) - np.abs(vertices[:, 0])) / 0.025 + 0.5).clip(0, 1)
        colours[chest] += opening[chest, None] * (appearance.inner - colours[chest])
    colours[top | trousers] *= 1 + 0.07 * _compute_creases(rest[top | trousers])[:, None]

    hair = _paint_head(body, appearance, colours, head)
    vertices += 0.014 * hair[:, None] * normalize_vectors(rest - joints["eye.L"] * (0, 0.3, 1))
    return _add_accessories(
        replace(body, mesh=Mesh(vertices, body.mesh.faces, colours)), appearance
    )


def _drape_cloth(mesh: Mesh, thickness: Floats) -> Floats:
    """Smooth the covered skin while holding it `thickness` out, so that cloth bridges hollows."""
    outward = compute_normals(mesh.vertices, mesh.faces)
    valence = sum_adjacent_faces(mesh.faces, np.ones((len(mesh.faces), 1)))
    vertices, covered = mesh.vertices.copy(), thickness > 0
    for step in range(36):
        smooth = sum_adjacent_faces(mesh.faces, vertices[mesh.faces].mean(axis=1)) / valence
        # The last passes only smooth, which removes the fine relief that holding out restores.
        if step < 30:
            gap = thickness - ((smooth - mesh.vertices) * outward).sum(axis=1)
            smooth += outward * np.maximum(gap, 0)[:, None]
        vertices[covered] = smooth[covered]
    return vertices


def _widen_limb(points: Floats, start: Floats, end: Floats, radius: float) -> Floats:
    """Push points out to at least `radius` from the line through `start` and `end`."""
    axis = normalize_vectors(end - start)
    radial = points - start - np.outer((points - start) @ axis, axis)
    gap = radius - np.linalg.norm(radial, axis=1, keepdims=True)
    return np.asarray(points + normalize_vectors(radial) * np.maximum(gap, 0))


def _project_to_hull(points: Floats) -> Floats:
    """Push points out from their middle to a padded convex hull, which hides the anatomy."""
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    planes = normalize_vectors(np.random.default_rng(0).normal(size=(600, 3)))
    plane_distances = (points - middle) @ planes.T
    filled = (plane_distances / (plane_distances.max(axis=0) + 0.004)).max(axis=1, keepdims=True)
    return np.asarray(middle + (points - middle) / filled)


def _compute_creases(points: Floats) -> Floats:
    """Mostly horizontal ripples of about unit size."""
    waves = np.random.default_rng(1).normal(size=(3, 16)) * [[22], [22], [55]]
    return np.asarray(np.sin(points @ waves + np.arange(16)).sum(axis=1) / 4)


def _paint_head(body: Body, appearance: Appearance, colours: Floats, head: Mask) -> Mask:
    """Paint hair, brows, eyes and lips into `colours`, and return where the hair is."""
    x, y, z = (body.mesh.vertices - body.joints["eye.L"] * (0, 1, 1)).T
    hairline = np.interp(y, [0.01, 0.045, 0.09, 0.13], [0.058, 0.015, 0.005, -0.065])
    ears = (np.abs(x) > 0.074) & (z < 0.02) & (y < 0.115)
    hair: Mask = head & ~ears & (z > hairline)
    face = head & (y < 0.01)
    brows = face & (np.abs(z - 0.019) < 0.005) & (np.abs(np.abs(x) - 0.032) < 0.022)
    colours[face & (np.hypot(x / 0.024, (z + 0.068) / 0.008) < 1)] *= (0.85, 0.66, 0.66)
    colours[hair | brows] = appearance.hair
    colours[body.sum_bone_weights("eye") > 0.5] = (62, 50, 46)
    return hair


def _add_accessories(body: Body, appearance: Appearance) -> Body:
    if appearance.long_hair:
        centre = body.joints["eye.L"] * (0, 1, 1) + (0, 0.11, -0.015)
        body = body.attach_mesh(
            make_ellipsoid(centre, (0.09, 0.08, 0.115), appearance.hair, 0.8), "head"
        )
    if appearance.backpack:
        centre = body.joints["spine01"] + (0, 0.13, -0.06)
        body = body.attach_mesh(
            make_ellipsoid(centre, (0.15, 0.09, 0.21), appearance.backpack, 0.6), "spine01"
        )
    return body
