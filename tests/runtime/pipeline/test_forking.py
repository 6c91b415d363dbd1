import os
import subprocess
import sys

import pytest

PROGRAM = """
import os, signal, sys, threading
from par_runtime import Model, Recognizer, read_frames

model = Model(engine="cpu", threads=2)
(image, *_) = [frame.image for frame in read_frames("demo") if frame.index == 100]
expected = Recognizer(model)(image).people
open_frames = read_frames("demo", threads=2)
next(open_frames)
for engine in model.loaded_engines:  # as if another thread were running it
    thread = threading.Thread(target=engine.lock.acquire)
    thread.start()
    thread.join()
for action in ("exit", "recognize", "close"):
    if not os.fork():
        signal.alarm(60)
        if action == "recognize":
            assert Recognizer(model)(image).people == expected
        if action == "close":
            model.close()
        sys.exit()
    assert os.wait()[1] == 0, action
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_worker_can_use_close_and_abandon_an_inherited_model():
    process = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
