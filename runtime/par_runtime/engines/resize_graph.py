"""The ONNX graph that resamples a frame to the backbone's input on a GPU."""

from par_runtime.bundle import OnnxGraph, Signature
from par_runtime.core import ASSETS_DIRECTORY, Size

RESIZE_FILE = ASSETS_DIRECTORY / "resize.onnx"  # It has no weights, so one serves every bundle.
THUMBNAIL_STRIDE = 2
# Output pixel (y, x) is sampled at `y_grid[y, 0] + x_grid[0, x]`, in GridSample's coordinates.
RESIZE_INPUTS: Signature = {
    "frame": ("uint8", ("frame_height", "frame_width", 3)),
    "x_grid": ("float32", (1, "width", 2)),
    "y_grid": ("float32", ("height", 1, 2)),
}


def get_resize_outputs(input_size: Size) -> Signature:
    thumbnail_width, thumbnail_height = (len(range(0, n, THUMBNAIL_STRIDE)) for n in input_size)
    return {
        "image": ("uint8", ("height", "width", 3)),
        "thumbnail": ("uint8", (thumbnail_height, thumbnail_width, 3)),
    }


def load_resize_graph(frame_size: Size, input_size: Size) -> OnnxGraph:
    onnx, outputs = RESIZE_FILE.read_bytes(), get_resize_outputs(input_size)
    return OnnxGraph(
        "resize", "fp32", input_size, onnx, RESIZE_INPUTS, outputs, ASSETS_DIRECTORY, frame_size
    )
