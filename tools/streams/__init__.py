"""Real streaming servers on loopback, for tests and benchmarks to start, stall and kill."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Self

SERVER_KINDS = ("rtsp", "mpegts", "mpjpeg")  # GStreamer's RTSP server, and FFmpeg's HTTP server
PASSWORD = "hunter2"
_DEFAULT_SIZE = "640x360"
_POLL_INTERVAL_SECONDS = 0.01
_SYSTEM_PYTHON = "/usr/bin/python3"  # the only interpreter with Debian's GStreamer bindings
_CAMERA_SCRIPT = Path(__file__).with_name("camera.py")
_RTSP_SCRIPT = Path(__file__).with_name("rtsp.py")


def has_rtsp_server() -> bool:
    if not os.path.exists(_SYSTEM_PYTHON):
        return False
    command = [_SYSTEM_PYTHON, "-c", "import gi; gi.require_version('GstRtspServer', '1.0')"]
    return subprocess.run(command, capture_output=True).returncode == 0


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        _, port = listener.getsockname()
        return int(port)


def _wait_until_listening(port: int) -> None:
    """Poll the kernel's socket table, since a test connection would use up the only client."""
    listening_entry = f"0100007F:{port:04X} 00000000:0000 0A"  # 127.0.0.1:port, no peer, LISTEN
    while listening_entry not in Path("/proc/net/tcp").read_text():
        time.sleep(_POLL_INTERVAL_SECONDS)


class Server:
    """Serves the frames of `camera.py` at `url`, as H.264 or, for `mpjpeg`, as JPEG."""

    def __init__(self, kind: str, fps: int = 30) -> None:
        self._kind = kind
        self._fps = fps
        self._port = _find_free_port()
        self._processes: list[subprocess.Popen[bytes]] = []
        scheme = "rtsp" if kind == "rtsp" else "http"
        self.url = f"{scheme}://admin:{PASSWORD}@127.0.0.1:{self._port}/live"

    def start(self, *sizes: str) -> None:
        """Start serving. The frame size cycles through `sizes`, each WIDTHxHEIGHT, every second."""
        size_list = ",".join(sizes) or _DEFAULT_SIZE
        camera_command = [sys.executable, _CAMERA_SCRIPT, self._fps, size_list]
        if self._kind == "rtsp":
            rtp_port = _find_free_port()
            self._launch_process(*camera_command, "rtp", f"rtp://127.0.0.1:{rtp_port}")
            self._launch_process(_SYSTEM_PYTHON, _RTSP_SCRIPT, rtp_port, self._port, PASSWORD)
        else:
            self._launch_process(*camera_command, self._kind, f"http://127.0.0.1:{self._port}/live")
            _wait_until_listening(self._port)

    def stall(self) -> None:
        """Suspend the server process, leaving its connection open."""
        self._processes[-1].send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._processes[-1].send_signal(signal.SIGCONT)

    def kill(self) -> None:
        while self._processes:
            process = self._processes.pop()
            process.kill()
            process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _launch_process(self, *command: object) -> None:
        """Start `command`, and wait for the line that it prints when it is ready."""
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE)
        self._processes.append(process)
        assert process.stdout is not None
        with process.stdout:
            if not process.stdout.readline():
                raise RuntimeError(f"{command} did not start")
