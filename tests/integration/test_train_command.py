"""`par-train` with the `edge` preset."""

import os
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch

from par_train.checkpoints import load_checkpoint, save_checkpoint
from par_train.schema import VISUAL_ACTIONS
from par_train.training import RunContext
from support.datasets import write_training_data
from support.linear_regression import train_linear_regression
from support.paths import CHECKPOINT, ROOT
from support.training import get_training_error, read_scalars, run_training

SHORT_DETECTOR_STAGE = ("--detector-steps", 2, "--detector-batch", 4)
SMALL_ACTIVITY_BATCH = ("--batch", 4)
BACKBONE_WEIGHT = "backbone.head.weight"
RELATION_WEIGHT = "relation_network.correction.weight"


@pytest.fixture
def data_directory(tmp_path):
    return write_training_data(tmp_path / "data")


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "run"


def build_arguments(data_path, output_directory, *options, init_path=CHECKPOINT):
    arguments = ("edge", "--data", data_path, "-o", output_directory, "--init", init_path, *options)
    return list(map(str, arguments))


def load_trained_network(output_directory):
    return load_checkpoint(output_directory / "edge.safetensors")


def run_two_processes(module, *arguments):
    """Run `module` under `torchrun` on the CPU, and return its standard error."""
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command += ["--local-addr", "127.0.0.1", "--nproc-per-node", "2", "-m", module, *arguments]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(
        command, cwd=ROOT / "tests", env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_training_updates_every_part_and_records_its_data(
    data_directory, output_directory, network
):
    options = (*SHORT_DETECTOR_STAGE, *SMALL_ACTIVITY_BATCH, "--activity-steps", 2, "--folds", 1)
    run_training(*build_arguments(data_directory, output_directory, *options))

    trained_network = load_trained_network(output_directory)
    for name in (BACKBONE_WEIGHT, RELATION_WEIGHT, "heads.collective_head.0.weight"):
        assert trained_network.get_parameter(name).isfinite().all()
        assert not torch.equal(trained_network.get_parameter(name), network.get_parameter(name))
    record = trained_network.training_record["detector"]
    assert record["data"][0]["name"] == "figures"
    assert record["started_from"] == network.training_record["detector"]


def test_unlabelled_visual_actions_are_distilled_and_can_be_disabled(
    data_directory, output_directory, network
):
    options = (*SHORT_DETECTOR_STAGE, "--mute", "Typing", "--mute", "flying")
    result = run_training(*build_arguments(data_directory / "figures", output_directory, *options))

    assert "no label 'flying'" in result.stderr
    assert read_scalars(output_directory, "detector", "training/drift")[1] > 0
    initial_labels = network.settings.labels.visual_actions
    trained_labels = load_trained_network(output_directory).settings.labels.visual_actions
    assert trained_labels == initial_labels.disable_classes({"typing"}) != initial_labels


def test_action_labels_add_a_visual_action_head_that_is_disabled_until_validated(
    data_directory, output_directory, network, tmp_path
):
    table = "filename,label\n" + "".join(f"{index}.png,running\n" for index in range(4))
    (data_directory / "figures" / "actions.csv").write_text(table)
    network.backbone.visual_action_head = None
    network.architecture = replace(network.architecture, visual_action_count=0)
    network.settings = replace(
        network.settings,
        detection=replace(network.settings.detection, downscaled_view_size=None),
        labels=replace(network.settings.labels, visual_actions=None, visual_activities=()),
    )
    init_path = tmp_path / "without-visual-actions.safetensors"
    save_checkpoint(network, init_path)

    arguments = build_arguments(data_directory / "figures", output_directory, init_path=init_path)
    run_training(*arguments, *SHORT_DETECTOR_STAGE)

    trained_network = load_trained_network(output_directory)
    assert trained_network.backbone.visual_action_head is not None
    assert trained_network.settings.labels.visual_actions.disabled_classes == list(VISUAL_ACTIONS)


@pytest.mark.parametrize("options", [["--stage", "activity"], ["--fresh"]])
def test_missing_data_is_reported_before_training(data_directory, output_directory, options):
    arguments = build_arguments(data_directory / "figures", output_directory, *options)
    assert "activity stage needs" in get_training_error(*arguments)


def test_test_split_is_excluded_from_training(data_directory, output_directory):
    clip_directory = data_directory / "clips"
    for training_id, test_id in ((1, 5), (2, 6)):
        path = clip_directory / f"{training_id}_annotations.txt"
        path.rename(clip_directory / f"{test_id}_annotations.txt")
    arguments = build_arguments(clip_directory, output_directory)
    assert "outside the test splits" in get_training_error(*arguments)


def test_logs_have_training_and_validation_losses(data_directory, output_directory):
    options = (*SMALL_ACTIVITY_BATCH, "--activity-steps", 4, "--folds", 1)
    run_training(*build_arguments(data_directory / "clips", output_directory, *options))
    for tag in ("training/relation", "held-out/relation", "rate"):
        assert list(read_scalars(output_directory, "activity-fold-1", tag)) == [1, 2, 3, 4]


def test_new_heads_are_distilled_from_four_fold_models(data_directory, output_directory):
    options = (*SMALL_ACTIVITY_BATCH, "--fresh", "--activity-steps", 2)
    run_training(*build_arguments(data_directory / "clips", output_directory, *options))
    record = load_trained_network(output_directory).training_record
    assert record["activity"]["recipe"]["teachers"] == 4


def test_killed_command_resumes_to_the_weights_of_an_uninterrupted_one(data_directory, tmp_path):
    step_count = 60
    options = (*SMALL_ACTIVITY_BATCH, "--activity-steps", step_count, "--folds", 0)
    clip_directory = data_directory / "clips"
    arguments = build_arguments(clip_directory, tmp_path / "killed", *options)
    command = [sys.executable, "-m", "par_train", *arguments, "--save-seconds", "0"]
    # Floating-point sums depend on the thread count, and the other runs are in this process.
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    resume_path = tmp_path / "killed" / "activity.pt"
    with subprocess.Popen(command, env=environment) as process:
        while not resume_path.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert 0 < torch.load(resume_path)["step"] < step_count

    run_training(*arguments)
    run_training(*build_arguments(clip_directory, tmp_path / "uninterrupted", *options))

    actual_weights = load_trained_network(tmp_path / "killed").state_dict()
    expected_weights = load_trained_network(tmp_path / "uninterrupted").state_dict()
    torch.testing.assert_close(actual_weights, expected_weights, rtol=0, atol=0)


def test_two_processes_train_both_stages_and_only_one_reports(
    data_directory, output_directory, network
):
    options = (*SHORT_DETECTOR_STAGE, *SMALL_ACTIVITY_BATCH, "--activity-steps", 3, "--folds", 1)
    arguments = build_arguments(data_directory, output_directory, *options)

    stderr = run_two_processes("par_train", *arguments)

    assert stderr.count("wrote") == stderr.count("clips, held out") == 1
    trained_network = load_trained_network(output_directory)
    for name in (BACKBONE_WEIGHT, RELATION_WEIGHT):
        assert not torch.equal(trained_network.get_parameter(name), network.get_parameter(name))


def test_two_processes_with_half_a_batch_each_match_one_process(tmp_path):
    run_two_processes("support.linear_regression", str(tmp_path))
    expected_weight = train_linear_regression(RunContext(tmp_path / "one-process"))
    for rank in (0, 1):
        torch.testing.assert_close(torch.load(tmp_path / f"rank-{rank}.pt"), expected_weight)
