"""Who is in the clip, where they are and what they do."""

from dataclasses import dataclass, replace

from .bodies import Body, Physique
from .clothes import Appearance
from .geometry import Mesh, Z, build_rotation
from .motion import Stand, Walk


@dataclass(frozen=True)
class Character:
    """`start` is a point on the ground; `heading` is 0 towards the camera and 90 to its right."""

    physique: Physique
    appearance: Appearance
    start: tuple[float, float]
    heading: float
    action: Walk | Stand

    def build_mesh(self, body: Body, time: float) -> Mesh:
        vertices = body.skin_vertices(self.action.pose(body, time))
        return replace(
            body.mesh, vertices=vertices @ build_rotation(Z, self.heading).T + (*self.start, 0)
        )


CHARACTERS = (
    # A pair walks side by side, on a diagonal so that neither hides the other.
    Character(
        Physique(1.81, gender=0, muscle=0.6),
        Appearance(
            skin=(214, 164, 134),
            hair=(58, 42, 32),
            top=(44, 66, 108),
            trousers=(168, 148, 116),
            shoes=(66, 46, 34),
            inner=(226, 226, 222),
        ),
        start=(-5.3, 15.6),
        heading=53,
        action=Walk(1.2, phase=0.1, glance=-30),
    ),
    Character(
        Physique(1.68, gender=1, weight=0.45),
        Appearance(
            skin=(226, 180, 152),
            hair=(112, 70, 40),
            top=(182, 48, 50),
            trousers=(44, 54, 82),
            shoes=(226, 224, 218),
            long_hair=True,
        ),
        start=(-5.98, 15.27),
        heading=53,
        action=Walk(1.2, phase=0.45, glance=30),
    ),
    # Three people face each other and take turns to speak.
    Character(
        Physique(1.77, gender=0, weight=0.7),
        Appearance(
            skin=(138, 94, 68),
            hair=(28, 24, 24),
            top=(222, 224, 228),
            trousers=(56, 76, 110),
            shoes=(44, 38, 36),
            short_sleeves=True,
        ),
        start=(-2.55, 7.75),
        heading=93,
        action=Stand(0.1, speaks=((-1, 4.5), (9.5, 13))),
    ),
    Character(
        Physique(1.65, gender=1, weight=0.6),
        Appearance(
            skin=(204, 154, 120),
            hair=(36, 28, 26),
            top=(216, 160, 50),
            trousers=(42, 42, 48),
            shoes=(98, 62, 42),
            long_hair=True,
        ),
        start=(-2.22, 8.45),
        heading=12,
        action=Stand(0.5, speaks=((6.5, 10.5),), glance=28),
    ),
    Character(
        Physique(1.75, gender=0, weight=0.4, age=0.9),
        Appearance(
            skin=(222, 172, 146),
            hair=(132, 128, 124),
            top=(58, 100, 80),
            trousers=(78, 76, 80),
            shoes=(52, 40, 34),
            inner=(190, 206, 226),
        ),
        start=(-1.53, 7.9),
        heading=-85,
        action=Stand(0.8, speaks=((2.5, 7.5),)),
    ),
    # One person waits alone.
    Character(
        Physique(1.7, gender=1, weight=0.5, muscle=0.4),
        Appearance(
            skin=(164, 114, 84),
            hair=(30, 24, 24),
            top=(52, 130, 160),
            trousers=(50, 48, 58),
            shoes=(222, 220, 214),
            long_hair=True,
            short_sleeves=True,
        ),
        start=(4.0, 12.4),
        heading=-25,
        action=Stand(0.3, glance=40),
    ),
    # One person walks the other way.
    Character(
        Physique(1.84, gender=0, weight=0.55),
        Appearance(
            skin=(208, 160, 126),
            hair=(44, 34, 28),
            top=(196, 96, 44),
            trousers=(46, 56, 78),
            shoes=(40, 40, 44),
            backpack=(48, 50, 56),
        ),
        start=(4.1, 16.2),
        heading=-92,
        action=Walk(1.05, phase=0.7),
    ),
)
