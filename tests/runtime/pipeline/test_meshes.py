"""Bodies from the default bundle."""

import json

import cv2
import numpy as np
import pytest
import trimesh

from par_runtime import BundleError, InputError, Model, Recognizer, save_gltf
from par_runtime.cli.bench import main as par_bench
from par_runtime.cli.run import main as par_run
from par_runtime.outputs.annotator import Annotator
from par_runtime.preprocessing.crops import crop_region
from support.commands import invoke_command
from support.paths import ROOT
from support.scenes import strip_latency


@pytest.fixture(scope="module")
def image(demo):
    return demo[100].image


@pytest.fixture(scope="module")
def scene(model, image):
    return Recognizer(model, mesh=True)(image, 0)


def get_tallest_person(scene):
    return max(scene.people, key=lambda person: person.box[3] - person.box[1])


def test_everyone_gets_an_upright_body_that_fills_their_box(scene):
    assert len(scene.people) > 3
    for person in scene.people:
        mesh, points, height = person.mesh, np.array(person.keypoints), np.diff(person.box[1::2])
        assert (mesh.vertices.shape, mesh.joints.shape) == ((1229, 3), (54, 3))
        assert mesh.joints[45:47].mean(0) == pytest.approx([0, 0, 0], abs=1e-3)
        assert points[0, 1] < points[11, 1] < points[15, 1]
        assert mesh.in_pixels(mesh.joints[24]) == pytest.approx(points[0], abs=0.5)  # the nose
        rows = mesh.in_pixels(mesh.vertices)[:, 1]
        assert [rows.min(), rows.max()] == pytest.approx(person.box[1::2], abs=0.2 * height[0])
    assert 1.5 < np.ptp(get_tallest_person(scene).mesh.vertices[:, 1]) < 1.9


def test_without_mesh_nothing_is_loaded_or_timed_and_the_rest_is_the_same(scene, image):
    with Model(engine="cpu") as new_model:
        plain = Recognizer(new_model)(image, 0)
        assert new_model.engines.keys() == {"backbone", "graph", "dann"}
    assert scene.latency_ms.keys() - plain.latency_ms.keys() == {"pose", "mesh"}
    assert plain.people[0].mesh is None
    record = json.loads(json.dumps(strip_latency(scene)))
    assert all(np.shape(person.pop("keypoints")) == (17, 2) for person in record["people"])
    assert record == strip_latency(plain)


def test_given_boxes_get_the_same_bodies_in_their_order_at_any_size(model, scene, image):
    boxes = np.array([person.box for person in scene.people])[::-1]
    given = Recognizer(model, mesh=True)(image, boxes=boxes).people[::-1]
    for a, b in zip(given, scene.people, strict=True):
        assert np.array(a.keypoints) == pytest.approx(np.array(b.keypoints), abs=0.11)
    person, large = get_tallest_person(scene), cv2.resize(image, None, fx=4, fy=4)
    (rescaled,) = Recognizer(model, mesh=True)(large, boxes=[np.multiply(person.box, 4)]).people
    assert np.abs(np.divide(rescaled.keypoints, 4) - person.keypoints).mean() < 1.5


def test_a_body_across_a_panoramas_seam_is_whole(model, scene, image):
    person = get_tallest_person(scene)
    shift = image.shape[1] - round(sum(person.box[::2]) / 2)
    box = np.add(person.box, [shift, 0, shift, 0])
    recognizer = Recognizer(model, panorama=True, mesh=True)
    (moved,) = recognizer(np.roll(image, shift, 1), boxes=[box]).people
    assert np.abs(np.subtract(moved.keypoints, (shift, 0)) - person.keypoints).max() < 1


def test_degenerate_boxes_and_empty_frames_give_finite_bodies_or_none(model, image):
    recognizer = Recognizer(model, mesh=True)
    boxes = [[5, 5, 5.01, 5.01], [-5e6, -5e6, 5e6, 5e6], [9000, 0, 9100, 300], [0, 0, 768, 1]]
    scene = recognizer(image[:, ::-1], boxes=boxes)
    assert all(np.isfinite([*p.keypoints, p.mesh.pelvis]).all() for p in scene.people)
    assert Annotator(model.settings, False)(image, scene).shape == image.shape
    assert recognizer(image * 0).people == []
    assert recognizer.from_boxes(boxes[:1], size=(768, 432)).people[0].keypoints is None


@pytest.mark.parametrize("side", [64, 512])
def test_a_crop_is_centred_on_its_window(side):
    image = np.zeros((600, 600, 3), np.uint8)
    image[300:, 300:] = 200
    crop = crop_region(image, np.array([300.0, 300]), np.eye(2) * side, (64, 64))[..., 0]
    assert crop[32:, 32:].min() == 200 and crop[:32].max() == crop[:, :32].max() == 0


def test_bodies_are_drawn_shaded_where_they_are(model, scene, image):
    canvas, person = Annotator(model.settings, False)(image * 0, scene), get_tallest_person(scene)
    x, y = np.round(person.mesh.pelvis).astype(int)
    torso = canvas[y - round(0.4 * person.mesh.scale) : y, x].max(1)
    assert torso.min() > 80 and len(set(torso)) > 3


def test_gltf_holds_each_body_facing_out_where_its_camera_sees_it(scene, tmp_path):
    save_gltf(scene, tmp_path / "bodies.glb")
    loaded = trimesh.load_scene(tmp_path / "bodies.glb", process=False)
    assert len(loaded.geometry) == len(scene.people)
    for person in scene.people:
        transform, name = loaded.graph[f"person {person.id}"]
        body, (x, y, z) = loaded.geometry[name], transform[:3, 3]
        assert body.vertices * (1, -1, -1) == pytest.approx(person.mesh.vertices)
        assert 0.03 < body.volume < 0.12  # cubic metres; it would be negative inside out
        projected = np.array([x, -y]) / -z * 384 / np.tan(np.pi / 6) + (384, 216)
        assert projected == pytest.approx(person.mesh.pelvis)


def test_missing_meshes_raise_errors(model, image, tmp_path):
    with pytest.raises(InputError, match="mesh=True"):
        save_gltf(Recognizer(model)(image), tmp_path / "bodies.glb")
    with pytest.raises(BundleError, match="no mesh head"):
        Recognizer(ROOT / "tests" / "formats" / "3" / "bundle", mesh=True)


def test_par_run_writes_keypoints_and_gltf_and_keeps_earlier_files(image, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("photo.png", image)
    assert invoke_command(par_run, "photo.png", "--mesh").exit_code == 0
    (run_directory,) = (tmp_path / "runs").iterdir()
    assert json.loads((run_directory / "results.jsonl").read_text())["people"][0]["keypoints"]
    first = (run_directory / "000000.glb").read_bytes()
    assert invoke_command(par_run, "photo.png", "-o", "a", "--mesh-out", "glb").exit_code == 0
    assert (tmp_path / "glb" / "000000.glb").read_bytes() == first
    for target, cause in (("glb", "holds glTF files already"), ("one.glb", "names a directory")):
        assert cause in invoke_command(par_run, "photo.png", "-o", "a", "--mesh-out", target).output


def test_par_bench_times_the_mesh_stages(tmp_path):
    invoke_command(
        par_bench, "--mesh", "--people", 2, "--frames", 2, "--report", tmp_path / "r.json"
    )
    stages = json.loads((tmp_path / "r.json").read_text())["latency_ms"]
    assert stages["pose"]["p50"] > 0 and stages["mesh"]["p50"] > 0
