"""Measuring and drawing text in any script.

OpenCV's built-in font has Latin, Cyrillic, Hebrew and Arabic, and draws `?` for other characters.
Text with others is drawn in an installed font, and what no font has is transliterated.
"""

import os
import threading
import unicodedata
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from anyascii import anyascii

from par_runtime.core import Array, Size
from par_runtime.outputs.style import FONT, TEXT_COLOUR

_FONT_DIRECTORIES = (
    "~/.fonts",
    "~/.local/share/fonts",
    "/usr/local/share/fonts",
    "/usr/share/fonts",
    "~/Library/Fonts",
    "/Library/Fonts",
    "/System/Library/Fonts",
    "$WINDIR/Fonts",
)
_FONT_SUFFIXES = (".ttf", ".otf", ".ttc")
_PLACEHOLDER_FONT_NAME = "lastresort"  # It has a placeholder glyph for every character.
_PIXELS_PER_SCALE = 27  # the font size that OpenCV gives `FONT` at a scale of 1
_REGULAR_WEIGHT = 400
_BOLD_WEIGHT = 600
_REFERENCE_FONT_SIZE = 16  # pixels
_MAX_CACHED_TEXTS = 1024
_font_lock = threading.Lock()  # Measuring or drawing modifies a `FontFace`.


class _DrawableText(NamedTuple):
    text: str
    font: cv2.FontFace | None  # None for the built-in font


def _render_character(character: str, font: cv2.FontFace) -> bytes:
    canvas = np.zeros((3 * _REFERENCE_FONT_SIZE, 3 * _REFERENCE_FONT_SIZE), np.uint8)
    origin = _REFERENCE_FONT_SIZE, 2 * _REFERENCE_FONT_SIZE
    cv2.putText(canvas, character, origin, (255,), font, _REFERENCE_FONT_SIZE)
    return canvas.tobytes()


def _find_missing_characters(characters: frozenset[str], font: cv2.FontFace) -> frozenset[str]:
    """Return the `characters` that `font` draws as `?` or not at all. OpenCV has no such query."""
    fallback_images = {_render_character(character, font) for character in "? \U0010ffff"}
    return frozenset(
        character
        for character in characters
        if _render_character(character, font) in fallback_images
    )


def _get_font_priority(path: Path) -> tuple[bool, int, Path]:
    """Sort sans-serif fonts first, and regular styles, which have short names, before others."""
    name = path.stem.lower().replace("regular", "")
    return "sans" not in name, len(name), path


@cache
def _list_font_paths() -> list[Path]:
    directories = [Path(os.path.expanduser(os.path.expandvars(name))) for name in _FONT_DIRECTORIES]
    paths = [
        path
        for directory in directories
        for path in directory.rglob("*")
        if path.suffix.lower() in _FONT_SUFFIXES and _PLACEHOLDER_FONT_NAME not in path.stem.lower()
        if str(path).isprintable()
    ]
    return sorted(paths, key=_get_font_priority)


@cache
def _load_font(path: Path) -> cv2.FontFace:
    return cv2.FontFace(str(path))


@lru_cache(_MAX_CACHED_TEXTS)
def _select_font(characters: frozenset[str]) -> tuple[Path | None, frozenset[str]]:
    """Return the first font file that has the most of `characters`, and those that it lacks."""
    best_path = None
    best_missing = _find_missing_characters(characters, cv2.FontFace("sans"))
    for path in _list_font_paths() if best_missing else ():
        font = cv2.FontFace()
        if not font.set(str(path)):
            continue
        missing = _find_missing_characters(characters, font)
        if len(missing) < len(best_missing):
            best_path, best_missing = path, missing
        if not best_missing:
            break
    return best_path, best_missing


def _escape_character(character: str) -> str:
    return character.encode("unicode_escape").decode()


def _replace_unprintable(character: str) -> str:
    """Escape controls, and the surrogates that stand for a file name's undecodable bytes."""
    if character.isprintable():
        return character
    if character.isspace():
        return " "
    return "" if unicodedata.category(character) == "Cf" else _escape_character(character)


@lru_cache(_MAX_CACHED_TEXTS)
def _prepare_text(text: str) -> _DrawableText:
    text = "".join(map(_replace_unprintable, unicodedata.normalize("NFC", text)))
    if text.isascii():
        return _DrawableText(text, None)
    path, missing = _select_font(frozenset(c for c in text if not c.isascii()))
    replacements = {ord(character): _transliterate(character) for character in missing}
    return _DrawableText(text.translate(replacements), _load_font(path) if path else None)


def _transliterate(character: str) -> str:
    is_combining_mark = unicodedata.category(character).startswith("M")
    return anyascii(character) or ("" if is_combining_mark else _escape_character(character))


def _get_size_and_weight(scale: float, thickness: int) -> tuple[int, int]:
    return round(scale * _PIXELS_PER_SCALE), _BOLD_WEIGHT if thickness > 1 else _REGULAR_WEIGHT


def measure_text(text: str, scale: float, thickness: int) -> tuple[Size, int]:
    """Return the width, the height above the baseline and the descent of `text`, in pixels."""
    text, font = _prepare_text(text)
    (width, height), descent = cv2.getTextSize(text, FONT, scale, thickness)
    if font is not None:
        size, weight = _get_size_and_weight(scale, thickness)
        with _font_lock:
            _, top, width, box_height = cv2.getTextSize((0, 0), text, (0, 0), font, size, weight)
        height, descent = -top, top + box_height
    return (width, height), descent


def put_text(
    canvas: Array, text: str, origin: tuple[int, int], scale: float, thickness: int
) -> None:
    """Draw `text` with the left end of its baseline at `origin`."""
    text, font = _prepare_text(text)
    if font is None:
        cv2.putText(canvas, text, origin, FONT, scale, TEXT_COLOUR, thickness, cv2.LINE_AA)
        return
    size, weight = _get_size_and_weight(scale, thickness)
    with _font_lock:
        cv2.putText(canvas, text, origin, TEXT_COLOUR, font, size, weight)
