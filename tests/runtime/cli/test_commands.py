import json
import shutil
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from par_runtime import read_frames
from par_runtime.cli import run
from support.commands import invoke_command, parse_json_lines
from support.media import count_frames, write_video

CLIP_FPS = 15
CLIP_FRAME_COUNT = 6


@pytest.fixture(scope="module")
def encoded_clip(tmp_path_factory, demo):
    images = [frame.image for frame in demo[95 : 95 + CLIP_FRAME_COUNT]]
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", images, fps=CLIP_FPS)


@pytest.fixture(autouse=True)
def clip(tmp_path, monkeypatch, encoded_clip):
    """clip.mp4, in a new working directory."""
    monkeypatch.chdir(tmp_path)
    return shutil.copy(encoded_clip, Path("clip.mp4"))


def invoke_par_run(*arguments):
    return invoke_command(run.main, *arguments)


def read_records(*arguments):
    """Run `par-run` with `-o -`, and return its records."""
    return parse_json_lines(invoke_par_run(*arguments, "-o", "-").stdout)


def select_person_fields(records, *fields):
    """Return, for each record, a tuple of `fields` for each person."""
    return [
        [tuple(person[field] for field in fields) for person in record["people"]]
        for record in records
    ]


def test_default_outputs_are_json_lines_and_a_browser_video_in_a_new_directory():
    result = invoke_par_run("clip.mp4")
    invoke_par_run("clip.mp4")
    run_directories = sorted(Path("runs").iterdir())
    assert len(run_directories) == 2
    for text in ("p50", "p95", "p99", "max", "backbone", "total", "within 1.6 ms", "wrote runs"):
        assert text in result.stderr
    assert result.stdout == ""

    records = parse_json_lines((run_directories[0] / "results.jsonl").read_text())
    assert [record["frame"] for record in records] == list(range(CLIP_FRAME_COUNT))
    assert {record["source"] for record in records} == {"clip.mp4"}

    video_path = run_directories[0] / "annotated.mp4"
    with av.open(str(video_path)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    video_data = video_path.read_bytes()
    assert video_data.index(b"moov") < video_data.index(b"mdat")
    frames = list(read_frames(video_path))
    expected_times = [index / CLIP_FPS for index in range(CLIP_FRAME_COUNT)]
    assert [frame.time for frame in frames] == pytest.approx(expected_times, abs=1e-3)
    difference = cv2.absdiff(frames[0].image, next(read_frames("clip.mp4")).image)
    assert np.median(difference) < 4  # The colours are preserved.
    assert (difference > 60).sum() > 400  # Annotations are drawn.


def test_standard_output_contains_only_json_lines():
    records = read_records("clip.mp4", "--report", "out/latency.json")
    assert [record["frame"] for record in records] == list(range(CLIP_FRAME_COUNT))
    assert json.loads(Path("out/latency.json").read_text())["frames"] == CLIP_FRAME_COUNT
    assert not Path("runs").exists()


def test_image_of_odd_size_is_padded_in_the_video(demo):
    cv2.imwrite("odd.png", demo[100].image[:431, :767])
    (record,) = read_records("odd.png", "--video-out", "odd.mp4")
    assert len(record["people"]) >= 6
    assert next(read_frames("odd.mp4")).image.shape == (432, 768, 3)


def test_mot_boxes_replace_the_detector():
    Path("boxes.txt").write_text("2,42,10,20,30,90,1\n")
    people = select_person_fields(read_records("clip.mp4", "--boxes", "boxes.txt"), "id", "box")
    assert people == [[], [(42, [10, 20, 40, 110])], [], [], [], []]


@pytest.mark.parametrize(
    "name", ["absent.mp4", "empty.mp4", "invalid.mp4", "invalid.jpg", "notes.txt", "directory"]
)
def test_invalid_source_gives_a_one_line_error_and_preserves_outputs(name):
    Path("empty.mp4").touch()
    Path("directory").mkdir()
    Path("notes.txt").write_text("1,2,3,4\n" * 500)
    for file_name in ("invalid.mp4", "invalid.jpg", "existing.jsonl"):
        Path(file_name).write_text("original")
    result = invoke_par_run(name, "-o", "existing.jsonl")
    assert result.exit_code == 1
    (error_line,) = result.stderr.splitlines()
    assert name in error_line
    assert Path("existing.jsonl").read_text() == "original"


@pytest.mark.parametrize("option", ["-o", "--video-out", "--report"])
def test_output_never_overwrites_the_input(clip, option):
    original_data = clip.read_bytes()
    result = invoke_par_run("clip.mp4", option, clip.resolve())
    assert result.exit_code == 1
    assert clip.read_bytes() == original_data


def test_mot_output_round_trips_through_the_boxes_option():
    fields = "id", "box", "score"
    expected = select_person_fields(read_records("clip.mp4", "--mot-out", "tracks.txt"), *fields)
    actual = select_person_fields(read_records("clip.mp4", "--boxes", "tracks.txt"), *fields)
    assert actual == expected
    assert len(expected[0]) > 5


def test_events_and_timeline_are_written():
    output_arguments = "--events-out", "-", "--timeline-out", "out/run.png"
    result = invoke_par_run("demo", "--start", 7, *output_arguments)
    events = parse_json_lines(result.stdout)
    assert {"person_came", "group_formed", "activity_ended"} <= {event["kind"] for event in events}
    assert "walking together" in {event.get("activity") for event in events}
    assert np.ptp(cv2.imread("out/run.png"), axis=2).mean() > 20
    assert not Path("runs").exists()


def test_multiple_sources_are_independent_and_one_may_fail(demo):
    write_video(Path("other.mp4"), [frame.image[:, :400] for frame in demo[:4]])
    Path("invalid.mp4").write_text("text")
    names = "clip.mp4", "invalid.mp4", "other.mp4"
    result = invoke_par_run(*names, "-o", "-", "--video-out", "out.mp4", "--mot-out", "out.txt")
    assert result.exit_code == 1
    assert "invalid.mp4: not a readable" in result.stderr
    assert "1 of 3 sources" in result.stderr
    all_records = parse_json_lines(result.stdout)
    for stream_index in (0, 2):
        expected = read_records(names[stream_index])
        actual = [record for record in all_records if record["stream"] == stream_index]
        for field in ("source", "people"):
            assert [record[field] for record in actual] == [record[field] for record in expected]
        assert count_frames(f"out-{stream_index}.mp4") == len(expected)
        assert Path(f"out-{stream_index}.txt").read_text().startswith("1,1,")


def test_each_source_gets_its_own_default_directory():
    invoke_par_run("clip.mp4", "clip.mp4")
    result_paths = Path().glob("runs/*/*.jsonl")
    record_counts = [len(parse_json_lines(path.read_text())) for path in result_paths]
    assert record_counts == [CLIP_FRAME_COUNT, CLIP_FRAME_COUNT]


def test_show_with_headless_opencv_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(cv2, "currentUIFramework", lambda: "")
    assert "pip install opencv-python" in invoke_par_run("clip.mp4", "--show").stderr
