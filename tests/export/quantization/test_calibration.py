import cv2
import numpy as np

from par_export.quantization import calibration, read_calibration_frames
from par_runtime.bundle import Bundle


def test_a_long_source_is_sampled_at_a_constant_stride(tmp_path, monkeypatch):
    """Each image's brightness is its index. The stride doubles twice."""
    for index in range(44):
        cv2.imwrite(str(tmp_path / f"{index:02}.png"), np.full((48, 64, 3), index, np.uint8))
    monkeypatch.setattr(calibration, "MAX_CALIBRATION_FRAMES", 20)
    frames = read_calibration_frames(str(tmp_path), Bundle().settings)
    assert [frame["image"][0, 0, 0] for frame in frames.calibration] == list(range(0, 44, 8))
    assert [frame["image"][0, 0, 0] for frame in frames.validation] == list(range(4, 44, 8))
