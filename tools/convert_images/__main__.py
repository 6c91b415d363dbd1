"""Usage: python -m tools.convert_images {coco,voc} --help"""

from pathlib import Path

import click

from tools.convert_images import coco, voc
from tools.convert_images.writer import write_dataset

DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
output_option = click.option(
    "-o", "--output", type=click.Path(file_okay=False, path_type=Path), required=True
)


@click.group()
def main() -> None:
    """Write train.json, val.json and people.csv, and a link to the images."""


@main.command("coco")
@click.option("--images", type=DIRECTORY, required=True, help="train2017, at any size.")
@click.option("--boxes", type=DIRECTORY, required=True, help="YOLO label files of all classes.")
@click.option("--keypoints", type=DIRECTORY, help="YOLO pose label files.")
@click.option(
    "--vcoco",
    type=DIRECTORY,
    nargs=2,
    help="The directories of vcoco_trainval.json and of instances_vcoco_trainval.json.",
)
@output_option
def convert_coco(
    images: Path, boxes: Path, keypoints: Path | None, vcoco: tuple[Path, Path] | None, output: Path
) -> None:
    """COCO train2017. V-COCO's test images become the test split."""
    write_dataset(coco.read_images(images, boxes, keypoints, vcoco), images, coco.TERMS, output)


@main.command("voc")
@click.argument("root", type=DIRECTORY)
@output_option
def convert_voc(root: Path, output: Path) -> None:
    """PASCAL VOC 2012, from ROOT/Annotations. Action/val becomes the test split."""
    write_dataset(voc.read_images(root), root / "JPEGImages", voc.TERMS, output)


if __name__ == "__main__":
    main()
