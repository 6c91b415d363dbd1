import json
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

from par_runtime import read_frames
from par_runtime.bench.timing import generate_frames, measure_latency
from par_runtime.bundle.reference_cases import TOLERANCE
from par_runtime.cli.bench import main as par_bench
from support.commands import invoke_command

ONE_CASE = "--frames", 3, "--people", 20, "--size", "640x480"


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _shorten_warmup(monkeypatch):
    measure_briefly = partial(measure_latency, warmup_frames=1)
    monkeypatch.setattr("par_runtime.cli.bench.measure_latency", measure_briefly)


@pytest.fixture
def fake_startup(monkeypatch):
    """Replace the subprocess that measures start-up."""
    summary = {"startup_seconds": 1.0, "peak_memory_mb": 100}
    monkeypatch.setattr("par_runtime.cli.bench.measure_startup", lambda *_: summary)


def test_one_command_gives_a_table_json_and_a_plot_of_both_sweeps():
    result = invoke_command(par_bench, "--frames", 2)
    assert result.exit_code == 0
    for word in ("p95", "1.6 ms", "frames a second", "launch", "memory", "3760x480", "passes"):
        assert word in result.stdout
    (run_directory,) = Path("runs").iterdir()
    report = json.loads((run_directory / "bench.json").read_text())
    person_counts = [case["people"] for case in report["by_people"]]
    assert (person_counts[0], person_counts[-1]) == (0, 64)
    assert {(640, 480), (3840, 2160), (3760, 480)} < {tuple(c["size"]) for c in report["by_size"]}
    assert all(case["people"] >= 3 for case in report["by_size"])
    assert report["hardware"]["cores"] and report["versions"]["numpy"] == np.__version__
    assert report["startup_seconds"] > 0 and report["peak_memory_mb"] > 20
    assert {check["graph"] for check in report["probe"]} == {"backbone", "graph", "dann"}
    assert (cv2.imread(str(run_directory / "bench.png")).std(2) > 30).mean() > 0.05  # coloured bars


def test_one_case_reports_every_stage_and_writes_only_what_is_asked():
    assert (
        invoke_command(par_bench, *ONE_CASE, "--report", "bench.json", "--budget", 9e9).exit_code
        == 0
    )
    report = json.loads(Path("bench.json").read_text())
    assert (report["frames"], report["people"]) == (3, 20) and "by_people" not in report
    assert all(percentiles["p50"] > 0 for percentiles in report["latency_ms"].values())
    assert [path.name for path in Path().iterdir()] == ["bench.json"]


@pytest.mark.usefixtures("fake_startup")
def test_a_missed_budget_has_its_own_status_and_the_results_are_kept():
    result = invoke_command(
        par_bench, *ONE_CASE, "--budget", "p50=0.001", "--plot", "out/bench.png"
    )
    assert result.exit_code == 3 and "over 0.001" in result.stderr
    assert Path("out/bench.png").exists()


@pytest.mark.parametrize("budget", ["0", "nan", "fast", "p42=1"])
def test_an_invalid_budget_is_rejected(budget):
    assert invoke_command(par_bench, "--budget", budget).exit_code == 2


@pytest.mark.usefixtures("fake_startup")
def test_an_engine_that_fails_verification_fails_the_run(monkeypatch):
    monkeypatch.setitem(TOLERANCE, "fp32", 1e-12)
    result = invoke_command(par_bench, *ONE_CASE, "--engine", "cpu")
    assert result.exit_code == 1 and "graph FAILS verification" in result.stdout


def test_any_size_gets_changing_frames(rng):
    size = tuple(rng.integers(20, 2000, 2).tolist())
    source = generate_frames(size)
    first, second = next(source), next(source)
    assert first.shape == (*size[::-1], 3) and (first != second).any()


@pytest.mark.no_gpu
def test_the_gpu_check_without_a_gpu_writes_each_cause_and_fails(monkeypatch):
    monkeypatch.setattr("par_runtime.bench.gpu_check.read_frames", partial(read_frames, end=0.2))
    result = invoke_command(par_bench, "--check-gpu")
    assert result.exit_code == 1 and "no GPU back end can run" in result.stderr
    (path,) = Path("runs").glob("*/gpu-check.json")
    report = json.loads(path.read_text())
    assert [check["status"] for check in report["back_ends"]] == ["unavailable"] * 4
    assert "no NVIDIA driver" in report["back_ends"][2]["error"]
    assert report["versions"]["numpy"] == np.__version__


def test_the_gpu_check_rejects_options_that_it_would_ignore():
    assert invoke_command(par_bench, "--check-gpu", "--people", 0).exit_code == 2
