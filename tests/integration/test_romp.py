import json
import os

import cv2
import pytest
import torch

from par_export.cli import main as par_export
from par_runtime import BundleError, Model, Recognizer
from par_runtime.bundle.manifest import Bundle
from par_runtime.bundle.reference_cases import TOLERANCE
from par_runtime.cli.bench import main as par_bench
from par_runtime.cli.run import main as par_run
from par_runtime.engines import tensorrt_plans
from par_runtime.preprocessing.letterbox import Letterbox
from par_train.checkpoints import load_checkpoint, load_weights
from par_train.cli.evaluate import main as par_eval
from par_train.cli.train import main as par_train
from par_train.inference import TorchModel
from support.commands import invoke_command
from support.fake_smpl import make_smpl_arrays, write_romp, write_smpl
from support.media import write_video


@pytest.fixture(scope="module")
def files(tmp_path_factory, demo):
    """ROMP, SMPL, and Collective Activity's layout with one frame a clip: crossing and jogging."""
    directory, image = tmp_path_factory.mktemp("romp"), demo[100].image
    write_smpl(directory / "smpl.pkl", make_smpl_arrays())
    write_romp(directory / "romp.pkl", Letterbox((768, 432), [(512, 512)], centred=True)(image))
    for number, action, frame in ((1, 2, 100), (5, 2, 100), (46, 8, 104), (50, 8, 104)):
        (clip := directory / "collective" / f"seq{number:02}").mkdir(parents=True)
        cv2.imwrite(str(clip / "frame0001.jpg"), demo[frame].image)
        (clip / "annotations.txt").write_text(f"1\t10\t10\t30\t80\t{action}\t1\n")
    return directory


def test_romp_weights_predict_bodies_and_no_labels(files, demo):
    model = TorchModel(load_weights(files / "romp.pkl", files / "smpl.pkl"))
    scene = Recognizer(model, mesh=True)(demo[100].image)
    assert scene.people and not scene.collective and "dann" not in model.engines
    for person in scene.people:
        projected_joints = person.mesh.in_pixels(person.mesh.joints)
        assert (projected_joints.min(0) + projected_joints.max(0))[0] == pytest.approx(
            sum(person.box[::2]), abs=1
        )
    low_threshold_scene = Recognizer(model, threshold=1e-3)(demo[100].image)
    assert 6 < len(low_threshold_scene.people) <= 64


def test_other_pickles_and_a_missing_smpl_file_are_rejected(files, tmp_path):
    class CodeExecutingObject:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    assert "--smpl" in invoke_command(par_export, files / "romp.pkl").output
    for content, cause in (
        ({"weights": CodeExecutingObject()}, "nor ROMP's tensors"),
        ({"final_layers.2.2.weight": torch.zeros(1)}, "HRNet"),
    ):
        torch.save(content, tmp_path / "other.pkl")
        with pytest.raises(BundleError, match=cause):
            load_weights(tmp_path / "other.pkl", files / "smpl.pkl")
    assert not (tmp_path / "ran").exists()


def test_from_romp_through_training_and_engines_to_a_scene(files, rtx, demo, tmp_path, monkeypatch):
    data, bundle = files / "collective", tmp_path / "bundle"
    start = "--init", files / "romp.pkl", "--smpl", files / "smpl.pkl"
    trained = invoke_command(par_train, *start, "--data", data, "--moving", "-o", tmp_path)
    assert "collective: jogging, moving" in trained.output
    checkpoint = tmp_path / "mesh-gar.safetensors"
    assert load_checkpoint(checkpoint).training_record["activity"]["recipe"]["steps"] == 80 * 2
    clip = write_video(tmp_path / "clip.mp4", [frame.image for frame in demo[::18]])
    # Random weights amplify rounding, and are rejected. This checks only the build.
    monkeypatch.setattr("par_export.quantization.backbone.MAX_QUANTIZATION_ERROR", 100)
    monkeypatch.setitem(TOLERANCE, "int8", 1)
    monkeypatch.setitem(TOLERANCE, "uint8", 1)
    exported = invoke_command(par_export, checkpoint, "-o", bundle, "--calibrate", clip)
    assert exported.exit_code == 0, exported.output
    for name, size in (("backbone", (512, 512)), ("mesh", None), ("dann", None)):
        graph = Bundle(bundle).load_graph(name, "fp16", size)
        for target in (tensorrt_plans.TURING, tensorrt_plans.AMPERE_AND_LATER):
            assert (
                len(
                    next(
                        tensorrt_plans.read_saved_plans(
                            bundle, tensorrt_plans.get_plan_name(graph, target)
                        )
                    )
                )
                > 100_000
            )
    assert len(list(bundle.glob("backbone.*.int8.*.engine"))) == 2
    assert (bundle / "dann.onnx").stat().st_size < 4.1 * 480 * 21_000  # folded

    image = data / "seq50" / "frame0001.jpg"
    invoke_command(par_run, image, "--model", bundle, "--mesh", "-o", tmp_path / "out.jsonl")
    record = json.loads((tmp_path / "out.jsonl").read_text())
    assert list(record["collective"]) == ["jogging"] and record["people"][0]["keypoints"]
    invoke_command(par_eval, bundle, "--data", data, "-o", tmp_path)
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["collective, test split, 2 clips, 2 frames"]["model"]["accuracy"] == 100
    with Model(bundle) as model:
        external_scene = Recognizer(model, mesh=True)(
            cv2.imread(str(image)), boxes=[[9, 9, 90, 200]] * 70
        )
    assert [person.mesh.vertices.shape for person in external_scene.people] == [(6890, 3)] * 70
    assert (
        "mesh" in invoke_command(par_bench, "--model", bundle, "--frames", 1, "--no-sweep").output
    )
