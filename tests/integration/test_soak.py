"""A short run of the soak benchmark."""

import subprocess
import sys

from support.paths import ROOT

FRAME_COUNT = 8000


def test_memory_is_bounded_on_a_long_stream_of_changing_people():
    command = [sys.executable, ROOT / "benchmarks" / "soak.py", str(FRAME_COUNT)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("memory grew by") == 2
