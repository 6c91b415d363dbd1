"""`par-run`'s outputs after a signal, a closed pipe, a full disk or an invalid argument."""

import itertools
import os
import resource
import shutil
import signal
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

from par_runtime import Recognizer, read_frames
from par_runtime.bundle import DEFAULT_BUNDLE
from par_runtime.cli.run import main as par_run
from par_runtime.sources import read_image
from support.commands import invoke_command, launch_par_run, parse_json_lines
from support.media import count_frames, make_numbered_frames, write_video

DEMO_FRAME_COUNT = 180
OUTPUT_OPTIONS = ["-o", "--video-out", "--events-out", "--mot-out", "--timeline-out", "--report"]


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_error_line(process):
    """Return the last line of standard error, asserting exit status 1 and no traceback."""
    _, stderr = process.communicate()
    assert process.returncode == 1
    assert "Traceback" not in stderr
    assert "ignored" not in stderr  # as in "Exception ignored in"
    return stderr.splitlines()[-1]


def launch_with_file_size_limit(max_bytes, *arguments):
    set_limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (max_bytes, max_bytes))
    return launch_par_run(*arguments, preexec_fn=set_limit)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_repeated_signal_leaves_complete_lines_and_a_matching_video(signal_number):
    """The pipe's buffer is far smaller than the demo's results, so the run cannot finish first."""
    arguments = "demo", "-o", "-", "--video-out", "a.mp4", "--timeline-out", "t.png"
    reset_handler = partial(signal.signal, signal_number, signal.SIG_DFL)
    with launch_par_run(*arguments, preexec_fn=reset_handler) as process:
        first_line = process.stdout.readline()
        process.send_signal(signal_number)
        process.send_signal(signal_number)
        records = parse_json_lines(first_line + process.stdout.read())
        stderr = process.stderr.read()
    assert process.returncode == 128 + signal_number
    assert "Traceback" not in stderr
    assert len(records) == count_frames("a.mp4") < DEMO_FRAME_COUNT
    assert Path("t.png").stat().st_size


def test_closed_pipe_ends_the_run_without_an_error_and_with_a_playable_video():
    with launch_par_run("demo", "-o", "-", "--video-out", "a.mp4") as process:
        process.stdout.readline()
        process.stdout.close()
        stderr = process.stderr.read()
    assert process.returncode == 1
    assert "pipe" not in stderr.lower()
    assert 0 < count_frames("a.mp4") < DEMO_FRAME_COUNT


def test_full_disk_leaves_complete_lines():
    process = launch_with_file_size_limit(9000, "demo", "-o", "a.jsonl")
    assert "a.jsonl" in read_error_line(process)
    assert len(parse_json_lines(Path("a.jsonl").read_text())) > 3


def test_full_disk_leaves_a_playable_video():
    process = launch_with_file_size_limit(600_000, "demo", "--video-out", "a.mp4")
    assert "a.mp4" in read_error_line(process)
    frames = read_frames("a.mp4")
    assert [next(frames).index for _ in range(30)] == list(range(30))


@pytest.mark.parametrize("option", ["-o", "--video-out", "--report"])
def test_failure_of_the_first_write_gives_a_one_line_error(option):
    write_video("clip.mp4", make_numbered_frames(3))
    assert "No space left" in read_error_line(launch_par_run("clip.mp4", option, "/dev/full"))


@pytest.mark.parametrize("option", OUTPUT_OPTIONS)
def test_no_input_is_overwritten_through_a_link(option):
    write_video("clip.mp4", make_numbered_frames(3))
    Path("boxes.txt").write_text("1,1,5,5,9,20\n")
    shutil.copytree(DEFAULT_BUNDLE, "bundle")
    input_arguments = "clip.mp4", "--boxes", "boxes.txt", "--model", "bundle"
    output_path = Path("out.png")
    for input_name in ("clip.mp4", "boxes.txt", "bundle/graph.onnx", "bundle/bundle.json"):
        original_data = Path(input_name).read_bytes()
        for create_link in (output_path.hardlink_to, output_path.symlink_to):
            create_link(input_name)
            result = invoke_command(par_run, *input_arguments, option, output_path)
            assert "may not replace an input" in result.stderr
            output_path.unlink()
        assert Path(input_name).read_bytes() == original_data


@pytest.mark.parametrize(
    "invalid_arguments",
    [
        ["absent.mp4"],
        ["demo", "--model", "absent"],
        ["demo", "--boxes", "absent.txt"],
        ["demo", "--fps", "0"],
        ["demo", "--show"],
        ["demo", "--mesh-out", "0.png/directory"],
    ],
    ids=" ".join,
)
def test_run_that_fails_to_start_preserves_existing_outputs(invalid_arguments, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    outputs = {option: Path(f"{index}.png") for index, option in enumerate(OUTPUT_OPTIONS)}
    for path in outputs.values():
        path.write_text("original")
    output_arguments = itertools.chain.from_iterable(outputs.items())
    result = invoke_command(par_run, *invalid_arguments, *output_arguments)
    assert result.exit_code == 1
    assert all(path.read_text() == "original" for path in outputs.values())


def test_file_names_need_not_be_utf8():
    stem = os.fsdecode(b"caf\xe9")
    write_video("clip.mp4", make_numbered_frames(3))
    Path("clip.mp4").rename(f"{stem}.mp4")
    outputs = {option: f"{stem}{index}.png" for index, option in enumerate(OUTPUT_OPTIONS)}
    outputs["--video-out"] = f"{stem}-annotated.mp4"
    with launch_par_run(f"{stem}.mp4", *itertools.chain(*outputs.items())) as process:
        assert process.wait() == 0, process.stderr.read()
    assert count_frames(outputs["--video-out"]) == 3
    assert read_image(Path(outputs["--timeline-out"])).size


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: bytearray(2**60),
        lambda: np.empty(2**60, np.uint8),
        lambda: cv2.resize(np.zeros((1, 1, 4)), (2**27, 2**27)),
    ],
    ids=["python", "numpy", "opencv"],
)
def test_failed_allocation_gives_a_one_line_error(monkeypatch, allocate):
    monkeypatch.setattr(Recognizer, "warmup", lambda *_: allocate())
    result = invoke_command(par_run, "demo", "-o", "a.jsonl")
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("Error: out of memory: ")


@pytest.mark.parametrize(("last_frame", "is_reported"), [(3, False), (4, True)])
def test_boxes_past_the_end_of_the_video_are_reported(last_frame, is_reported):
    write_video("clip.mp4", make_numbered_frames(3))
    Path("boxes.txt").write_text(f"1,1,5,5,9,20\n{last_frame},1,5,5,9,20\n")
    result = invoke_command(par_run, "clip.mp4", "--boxes", "boxes.txt", "-o", "a.jsonl")
    assert result.exit_code == 0
    message = "ends at frame 3, but --boxes continues to frame 4; unused rows: 1"
    assert (message in result.stderr) == is_reported
