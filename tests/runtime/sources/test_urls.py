import pytest

from par_runtime import SourceError, read_frames
from par_runtime.sources.urls import redact_url


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://me:s3cret@cam:554/live", "rtsp://cam:554/live"),
        ("rtsp://me:p@s3cret#@cam/live", "rtsp://cam/live"),
        ("http://cam/video?token=s3cret", "http://cam/video"),
        ("http://cam/video?user=me@home&password=s3cret", "http://..."),
        ("http://cam?user=me@home&p=s3cret", "http://..."),
        ("rtsp://cam/user=admin_password=s3cret_channel=1", "rtsp://cam/user="),
        ("rtmp://host/app/s3cret", "rtmp://host/app"),
    ],
)
def test_credentials_are_removed_from_a_url(url, expected):
    assert redact_url(url) == expected


@pytest.mark.parametrize("mistyped_url", ["rtsp:/me:s3cret@cam/live", "admin:s3cret@cam/live"])
def test_error_for_a_mistyped_url_omits_the_password(mistyped_url):
    with pytest.raises(SourceError, match="no such file") as error_info:
        read_frames(mistyped_url)
    assert "s3cret" not in str(error_info.value)
