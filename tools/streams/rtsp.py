"""GStreamer's RTSP server, relaying H.264 that arrives over RTP. Run it with the system's Python.

Usage: python3 rtsp.py RTP_PORT RTSP_PORT PASSWORD
"""

import sys

import gi

gi.require_versions({"Gst": "1.0", "GstRtspServer": "1.0"})

from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402


def main(rtp_port: str, rtsp_port: str, password: str) -> None:
    Gst.init(None)
    factory = GstRtspServer.RTSPMediaFactory()
    factory.set_launch(
        f"( udpsrc address=127.0.0.1 port={rtp_port} "
        "caps=application/x-rtp,media=video,clock-rate=90000,encoding-name=H264 "
        "! rtph264depay ! video/x-h264,alignment=au ! rtph264pay name=pay0 config-interval=-1 )"
    )
    factory.set_shared(True)
    permissions = GstRtspServer.RTSPPermissions()
    for permission in ("access", "construct"):
        permissions.add_permission_for_role("user", f"media.factory.{permission}", True)
    factory.set_permissions(permissions)
    token = GstRtspServer.RTSPToken()
    token.set_string("media.factory.role", "user")
    auth = GstRtspServer.RTSPAuth()
    auth.add_basic(GstRtspServer.RTSPAuth.make_basic("admin", password), token)
    server = GstRtspServer.RTSPServer(address="127.0.0.1", service=rtsp_port)
    server.set_auth(auth)
    server.get_mount_points().add_factory("/live", factory)
    if server.attach(None):
        print("ready", flush=True)
        GLib.MainLoop().run()


if __name__ == "__main__":
    main(*sys.argv[1:])
