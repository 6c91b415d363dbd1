"""The set: a paved square in front of a row of shops. The camera looks along +y from x = y = 0."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from .geometry import Colour, Mesh, X, Y, Z, make_box, make_quad, merge_meshes, normalize_vectors

FRONT = 21.0
"""How far away the shop fronts are."""

BAY = 4.0
METAL = (62, 66, 70)
STONE = (196, 188, 174)


def make_plaza() -> Mesh:
    rng = np.random.default_rng(7)
    parts = [*_make_paving(rng), *_make_wall(rng)]
    awnings = [(70, 98, 84), (150, 64, 54), (206, 196, 172), (62, 82, 112), (150, 64, 54)]
    for index, awning in enumerate(awnings):
        parts += _make_shop(rng, (index - 2.5) * BAY + 0.6, awning, door=index % 2 == 0)
    for x in (-6.0, 2.0):
        parts += _make_planter(rng, x, FRONT - 1.5)
    for x in (-3.9, 5.0):
        parts += _make_bench(x, FRONT - 1.4)
    return merge_meshes(parts)


def _make_paving(rng: Generator) -> Iterator[Mesh]:
    yield make_quad((-14, 4, -0.004), 28 * X, 18 * Y, (134, 128, 120))
    for row in range(42):
        for column in range(-20, 20):
            band = row % 10 == 4
            colour = np.array((150, 146, 142) if band else (184, 176, 164))
            corner = (0.6 * column + 0.3 * (row % 2), 5 + 0.4 * row, 0)
            tint = rng.normal(0, 4.5) + rng.normal(0, 1, 3) + rng.normal(0, 2, (4, 1))
            yield make_quad(corner, 0.588 * X, 0.386 * Y, colour + tint)


def _make_wall(rng: Generator) -> Iterator[Mesh]:
    yield make_box((-12, FRONT + 0.004, 0), (24, 1, 6), (168, 156, 140))
    for row in range(17):
        for column in range(-15, 15):
            corner = (0.7 * column + 0.35 * (row % 2), FRONT, 0.3 * row)
            colour = np.array((150, 146, 140) if row == 0 else (214, 198, 174))
            yield make_quad(corner, 0.685 * X, 0.285 * Z, colour + rng.normal(0, 4))
    yield make_box((-12, FRONT - 0.12, 3.45), (24, 0.12, 0.16), STONE)


def _make_shop(rng: Generator, x: float, awning: Colour, door: bool) -> Iterator[Mesh]:
    width, height = 2.85, 2.7
    for pane in range(3):
        left, is_door = x + pane * width / 3, door and pane == 1
        sill = 0.05 if is_door else 0.55
        glass = np.array([(104, 116, 120)] * 2 + [(132, 156, 176)] * 2) + rng.normal(0, 9, (4, 1))
        yield make_quad((left, FRONT - 0.02, sill), width / 3 * X, (height - sill) * Z, glass)
        for edge in (left, left + width / 3):
            yield make_box((edge - 0.03, FRONT - 0.08, sill), (0.06, 0.08, height - sill), METAL)
        for level in (sill, 2.15, height):
            yield make_box((left, FRONT - 0.07, level - 0.03), (width / 3, 0.07, 0.06), METAL)
        if is_door:
            yield make_box((left + 0.12, FRONT - 0.12, 0.9), (0.03, 0.03, 0.4), STONE)
        yield make_box((left + 0.04, FRONT - 0.03, 3.95), (0.87, 0.03, 1.2), (100, 120, 138))
    stripe = (width + 0.3) / 15
    for index in range(15):
        corner = np.array([x - 0.15 + index * stripe, FRONT - 0.8, 2.75])
        colour = (226, 220, 206) if index % 2 else awning
        yield make_quad(corner, stripe * X, 0.8 * Y + 0.45 * Z, colour)
        yield make_quad(corner - 0.15 * Z, stripe * X, 0.15 * Z, colour)


def _make_planter(rng: Generator, x: float, y: float) -> Iterator[Mesh]:
    yield make_box((x - 0.8, y - 0.35, 0), (1.6, 0.7, 0.45), (160, 156, 148))
    yield make_box((x - 0.72, y - 0.28, 0.45), (1.44, 0.56, 0.25), (44, 62, 36))
    for _ in range(1200):
        spot = normalize_vectors(rng.normal(size=3)) * (0.35, 0.35, 0.3) + (
            x + rng.uniform(-0.5, 0.5),
            y,
            0.68,
        )
        first, second = 0.07 * normalize_vectors(np.eye(3)[:2] + rng.normal(0, 0.6, (2, 3)))
        yield make_quad(spot, first, second, np.array((88, 122, 60)) * rng.uniform(0.7, 1.25))


def _make_bench(x: float, y: float) -> Iterator[Mesh]:
    wood = (150, 108, 72)
    for slat in range(3):
        yield make_box((x, y + 0.15 * slat, 0.42), (1.8, 0.13, 0.04), wood)
        yield make_box((x, y + 0.44, 0.53 + 0.12 * slat), (1.8, 0.04, 0.09), wood)
    for leg in (x + 0.15, x + 1.6):
        yield make_box((leg, y + 0.02, 0), (0.05, 0.05, 0.42), METAL)
        yield make_box((leg, y + 0.48, 0), (0.05, 0.05, 0.85), METAL)
