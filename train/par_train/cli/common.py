"""Options that the training commands share."""

from pathlib import Path

import click

data_option = click.option(
    "--data",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    required=True,
    help="A data set, a folder of them, or corrected results of par-run; may be repeated.",
)
smpl_option = click.option(
    "--smpl",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Your SMPL_NEUTRAL.pkl, which ROMP's weights need.",
)
