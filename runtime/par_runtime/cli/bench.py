"""The `par-bench` command."""

import json
import math
from pathlib import Path

import click
from tqdm import tqdm

from par_runtime.bench import (
    DEFAULT_FRAME_SIZE,
    FRAME_SIZES,
    PERSON_COUNTS,
    Summary,
    Workload,
    check_gpu,
    describe_environment,
    format_gpu_check,
    format_report,
    measure_latency,
    measure_startup,
    render_report,
    verify_loaded_engines,
)
from par_runtime.cli.common import (
    FILE,
    Command,
    create_run_directory,
    engine_option,
    list_bundle_files,
    model_option,
    parse_size,
    precision_option,
    print_status,
    validate_output_paths,
)
from par_runtime.core import MAX_PEOPLE, PERCENTILE_NAMES, EngineError, Size
from par_runtime.pipeline import Model

MISSED_BUDGET_STATUS = 3  # Errors exit with 1, and usage errors with 2.
SWEEP_FRAME_FRACTION = 1 / 3


def parse_budget(text: str) -> tuple[str, float]:
    """Parse [PERCENTILE=]MS."""
    percentile, _, ms = text.rpartition("=")
    percentile = percentile or "p99"
    if percentile not in PERCENTILE_NAMES or not 0 < float(ms) < math.inf:
        raise ValueError(f"{text!r} is not a budget such as 1.6 or p50=0.8")
    return percentile, float(ms)


def _run_sweeps(model: Model, workload: Workload, frame_count: int) -> Summary:
    cases = [("by_people", workload._replace(person_count=count)) for count in PERSON_COUNTS]
    cases += [("by_size", workload._replace(size=size)) for size in FRAME_SIZES]
    sweeps: Summary = {"by_people": [], "by_size": []}
    for sweep, case in tqdm(cases, leave=False, disable=None):
        sweeps[sweep].append(measure_latency(model, case, frame_count))
    return sweeps


def _write_file(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    print_status(f"wrote {path}")


def _write_json(path: Path, results: Summary) -> None:
    _write_file(path, json.dumps(results, indent=2).encode() + b"\n")


def _run_gpu_check(bundle: Path | None, frame_count: int, report: Path | None) -> None:
    results = check_gpu(bundle, frame_count)
    click.echo(format_gpu_check(results))
    _write_json(report or create_run_directory("gpu-check") / "gpu-check.json", results)
    statuses = {result["status"] for result in results["back_ends"]}
    if "FAILED" in statuses:
        raise EngineError("a GPU back end failed the check")
    if "passed" not in statuses:
        raise EngineError("no GPU back end can run here")


def _enforce_budgets(results: Summary, budgets: list[tuple[str, float]]) -> None:
    total = results["latency_ms"]["total"]
    missed = [
        f"{name} is {total[name]:g} ms, over {ms:g}" for name, ms in budgets if total[name] > ms
    ]
    if missed:
        print_status("; ".join(missed))
        raise SystemExit(MISSED_BUDGET_STATUS)


@click.command(cls=Command)
@model_option
@engine_option
@precision_option
@click.option("--size", type=parse_size, metavar="WxH", help="[default: 1280x720]")
@click.option(
    "--people",
    type=click.IntRange(0, MAX_PEOPLE),
    help="Track this many synthetic boxes in place of the people detected.",
)
@click.option("--mesh", is_flag=True, help="With a body for each person.")
@click.option("--pinned", is_flag=True, help="With the frames in page-locked memory.")
@click.option(
    "--check-gpu",
    "gpu_check",
    is_flag=True,
    help="Compare each GPU back end with the CPU, time it, and write a report for a bug.",
)
@click.option("--frames", type=click.IntRange(1), default=300, show_default=True)
@click.option(
    "--sweep/--no-sweep",
    default=None,
    help="Also time 0 to 64 people and five sizes. It is on unless --size or --people is given.",
)
@click.option(
    "--budget",
    "budgets",
    type=parse_budget,
    multiple=True,
    metavar="[PERCENTILE=]MS",
    help="Exit with 3 if a frame's p99, or the percentile named, is longer. May be repeated.",
)
@click.option("--report", type=FILE, help="The results, as JSON.")
@click.option("--plot", type=FILE, help="The results, as PNG.")
def main(
    model: Path | None,
    engine: str,
    precision: str,
    size: Size | None,
    people: int | None,
    mesh: bool,
    pinned: bool,
    gpu_check: bool,
    frames: int,
    sweep: bool | None,
    budgets: list[tuple[str, float]],
    report: Path | None,
    plot: Path | None,
) -> None:
    """Time whole frames of the rendered demo clip, from host memory to the finished scene.

    With neither --report nor --plot, a sweep writes both to a new directory under runs/.
    """
    validate_output_paths([path for path in (report, plot) if path], list_bundle_files(model))
    if gpu_check:
        has_workload = size or people is not None or mesh or pinned or sweep
        if has_workload or budgets or plot or (engine, precision) != ("auto", "auto"):
            raise click.UsageError("--check-gpu takes only --model, --frames and --report")
        _run_gpu_check(model, frames, report)
        return
    if sweep is None:
        sweep = size is None and people is None
    workload = Workload(size or DEFAULT_FRAME_SIZE, people, mesh, pinned)
    with Model(model, engine, precision=precision) as loaded_model:
        if people is None and "boxes" in loaded_model.settings.input.required:
            raise click.UsageError("this model has no detector, so it needs --people")
        results = measure_latency(loaded_model, workload, frames) | describe_environment()
        if sweep:
            results |= _run_sweeps(loaded_model, workload, math.ceil(frames * SWEEP_FRAME_FRACTION))
        results["probe"] = verify_loaded_engines(loaded_model)
    results |= measure_startup(
        {"bundle": model, "engine": engine, "precision": precision}, workload
    )
    click.echo(format_report(results))

    if sweep and not report and not plot:
        try:
            run_directory = create_run_directory("bench")
            report, plot = run_directory / "bench.json", run_directory / "bench.png"
        except OSError as error:
            print_status(f"saving nothing: {error}")
    if report:
        _write_json(report, results)
    if plot:
        _write_file(plot, render_report(results))
    if any(check["error"] > check["allowed"] for check in results["probe"]):
        raise EngineError("an engine fails verification")
    _enforce_budgets(results, budgets)
