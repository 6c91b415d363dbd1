"""Regenerate the runtime's `assets/resize.onnx`. Usage: python tools/export_resize.py"""

import onnx

from par_runtime.engines import RESIZE_FILE, THUMBNAIL_STRIDE

# TensorRT can only cast uint8, so the first and last operators are casts. With channels-last
# kernels the two transposes cancel.
GRAPH = f"""
<ir_version: 10, opset_import: ["" : 18]>
resize (
    uint8[frame_height, frame_width, 3] frame, float[1, width, 2] x_grid, float[height, 1, 2] y_grid
) => (uint8[height, width, 3] image, uint8[?, ?, 3] thumbnail)
<
    int64[1] batch_axis = {{0}},
    float half = {{0.5}},
    int64[2] starts = {{0, 0}},
    int64[2] ends = {{{2**31 - 1}, {2**31 - 1}}},
    int64[2] axes = {{0, 1}},
    int64[2] steps = {{{THUMBNAIL_STRIDE}, {THUMBNAIL_STRIDE}}}
>
{{
    pixels = Cast <to = 1> (frame)
    batch = Unsqueeze (pixels, batch_axis)
    planes = Transpose <perm = [0, 3, 1, 2]> (batch)
    points = Add (x_grid, y_grid)
    grid = Unsqueeze (points, batch_axis)
    sampled_planes = GridSample <mode = "bilinear", padding_mode = "zeros"> (planes, grid)
    sampled_batch = Transpose <perm = [0, 2, 3, 1]> (sampled_planes)
    sampled = Squeeze (sampled_batch, batch_axis)
    rounded = Add (sampled, half)
    image = Cast <to = 2> (rounded)
    subsampled = Slice (rounded, starts, ends, axes, steps)
    thumbnail = Cast <to = 2> (subsampled)
}}
"""

if __name__ == "__main__":
    model = onnx.parser.parse_model(GRAPH)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, RESIZE_FILE)
