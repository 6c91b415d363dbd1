"""Side effects and thread safety of the runtime when it is embedded in an application."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import par_runtime
from par_runtime import EngineError, InputError, Model, ParError, Recognizer
from support.scenes import strip_latency

IMPORT_SCRIPT = """
import logging, os, signal, sys
import cv2, numpy  # Their BLAS libraries start threads on import.

def count_threads():
    return len(os.listdir("/proc/self/task"))

def get_process_state():
    open_files = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    return {
        "sockets": [name for name in open_files if "socket" in name],
        "signal_handlers": [signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)],
        "log_handlers": list(logging.root.handlers),
        "opencv_thread_count": cv2.getNumThreads(),
    }

def record_audit_event(name, _):
    if name.startswith(("socket.", "subprocess.")):
        audit_events.append(name)

initial_thread_count = count_threads()
initial_state = get_process_state()
audit_events = []
sys.addaudithook(record_audit_event)
import par_runtime
assert count_threads() == initial_thread_count, count_threads()
assert get_process_state() == initial_state, get_process_state()
"""


def assert_runs_silently(script, home_directory):
    """Run `script` after `IMPORT_SCRIPT`, in a new process with a minimal environment."""
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    environment |= {"HOME": str(home_directory), "TMPDIR": str(home_directory)}
    command = [sys.executable, "-c", IMPORT_SCRIPT + script]
    result = subprocess.run(
        command, env=environment, cwd=home_directory, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.no_gpu
def test_import_and_inference_have_no_side_effects(tmp_path):
    script = """
with par_runtime.Recognizer() as recognizer:
    for frame in par_runtime.read_frames("demo", start=10):
        recognizer(frame.image, frame.time)
assert get_process_state() == initial_state, get_process_state()
assert not audit_events, audit_events
assert "torch" not in sys.modules
"""
    assert_runs_silently(script, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.no_gpu
def test_thread_count_of_one_starts_no_threads(tmp_path):
    script = """
recognizer = par_runtime.Recognizer(par_runtime.Model(threads=1), mesh=True)
for _, frame in zip(range(9), par_runtime.read_frames("demo", threads=1)):
    recognizer(frame.image, frame.time)
    assert count_threads() <= initial_thread_count, (count_threads(), initial_thread_count)
"""
    assert_runs_silently(script, tmp_path)


def test_thread_count_of_zero_is_rejected():
    with pytest.raises(InputError, match="threads"):
        Model(threads=0)


def test_every_exception_derives_from_par_error():
    error_names = [name for name in par_runtime.__all__ if name.endswith("Error")]
    assert len(error_names) == 5
    assert all(issubclass(getattr(par_runtime, name), ParError) for name in error_names)


def test_concurrent_streams_give_the_same_results_as_sequential_ones(demo):
    clips = []
    for clip_index in range(4):
        start = 30 * clip_index
        width = 768 - 120 * clip_index
        clips.append([frame.image[:, :width] for frame in demo[start : start + 8]])

    def recognize_clip(images):
        recognizer = Recognizer(model, mesh=True)
        return [strip_latency(recognizer(image, index / 15)) for index, image in enumerate(images)]

    with Model(engine="cpu") as model, ThreadPoolExecutor(len(clips)) as executor:
        assert list(executor.map(recognize_clip, clips)) == list(map(recognize_clip, clips))


def test_closing_a_model_raises_in_a_thread_that_is_using_it(demo):
    model = Model(engine="cpu")
    started = threading.Event()

    def recognize_forever():
        recognizer = Recognizer(model)
        while True:
            recognizer(demo[0].image)
            started.set()

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(recognize_forever)
        started.wait(timeout=60)
        model.close()
        with pytest.raises(EngineError, match="has been closed"):
            future.result()
