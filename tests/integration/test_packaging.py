"""The runtime, installed alone into a new virtual environment from its built distributions."""

import ctypes.util
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
import venv
from pathlib import PurePosixPath

import cv2
import numpy as np
import pytest

from par_runtime.outputs.annotator import GROUP_COLOURS
from support.commands import parse_json_lines
from support.media import count_frames
from support.paths import ROOT

DEMO_FRAME_COUNT = 180
SCREEN_WIDTH = 800
SCREEN_HEIGHT = 500
WINDOW_TIMEOUT_SECONDS = 60
GENERATED_SDIST_FILE = re.compile(r"PKG-INFO|setup\.cfg|.*\.egg-info/.*")
EXAMPLES = {  # the arguments and the expected output, by file name
    "camera_loop.py": (["demo"], r"0 dropped: \{.*'walking'"),
    "events.py": (["demo"], r"(?s)hello, person 1.*give way to \(\d, \d\).*goodbye"),
    "own_detector.py": (["demo"], r"\d \(.*\) \{'walking'"),
    "several_cameras.py": (["demo", "demo"], r"(?s)camera 1: .*camera 0: "),
}


def run_command(*command, check=True):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert not (check and result.returncode), result.stderr
    return result


def run_pip(environment, *arguments):
    run_command(sys.executable, "-m", "pip", "--python", environment, *arguments)


def build_script_command(environment, name):
    """The interpreter is explicit, since a copied script's shebang names the original's."""
    return [environment / "bin/python", environment / "bin" / name]


@pytest.fixture(scope="module", autouse=True)
def _unset_python_path():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delenv("PYTHONPATH", raising=False)
        yield


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def distribution_directory(tmp_path_factory):
    """The sdist, and the wheel. `build` compiles the wheel from the sdist, which tests both."""
    directory = tmp_path_factory.mktemp("distributions")
    run_command(sys.executable, "-P", "-m", "build", "--outdir", directory, ROOT)
    return directory


@pytest.fixture(scope="module")
def environment(tmp_path_factory, distribution_directory):
    directory = tmp_path_factory.mktemp("environment")
    venv.create(directory, symlinks=True)
    run_pip(directory, "install", *distribution_directory.glob("*.whl"))
    return directory


@pytest.fixture
def environment_copy(environment, tmp_path):
    """A copy for a test that changes packages. pip replaces files, so hard links are safe."""
    return shutil.copytree(environment, tmp_path / "venv", symlinks=True, copy_function=os.link)


@pytest.fixture(scope="module")
def offline_prefix():
    """The command prefix that runs a command without a network."""
    prefix = ["unshare", "--net", "--map-root-user"]
    if not shutil.which("unshare") or run_command(*prefix, "true", check=False).returncode:
        pytest.skip("needs `unshare --net`, to disable the network")
    return prefix


@pytest.fixture
def capture_screen(tmp_path, monkeypatch):
    """A function that returns the pixels of a virtual screen, which `DISPLAY` names."""
    if not all(map(shutil.which, ("Xvfb", "xdotool"))):
        pytest.skip("needs Debian's xvfb and xdotool, which ./check installs as root")

    def read_frame_buffer():
        data = np.fromfile(tmp_path / "Xvfb_screen0", np.uint8)
        pixels = data[-SCREEN_WIDTH * SCREEN_HEIGHT * 4 :]
        return pixels.reshape(SCREEN_HEIGHT, SCREEN_WIDTH, 4)[..., :3]

    mode = f"{SCREEN_WIDTH}x{SCREEN_HEIGHT}x24"
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", mode, "-fbdir", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        monkeypatch.setenv("DISPLAY", ":" + server.stdout.readline().strip())
        yield read_frame_buffer
        server.terminate()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_git_tracks_every_source_file_of_the_sdist(distribution_directory):
    """So `pip install git+URL` builds the same wheel."""
    (sdist_path,) = distribution_directory.glob("*.tar.gz")
    with tarfile.open(sdist_path) as sdist:
        member_paths = [PurePosixPath(member.name) for member in sdist if member.isfile()]
    names = {"/".join(path.parts[1:]) for path in member_paths}
    source_names = {name for name in names if not GENERATED_SDIST_FILE.fullmatch(name)}
    tracked_names = set(run_command("git", "-C", ROOT, "ls-files").stdout.splitlines())
    assert "setup.py" in source_names
    assert not source_names - tracked_names


