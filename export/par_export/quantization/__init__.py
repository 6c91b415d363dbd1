"""Post-training static quantization of the backbone."""

from par_export.quantization.backbone import quantize_backbone
from par_export.quantization.calibration import CalibrationFrames, read_calibration_frames

__all__ = ["CalibrationFrames", "quantize_backbone", "read_calibration_frames"]
