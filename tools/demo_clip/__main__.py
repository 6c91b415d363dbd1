"""Render the clip that `par-run demo` plays.

Run from the repository root:

    python -m tools.demo_clip [-o CLIP.mp4] [--truth BOXES.txt]

It needs `pip install anny moderngl av numpy opencv-python-headless` and OpenGL 3.3 through EGL.
Mesa's software driver is enough (Debian: libegl-dev, libgl-dev, libgl1-mesa-dri). The first run
takes a minute or two longer while Anny fills its cache.

The bodies come from Anny (NAVER Corp., Apache-2.0), which builds on MakeHuman's CC0 assets.
"""

import argparse
from pathlib import Path

import av

from .bodies import make_body
from .camera import HEIGHT, WIDTH, compute_bounding_box
from .cast import CHARACTERS
from .clothes import dress_body
from .geometry import merge_meshes
from .plaza import make_plaza
from .renderer import Renderer

FPS = 15
SECONDS = 12
DEFAULT_OUTPUT = Path("runtime/par_runtime/assets/demo.mp4")
# One encoder thread keeps the bytes independent of the number of cores.
X264_OPTIONS = {"crf": "17", "preset": "slow", "threads": "1"}


def render(output: Path) -> list[str]:
    """Write the clip and return its true boxes, hidden parts included, as MOT rows."""
    rows = []
    with av.open(output, "w", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", rate=FPS, options=X264_OPTIONS)
        stream.width, stream.height, stream.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        renderer, plaza = Renderer(), make_plaza()
        bodies = [
            (character, dress_body(make_body(character.physique), character.appearance))
            for character in CHARACTERS
        ]
        for index in range(FPS * SECONDS):
            people = [character.build_mesh(body, index / FPS) for character, body in bodies]
            image = renderer.draw(merge_meshes([*people, plaza]))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
            for identity, person in enumerate(people, start=1):
                if box := compute_bounding_box(person.vertices):
                    edges = ",".join(f"{value:.1f}" for value in box)
                    rows.append(f"{index + 1},{identity},{edges},1,-1,-1,-1\n")
        container.mux(stream.encode())
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tools.demo_clip",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "-o", "--output", type=Path, default=DEFAULT_OUTPUT, help="MP4 to write (%(default)s)"
    )
    parser.add_argument(
        "--truth", type=Path, metavar="FILE", help="write the true boxes (MOT, frames from 1)"
    )
    args = parser.parse_args()
    for path in (args.output, args.truth):
        if path and not path.parent.is_dir():
            parser.error(f"no such directory: {path.parent}")
    rows = render(args.output)
    if args.truth:
        args.truth.write_text("".join(rows))


if __name__ == "__main__":
    main()
