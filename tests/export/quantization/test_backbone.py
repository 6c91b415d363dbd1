from dataclasses import replace

import pytest

from par_export.quantization import CalibrationFrames, quantize_backbone, read_calibration_frames
from par_runtime import BundleError, InputError
from par_runtime.bundle import Bundle
from support.media import make_numbered_frames, write_video


@pytest.fixture
def quantize_default_backbone(load_backbone):
    fp32_graph = replace(load_backbone("fp32"), size=None)
    fp16_onnx = load_backbone("fp16").onnx
    return lambda frames: quantize_backbone(fp32_graph, fp16_onnx, frames, Bundle().settings)


def test_a_backbone_with_too_large_an_error_is_rejected(quantize_default_backbone):
    """It is calibrated on a dark frame, so it clips the activations of bright ones."""
    frames = read_calibration_frames("demo", Bundle().settings)
    dark_frame = frames.calibration[0] | {"image": frames.calibration[0]["image"] // 16}
    with pytest.raises(BundleError, match="quantization error in uint8"):
        quantize_default_backbone(CalibrationFrames([dark_frame], frames.validation[:8]))


def test_frames_without_people_are_rejected(quantize_default_backbone, tmp_path):
    video = write_video(tmp_path / "empty.mp4", make_numbered_frames(10))
    with pytest.raises(InputError, match="detects 0 people"):
        quantize_default_backbone(read_calibration_frames(video, Bundle().settings))
