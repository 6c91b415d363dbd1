"""The `par-eval` command."""

import json
from pathlib import Path

import click

from par_runtime.cli.common import (
    DIRECTORY,
    Command,
    create_run_directory,
    engine_option,
    precision_option,
    print_status,
    require_extra,
)
from par_runtime.core import InputError, write_atomically
from par_runtime.pipeline import Model
from par_train.cli.common import data_option


def _load_model(path: Path | None, engine: str, precision: str) -> Model:
    if path is None or path.is_dir():
        return Model(path, engine, precision=precision)
    if precision == "int8":
        raise InputError("a checkpoint has no int8; export it first")
    require_extra("train", "torch", "timm")
    import torch

    from par_train.checkpoints import load_checkpoint
    from par_train.inference import TorchModel

    if engine == "tensorrt" or (engine == "cuda" and not torch.cuda.is_available()):
        raise InputError(f"PyTorch cannot run a checkpoint on {engine} here; export it first")
    on_gpu = engine != "cpu" and torch.cuda.is_available()
    return TorchModel(load_checkpoint(path).to("cuda" if on_gpu else "cpu"))


@click.command(cls=Command)
@click.argument(
    "path", metavar="[MODEL]", type=click.Path(exists=True, path_type=Path), required=False
)
@data_option
@click.option(
    "-o", "--output", type=DIRECTORY, help="For scores.json and plots.  [default: new, in runs/]"
)
@click.option(
    "--conditions", is_flag=True, help="Also at other frame rates, sizes, jitter and views."
)
@engine_option
@precision_option
def main(
    path: Path | None,
    data: list[Path],
    output: Path | None,
    conditions: bool,
    engine: str,
    precision: str,
) -> None:
    """Score a bundle or a checkpoint, by default the bundle that ships, on each test split."""
    require_extra("train", "openpyxl", "scipy", "matplotlib")
    from par_train.datasets import discover_datasets
    from par_train.evaluation import format_score_table, generate_score_tables

    datasets, scores = discover_datasets(data), {}
    with _load_model(path, engine, precision) as model:
        output_directory = output or create_run_directory("eval")
        output_directory.mkdir(parents=True, exist_ok=True)
        for title, table in generate_score_tables(model, datasets, output_directory, conditions):
            click.echo(format_score_table(title, table))
            scores[title] = table
    if not scores:
        reason_by_input = {"boxes": ", since it has no detector", "image": " with images"}
        reason = "".join(
            reason_by_input[input_name]
            for input_name in sorted(model.settings.input.required, reverse=True)
        )
        reason = reason if model.settings.labels.heads else ", since it has no classes"
        raise InputError(f"--data has no test split that this model can be scored on{reason}")
    with write_atomically(output_directory / "scores.json") as temporary:
        temporary.write_text(json.dumps(scores, indent=1, ensure_ascii=False) + "\n", "utf-8")
    print_status(f"wrote {output_directory}")
