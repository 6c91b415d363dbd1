import numpy as np
import pytest

from par_runtime.outputs import text as text_module
from par_runtime.outputs.text import measure_text, put_text


def render_text(text):
    canvas = np.full((60, 400, 3), 255, np.uint8)
    put_text(canvas, text, (10, 40), scale=1, thickness=1)
    return canvas


@pytest.fixture(autouse=True)
def _clear_font_caches():
    text_module._select_font.cache_clear()
    text_module._prepare_text.cache_clear()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 行走?", "1 XingZou?"),
        ("é λμ", "é lm"),
        ("e\u0301\tb", "é b"),
        ("caf\udce9.mp4", r"caf\udce9.mp4"),
    ],
)
def test_text_without_a_font_is_transliterated_or_escaped(monkeypatch, text, expected):
    monkeypatch.setattr(text_module, "_list_font_paths", list)
    assert np.array_equal(render_text(text), render_text(expected))


def test_installed_font_draws_what_the_built_in_font_lacks():
    if not any(path.stem == "DejaVuSans" for path in text_module._list_font_paths()):
        pytest.skip("needs the DejaVu fonts")
    image = render_text("λμ")
    assert not any(np.array_equal(image, render_text(other)) for other in ("??", "lm", ""))
    (width, height), descent = measure_text("λμ", scale=1, thickness=1)
    assert (image[40 - height : 41 + descent, 10 : 11 + width] < 255).sum() == (image < 255).sum()
