"""The workflow for user data: run, correct the results, fine-tune, export, and run again."""

import json
import shutil

import numpy as np
import pytest

from par_export.cli import main as par_export
from par_runtime import Recognizer
from par_runtime.cli.run import main as par_run
from par_runtime.sources.source import DEMO_VIDEO
from par_train.checkpoints import load_checkpoint
from par_train.cli.evaluate import main as par_eval
from par_train.inference import TorchModel
from support.commands import invoke_command, parse_json_lines
from support.datasets import make_corrected_results, write_json_lines
from support.media import write_video
from support.paths import CHECKPOINT
from support.scenes import make_street_boxes
from support.training import get_training_error, run_training

GUARD_LABEL = "guard $1"  # Matplotlib gives "$" a special meaning.


def run_recognition(video_path, results_path, *options):
    result = invoke_command(par_run, video_path, "-o", results_path, *options)
    assert result.exit_code == 0, result.output
    return parse_json_lines(results_path.read_text())


def run_evaluation(model_path, results_path, output_directory):
    result = invoke_command(par_eval, model_path, "--data", results_path, "-o", output_directory)
    assert result.exit_code == 0, result.output
    return json.loads((output_directory / "scores.json").read_bytes())


def list_people(records):
    return [person for record in records for person in record["people"]]


def relabel_records(records):
    """Replace every label in place, and return the id of the person labelled `GUARD_LABEL`.

    That label can only be learned from appearance. The others rename existing classes.
    """
    people = list_people(records)
    walking_ids = [person["id"] for person in people if "walking" in person["actions"]]
    guard_id = max(set(walking_ids), key=walking_ids.count)
    for person in people:
        person["actions"] = ["en route" if "walking" in person["actions"] else "idle"]
        if person["id"] == guard_id:
            person["actions"].append(GUARD_LABEL)
    for record in records:
        record["global"] = {"öffentlich": 1}
        for group in record["groups"]:
            group["activities"] = "escort" if "walking together" in group["activities"] else "chat"
    return guard_id


def recognize_street_scene(model):
    recognizer = Recognizer(model)
    for time in range(4):
        boxes = make_street_boxes(time)
        scene = recognizer.from_boxes(boxes, time, size=(1280, 720), ids=[1, 2, 3])
    return scene


def test_new_labels_are_learned_exported_and_evaluated(tmp_path):
    data_directory = tmp_path / "site"
    data_directory.mkdir()
    video_path = shutil.copy(DEMO_VIDEO, data_directory / "hall.mp4")
    results_path = data_directory / "hall.jsonl"
    # In fp32, like the bundle exported below, so that both detect the same people.
    expected_records = run_recognition(video_path, results_path, "--precision", "float")
    guard_id = relabel_records(expected_records)
    write_json_lines(results_path, expected_records)

    options = ("--data", data_directory, "-o", tmp_path / "run", "--folds", 2)
    run_training("--init", CHECKPOINT, *options, "--activity-steps", 150, "--batch", 16)
    checkpoint_path = tmp_path / "run" / "edge.safetensors"
    bundle_directory = tmp_path / "bundle"
    options = ("-o", bundle_directory, "--precision", "fp32", "--no-engines")
    assert invoke_command(par_export, checkpoint_path, *options).exit_code == 0
    records = run_recognition(video_path, tmp_path / "new.jsonl", "--model", bundle_directory)

    is_correct = [
        set(person["actions"]) == set(expected_person["actions"])
        for record, expected_record in zip(records, expected_records, strict=True)
        for person, expected_person in zip(record["people"], expected_record["people"], strict=True)
    ]
    assert np.mean(is_correct) > 0.9
    guards = [person for person in list_people(records) if person["id"] == guard_id]
    assert np.mean([GUARD_LABEL in person["actions"] for person in guards]) > 0.9
    groups = [group for record in records for group in record["groups"]]
    assert {name for group in groups for name in group["activities"]} == {"escort", "chat"}
    assert {name for record in records for name in record["global"]} == {"öffentlich"}

    bundle_tables = run_evaluation(bundle_directory, results_path, tmp_path / "bundle-scores")
    checkpoint_tables = run_evaluation(checkpoint_path, results_path, tmp_path / "torch-scores")
    true_box_title, detected_box_title = (
        title for title in bundle_tables if title.endswith("frames")
    )
    assert "no test folder" in true_box_title
    assert "detected boxes" in detected_box_title
    for title, row in ((true_box_title, "model, with pixels"), (detected_box_title, "model")):
        assert bundle_tables[title][row] == pytest.approx(checkpoint_tables[title][row], abs=0.5)
        assert bundle_tables[title][row]["Fi"] > 90
    chart_path = tmp_path / "bundle-scores" / "site-true-boxes.png"
    assert chart_path.read_bytes().startswith(b"\x89PNG")


def test_unlabelled_heads_are_preserved_and_actions_may_be_empty(tmp_path, model):
    results_path = write_json_lines(tmp_path / "a.jsonl", make_corrected_results())
    arguments = ("--init", CHECKPOINT, "--data", results_path, "-o", tmp_path, "--folds", 0)
    arguments += ("--activity-steps", 150, "--batch", 16)

    assert "no video found" in run_training(*arguments).stderr

    scene = recognize_street_scene(TorchModel(load_checkpoint(tmp_path / "edge.safetensors")))
    initial_scene = recognize_street_scene(model)
    assert [list(person.actions) for person in scene.people] == [[], [], ["loitering"]]
    groups = [(group.members, *group.activities) for group in scene.groups]
    assert groups == [([1, 2], "walking together")]
    assert scene.collective.keys() == initial_scene.collective.keys()
    assert scene.global_activities == pytest.approx(initial_scene.global_activities, abs=0.1)

    write_json_lines(results_path, make_corrected_results(collective="moving"))
    assert "other settings or data" in get_training_error(*arguments)


def test_resized_video_and_annotated_video_are_rejected(tmp_path, demo):
    images = [frame.image for frame in demo[:4]]
    video_path = write_video(tmp_path / "in.mp4", images)
    run_recognition(video_path, tmp_path / "out.jsonl", "--video-out", tmp_path / "out.mp4")
    arguments = ("--init", CHECKPOINT, "--data", tmp_path, "-o", tmp_path / "run")

    write_video(video_path, [image[::2, ::2].copy() for image in images])
    assert "its labels are for (768, 432)" in get_training_error(*arguments)

    video_path.unlink()
    assert "has labels drawn on it" in get_training_error(*arguments)