def test_demo_runs_without_torch_or_a_network(environment, offline_prefix, tmp_path):
    assert run_command(environment / "bin/python", "-c", "import torch", check=False).returncode
    assert "rendered" in run_command(*offline_prefix, environment / "bin/par-run", "demo").stderr
    (results_path,) = tmp_path.glob("runs/*/results.jsonl")
    person_counts = [len(record["people"]) for record in parse_json_lines(results_path.read_text())]
    assert len(person_counts) == DEMO_FRAME_COUNT
    assert count_frames(results_path.with_name("annotated.mp4")) == DEMO_FRAME_COUNT
    assert min(person_counts) >= 4
    assert list(environment.glob("lib/*/site-packages/par_runtime/py.typed"))


@pytest.mark.parametrize(
    "command", ["par-train edge --data .", "par-eval --data .", "par-export x"]
)
def test_command_names_its_missing_extra(environment, command):
    name, *arguments = command.split()
    result = run_command(environment / "bin" / name, *arguments, check=False)
    assert result.returncode == 1
    assert "pip install '.[train]'" in result.stderr


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/events.md", "docs/meshes.md"]
)
def test_documented_snippets_run(environment, page):
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert "walking" in run_command(environment / "bin/python", "-c", "\n".join(snippets)).stdout


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_example_runs(environment, name):
    arguments, expected_pattern = EXAMPLES[name]
    result = run_command(environment / "bin/python", ROOT / "examples" / name, *arguments)
    assert re.search(expected_pattern, result.stdout)


def swap_package(environment, package):
    """Run the commands in docs/engines.md that install `package`."""
    if package == "opencv-python" and not all(map(ctypes.util.find_library, ("GL", "glib-2.0"))):
        pytest.skip("opencv-python needs the system's libGL and GLib")
    (line,) = re.findall(f"pip uninstall .*{package}.*", (ROOT / "docs/engines.md").read_text())
    for command in line.split(" && "):
        # The extras are omitted, because they are gigabytes of CUDA libraries.
        _, *arguments = re.sub(r"'|\[.*\]", "", command).split()
        run_pip(environment, *arguments)


@pytest.mark.parametrize("package", ["onnxruntime-gpu", "opencv-python"])
def test_documented_package_swap_leaves_a_working_runtime(environment_copy, package):
    swap_package(environment_copy, package)
    par_bench = build_script_command(environment_copy, "par-bench")
    result = run_command(*par_bench, "--frames", 2, "--no-sweep")
    assert "backbone: " in result.stdout
    assert "both installed" not in result.stderr


def test_show_draws_in_a_window_until_q_is_pressed(
    environment_copy, capture_screen, tmp_path, demo
):
    swap_package(environment_copy, "opencv-python")
    par_run = build_script_command(environment_copy, "par-run")
    image = demo[100].image
    background = image[20:85, 200:700]
    cv2.imwrite("image.png", image)
    with subprocess.Popen([*par_run, "image.png", "--show", "-o", "out.jsonl"]) as process:
        try:
            deadline = time.monotonic() + WINDOW_TIMEOUT_SECONDS
            while cv2.matchTemplate(capture_screen(), background, cv2.TM_CCOEFF_NORMED).max() < 0.9:
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(1)
            assert (capture_screen() == GROUP_COLOURS[1]).all(2).sum() > 500
            run_command("xdotool", "mousemove", 200, 200, "click", 1, "sleep", 0.5, "key", "q")
            assert process.wait(WINDOW_TIMEOUT_SECONDS) == 0
        finally:
            process.kill()
    assert len(parse_json_lines((tmp_path / "out.jsonl").read_text())) == 1
    assert f"of {DEMO_FRAME_COUNT} frames" in run_command(*par_run, "demo", "--show").stderr
