"""The `par-train` command."""

import math
from dataclasses import replace
from pathlib import Path

import click

from par_runtime.cli.common import DIRECTORY, FILE, Command, print_status, require_extra
from par_runtime.core import InputError
from par_train.cli.common import data_option, smpl_option
from par_train.schema import ABLATIONS, PRESETS, ActivitySchedule, disable_labels

STAGE_NAMES = ("detector", "mesh", "activity")
COUNT = click.IntRange(1)
POSITIVE_FLOAT = click.FloatRange(0, min_open=True)
MAX_SEED = 10**9
# At the preset's learning rate, a small data set would overwrite what --init has learned.
FINE_TUNING_LEARNING_RATE_DIVISOR = 3


def _resolve_activity_schedule(
    preset: str,
    has_trained_heads: bool,
    steps: int | None,
    batch_size: int | None,
    learning_rate: float | None,
    fold_count: int | None,
) -> ActivitySchedule:
    """Return the schedule of `preset`, overridden by the options that are not None."""
    default = PRESETS[preset].schedule
    default_learning_rate = default.learning_rate
    if has_trained_heads and preset != "mesh-gar":  # Its classifier is always trained anew.
        default_learning_rate /= FINE_TUNING_LEARNING_RATE_DIVISOR
    return replace(
        default,
        steps=steps,
        batch_size=batch_size or default.batch_size,
        learning_rate=learning_rate or default_learning_rate,
        folds=default.folds if fold_count is None else fold_count,
    )


@click.command(cls=Command)
@click.argument("preset", type=click.Choice(list(PRESETS)), required=False)
@data_option
@click.option(
    "-o",
    "--output",
    "output_directory",
    type=DIRECTORY,
    help="The output directory.  [default: runs/PRESET]",
)
@click.option(
    "--init", "init_path", type=FILE, help="Start from this checkpoint, not from ImageNet weights."
)
@smpl_option
@click.option("--fresh", "backbone_only", is_flag=True, help="Take only the backbone from --init.")
@click.option(
    "--stage",
    "requested_stage",
    type=click.Choice(STAGE_NAMES),
    help="Train only this stage; --init supplies the others.",
)
@click.option(
    "--ablation",
    "ablations",
    type=click.Choice(ABLATIONS),
    multiple=True,
    help="For par; may be repeated.",
)
@click.option("--detector-steps", type=COUNT, default=14_000, show_default=True)
@click.option("--detector-minutes", type=POSITIVE_FLOAT, help="The detector stage's time limit.")
@click.option(
    "--detector-batch",
    "detector_batch_size",
    type=COUNT,
    help="Crops a step in the detector stage.  [default: 128 on a GPU, else 12]",
)
@click.option(
    "--multi-scale", is_flag=True, help="Give the detector heads at strides 8, 16 and 32."
)
@click.option(
    "--compile", "compile_model", is_flag=True, help="Run the detector stage through torch.compile."
)
@click.option("--mesh-steps", type=COUNT, default=10_000, show_default=True)
@click.option(
    "--moving",
    "merge_moving_classes",
    is_flag=True,
    help="For mesh-gar: merge crossing and walking.",
)
@click.option("--activity-steps", type=COUNT, help="By default, derived from the amount of data.")
@click.option(
    "--batch",
    "batch_size",
    type=COUNT,
    help="Frames a step in the activity stage, over all processes.",
)
@click.option("--learning-rate", type=POSITIVE_FLOAT, help="The activity stage's learning rate.")
@click.option(
    "--folds",
    "fold_count",
    type=click.IntRange(0, 4),
    help="How many of the four cross-validation folds to run.",
)
@click.option(
    "--mute",
    "disabled_labels",
    multiple=True,
    metavar="LABEL",
    help="Never predict this label; may be repeated.",
)
@click.option("--seed", type=click.IntRange(0, MAX_SEED), default=0, show_default=True)
@click.option("--save-seconds", type=click.FloatRange(0), default=60, show_default=True)
def main(
    preset: str | None,
    data: list[Path],
    output_directory: Path | None,
    init_path: Path | None,
    smpl: Path | None,
    backbone_only: bool,
    requested_stage: str | None,
    ablations: tuple[str, ...],
    detector_steps: int,
    detector_minutes: float | None,
    detector_batch_size: int | None,
    multi_scale: bool,
    compile_model: bool,
    mesh_steps: int,
    merge_moving_classes: bool,
    activity_steps: int | None,
    batch_size: int | None,
    learning_rate: float | None,
    fold_count: int | None,
    disabled_labels: tuple[str, ...],
    seed: int,
    save_seconds: float,
) -> None:
    """Train a model. PRESET defaults to that of --init, or else to edge.

    Repeat the same command to resume a run that was interrupted.
    """
    require_extra("train", "torch", "timm", "openpyxl", "scipy", "matplotlib", "tensorboard")
    from par_train.checkpoints import save_checkpoint
    from par_train.datasets import discover_datasets
    from par_train.training import (
        DetectorOptions,
        RunContext,
        StageOptions,
        TrainingSchedule,
        init_distributed,
        initialize_network,
        plan_stages,
    )

    datasets = discover_datasets(data)
    network = initialize_network(preset, init_path, smpl, backbone_only, ablations, seed)
    preset = network.architecture.kind
    output_directory = output_directory or Path("runs", preset)
    checkpoint_path = output_directory / f"{preset}.safetensors"
    if init_path and init_path.resolve() == checkpoint_path.resolve():
        raise InputError(f"{checkpoint_path} would be replaced; name another output directory")

    has_trained_heads = "activity" in network.training_record
    options = StageOptions(
        detector_schedule=TrainingSchedule(detector_steps, detector_minutes or math.inf),
        mesh_schedule=TrainingSchedule(mesh_steps),
        activity_schedule=_resolve_activity_schedule(
            preset, has_trained_heads, activity_steps, batch_size, learning_rate, fold_count
        ),
        detector=DetectorOptions(detector_batch_size, multi_scale, compile_model),
        merge_moving_classes=merge_moving_classes,
    )
    with init_distributed() as distributed:
        run_context = RunContext(output_directory, seed, distributed, save_seconds)
        report = print_status if distributed.is_main_process else lambda message: None
        for stage in plan_stages(network, requested_stage, datasets, options, run_context, report):
            network = stage.run(network)
        network.settings = disable_labels(network.settings, disabled_labels, report)
        if distributed.is_main_process:
            save_checkpoint(network, checkpoint_path)
            report(f"wrote {checkpoint_path}")
