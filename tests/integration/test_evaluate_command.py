from par_train.cli.evaluate import main as par_eval
from support.commands import invoke_command
from support.datasets import write_jrdb


def test_par_eval_keeps_true_and_detected_boxes_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = invoke_command(par_eval, "--data", write_jrdb(tmp_path / "jrdb", [0, 2], images=True))
    true, detected = result.stdout.split("jrdb, test split, detected boxes, 8 frames")
    for row in ("with the true groups", "constant", "distance, cut at 0.6", "actions by class"):
        assert row in true
    assert "constant" not in detected
    (run_directory,) = (tmp_path / "runs").iterdir()
    names = {"scores.json", "jrdb-true-boxes.png", "jrdb-detected-boxes.png"}
    assert {path.name for path in run_directory.iterdir()} == names


def test_data_without_a_test_split_is_an_error(tmp_path):
    result = invoke_command(
        par_eval, "--data", write_jrdb(tmp_path / "jrdb", [0]), "-o", tmp_path / "out"
    )
    assert (result.exit_code, "no test split" in result.stderr) == (1, True)
