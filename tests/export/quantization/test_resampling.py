import numpy as np
import pytest

from par_export.graph_editor import GraphEditor
from par_export.quantization import qdq
from par_export.quantization.resampling import rewrite_resampling
from par_export.verification import load_reference_image
from par_runtime.engines import create_unoptimized_session

BOX_COUNT = 40


def test_the_rewrite_matches_resize_and_grid_sample(load_backbone, monkeypatch):
    """The boxes range from empty to the image's size, and many extend beyond the image."""
    corners = np.random.default_rng(0).uniform(-0.5, 1.2, (BOX_COUNT, 2))
    sizes = np.linspace(0, 1, BOX_COUNT)[:, None]
    inputs = {
        "image": load_reference_image()[:192, :256].copy(),
        "given": np.hstack([corners, corners + sizes]).astype(np.float32),
        "use_given": np.ones(1, np.float32),
    }
    monkeypatch.setattr(qdq, "rewrite_resampling", lambda editor: None)
    original = qdq.quantize_graph(load_backbone("fp32").onnx, [inputs], "uint8")
    editor = GraphEditor.from_bytes(original)
    rewrite_resampling(editor)
    rewritten = editor.serialize()
    assert b"GridSample" in original
    assert b"GridSample" not in rewritten
    actual_outputs = create_unoptimized_session(rewritten).run(None, inputs)
    expected_outputs = create_unoptimized_session(original).run(None, inputs)
    for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
        assert actual == pytest.approx(expected, abs=1e-4)
