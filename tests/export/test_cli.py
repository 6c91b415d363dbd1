import pytest

from par_export.cli import main as par_export
from support.commands import invoke_command
from support.media import make_numbered_frames, write_video
from support.paths import CHECKPOINT


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--precision", "int8"], "--calibrate VIDEO"),
        (["--detector-label", "worker"], "need --detector"),
    ],
)
def test_an_option_that_needs_another_is_a_usage_error(tmp_path, options, expected_message):
    result = invoke_command(par_export, CHECKPOINT, "-o", tmp_path / "bundle", *options)
    assert result.exit_code == 2
    assert expected_message in result.stderr


def test_a_calibration_video_with_too_few_frames_is_rejected(tmp_path):
    video = write_video(tmp_path / "short.mp4", make_numbered_frames(3))
    result = invoke_command(par_export, CHECKPOINT, "-o", tmp_path / "bundle", "--calibrate", video)
    assert "needs 10 frames, not 3" in result.stderr
