"""The `par-label` command."""

from pathlib import Path

import click

from par_runtime.cli.common import EXISTING_DIRECTORY, Command, print_status, require_extra


@click.command(cls=Command)
@click.argument("directory", metavar="FOLDER", type=EXISTING_DIRECTORY)
@click.option(
    "--teacher", default="facebook/detr-resnet-50", show_default=True, help="A DETR model."
)
def main(directory: Path, teacher: str) -> None:
    """Write model-labelled person boxes for FOLDER/images to FOLDER/train.json."""
    require_extra(
        "teacher", "torch", "timm", "openpyxl", "matplotlib", "tensorboard", "transformers"
    )
    import torch

    from par_train.training.pseudo_labels import write_pseudo_labels

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    print_status(f"wrote {write_pseudo_labels(directory, teacher, device)}")
