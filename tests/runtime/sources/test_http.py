"""Recordings, HLS and TLS, from HTTP servers on loopback."""

import base64
import http.server
import itertools
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pytest

from par_runtime import InputError, SourceError, read_frames
from support.media import count_frames, encode_video, make_numbered_frames, read_frame_number

FRAME_COUNT = 12
IMAGES = make_numbered_frames(FRAME_COUNT)
SEGMENT_OPTIONS = {"hls_time": "0.4", "hls_list_size": "0"}
PADDING_OPTIONS = {"hls_segment_options": "muxrate=200000"}  # for FFmpeg to probe any segment


class FileHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class CloseDelimitedHandler(FileHandler):
    def send_header(self, keyword, value):
        if keyword != "Content-Length":
            super().send_header(keyword, value)


class ChunkedHandler(FileHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = Path(self.translate_path(self.path)).read_bytes()
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(f"{len(body):x}\r\n".encode() + body + b"\r\n0\r\n\r\n")


@contextmanager
def serve_files(directory, handler=FileHandler, tls_context=None):
    handler = partial(handler, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls_context else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def read_numbers(url, **options):
    with closing(read_frames(url, **options)) as frames:
        return [read_frame_number(frame.image) for frame in itertools.islice(frames, 100)]


@pytest.mark.parametrize("format_name", ["mp4", "mpegts", "matroska", "flv", "avi", "h264"])
@pytest.mark.parametrize("handler", [ChunkedHandler, CloseDelimitedHandler])
def test_recording_without_a_length_is_read_whole_and_once(tmp_path, handler, format_name):
    encode_video(tmp_path / "video", IMAGES, format_name)
    with serve_files(tmp_path, handler) as url:
        assert read_numbers(f"{url}/video") == list(range(FRAME_COUNT))


@pytest.mark.parametrize("handler", [FileHandler, ChunkedHandler, CloseDelimitedHandler])
def test_large_mp4_with_a_trailing_index_needs_no_range_requests(tmp_path, demo, handler):
    encode_video(
        tmp_path / "a.mp4", [frame.image for frame in demo[:20]], "mp4", "mjpeg", "yuvj420p"
    )
    with serve_files(tmp_path, handler) as url:
        assert count_frames(f"{url}/a.mp4") == 20


@pytest.mark.parametrize(
    "options",
    [{}, {"hls_segment_type": "fmp4"}, {"hls_flags": "single_file"}, {"hls_enc": "1"}],
    ids=["mpegts", "fmp4", "byte-ranges", "encrypted"],
)
def test_complete_playlist_is_a_recording(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    encode_video("a.m3u8", IMAGES, "hls", **SEGMENT_OPTIONS, **options)
    with serve_files(tmp_path) as url:
        assert read_numbers(f"{url}/a.m3u8") == list(range(FRAME_COUNT))
    if "hls_enc" not in options:  # FFmpeg refuses a local key file.
        assert read_numbers(tmp_path / "a.m3u8") == list(range(FRAME_COUNT))


def test_missing_segment_of_a_recording_is_an_error(tmp_path):
    encode_video(tmp_path / "a.m3u8", IMAGES, "hls", **SEGMENT_OPTIONS)
    (tmp_path / "a2.ts").unlink()
    with serve_files(tmp_path) as url, pytest.raises(SourceError, match="404"):
        read_numbers(f"{url}/a.m3u8")


@pytest.mark.parametrize("has_outage", [False, True])
def test_live_playlist_is_followed_to_its_end_without_replay(tmp_path, caplog, has_outage):
    encode_video(tmp_path / "a.m3u8", IMAGES, "hls", **SEGMENT_OPTIONS, **PADDING_OPTIONS)
    complete_text = (tmp_path / "a.m3u8").read_text()
    partial_text, _, _ = complete_text.rpartition("#EXTINF")
    playlists = iter([partial_text, None if has_outage else partial_text])

    class LiveHandler(FileHandler):
        def do_GET(self):
            if self.path.endswith(".m3u8"):
                text = next(playlists, complete_text)
                if text is None:
                    return self.send_error(503)
                (tmp_path / "a.m3u8").write_text(text)
            return super().do_GET()

    with serve_files(tmp_path, LiveHandler) as url:
        frames = list(itertools.islice(read_frames(f"{url}/a.m3u8"), 100))
    numbers = [read_frame_number(frame.image) for frame in frames]
    assert numbers == sorted(set(numbers))
    assert numbers[-1] == FRAME_COUNT - 1
    assert sum(1 + frame.dropped for frame in frames) == FRAME_COUNT
    assert ("reconnecting" in caplog.text) == has_outage


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl command")
@pytest.mark.parametrize(("name", "format_name"), [("a.mkv", "matroska"), ("a.m3u8", "hls")])
def test_tls_certificate_is_verified(tmp_path, monkeypatch, name, format_name):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem "
    command += "-subj /CN=camera -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    certificate_path = tmp_path / "certificate.pem"
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_path, tmp_path / "key.pem")
    encode_video(tmp_path / name, IMAGES, format_name)
    with serve_files(tmp_path, tls_context=context) as url:
        with pytest.raises(SourceError, match="certificate is not trusted: self-signed"):
            read_numbers(f"{url}/{name}", reconnect=30)
        assert len(read_numbers(f"{url}/{name}", ca_file=certificate_path)) == FRAME_COUNT
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
        assert len(read_numbers(f"{url}/{name}")) == FRAME_COUNT


def test_invalid_ca_file_is_rejected(tmp_path):
    with pytest.raises(InputError, match="not a PEM certificate file"):
        read_frames("demo", ca_file=tmp_path / "absent.pem")


@pytest.mark.parametrize(("name", "format_name"), [("a.mkv", "matroska"), ("a.m3u8", "hls")])
@pytest.mark.parametrize("status", [503, 401])
def test_reconnect_waits_at_launch_unless_access_is_denied(tmp_path, name, format_name, status):
    encode_video(tmp_path / name, IMAGES, format_name)
    statuses = iter([status] * 3)

    class BootingHandler(FileHandler):
        def do_GET(self):
            next_status = next(statuses, None)
            return self.send_error(next_status) if next_status else super().do_GET()

    with serve_files(tmp_path, BootingHandler) as url:
        if status == 401:
            with pytest.raises(SourceError, match="401"):
                read_numbers(f"{url}/{name}", reconnect=30)
        else:
            assert len(read_numbers(f"{url}/{name}", reconnect=30)) == FRAME_COUNT


def test_wait_at_launch_ends_after_the_reconnect_timeout(caplog):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        _, port = unlistening_socket.getsockname()
        with pytest.raises(SourceError, match="Connection refused"):
            read_numbers(f"rtsp://127.0.0.1:{port}/live", reconnect=0.5)
    assert caplog.text.count("waiting for it") == 1


def test_stalled_playlist_is_an_outage(tmp_path):
    playlist_path = tmp_path / "a.m3u8"
    encode_video(playlist_path, IMAGES, "hls", **SEGMENT_OPTIONS)
    playlist_path.write_text(playlist_path.read_text().replace("#EXT-X-ENDLIST", ""))
    with serve_files(tmp_path) as url, pytest.raises(SourceError, match=r"12 frames.*timed out"):
        read_numbers(f"{url}/a.m3u8", timeout=1, reconnect=0)


def test_playlist_behind_a_redirection_and_a_password(tmp_path):
    (tmp_path / "edge").mkdir()
    encode_video(tmp_path / "edge/a.m3u8", IMAGES, "hls", master_pl_name="main.m3u8")
    expected_authorization = f"Basic {base64.b64encode(b'admin:p@ss').decode()}"

    class ProtectedHandler(FileHandler):
        def do_GET(self):
            if self.headers["Authorization"] != expected_authorization:
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            elif self.path == "/live.m3u8":
                self.send_response(302)
                self.send_header("Location", "/edge/main.m3u8")
            else:
                return super().do_GET()
            return self.end_headers()

    with serve_files(tmp_path, ProtectedHandler) as url:
        source = url.replace("//", "//admin:p%40ss@") + "/live.m3u8"
        assert read_numbers(source) == list(range(FRAME_COUNT))


def test_truncated_recording_without_a_length_is_an_error(tmp_path):
    path = tmp_path / "a.mp4"
    encode_video(path, IMAGES, "mp4", movflags="faststart")
    path.write_bytes(path.read_bytes()[:-60])
    with serve_files(tmp_path, ChunkedHandler) as url, pytest.raises(SourceError, match="failed"):
        read_numbers(f"{url}/a.mp4")
