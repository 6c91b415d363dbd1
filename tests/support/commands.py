"""Running the commands and parsing their output."""

import json
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner


def invoke_command(command, *arguments):
    """Run the Click `command` in this process, and return its `Result`."""
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def launch_par_run(*arguments, **popen_options):
    """Start `par-run` in a subprocess, with text pipes for its output, and return the `Popen`."""
    command = [Path(sys.executable).with_name("par-run"), *map(str, arguments)]
    default_options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **default_options | popen_options)


def parse_json_lines(text):
    """Return the records in `text`, asserting that its last line is complete."""
    assert text.endswith("\n")
    return [json.loads(line) for line in text.splitlines()]
