"""A benchmark's results as a chart."""

import itertools
import math

import cv2
import numpy as np

from par_runtime.bench.report import format_size
from par_runtime.bench.timing import Summary
from par_runtime.core import Array
from par_runtime.outputs import (
    GRID_COLOUR,
    PALETTE,
    TEXT_COLOUR,
    Colour,
    choose_tick_step,
    draw_text,
)

# In pixels
HEIGHT = 500
PLOT_TOP = 90
PLOT_BOTTOM = 450
PLOT_LEFT = 60
PEOPLE_PANEL_WIDTH = 520
SIZE_PANEL_WIDTH = 460
MAX_TICK_COUNT = 7
TARGET_COLOUR: Colour = (40, 40, 200)


def _draw_panel(title: str, names: list[str], cases: list[Summary], width: int) -> Array:
    """Draw a bar of stacked stage medians for each case, with a whisker to the total's p99."""
    pitch = width // len(cases)
    right = PLOT_LEFT + pitch * len(cases)
    canvas = np.full((HEIGHT, right + 20, 3), 255, np.uint8)
    target_ms = cases[0]["target_ms"]
    max_ms = max(target_ms, *(case["latency_ms"]["total"]["p99"] for case in cases))
    tick_step = choose_tick_step(max_ms / MAX_TICK_COUNT)
    tick_count = math.ceil(max_ms / tick_step)

    def get_y(ms: float) -> int:
        return round(PLOT_BOTTOM - float(ms / (tick_count * tick_step)) * (PLOT_BOTTOM - PLOT_TOP))

    for ms in np.arange(tick_count + 1) * tick_step:
        cv2.line(canvas, (PLOT_LEFT, get_y(ms)), (right, get_y(ms)), GRID_COLOUR)
        draw_text(canvas, f"{ms:g}", PLOT_LEFT - 8, get_y(ms) + 5, align=1)
    half_bar = pitch // 3
    for index, (name, case) in enumerate(zip(names, cases, strict=True)):
        x = PLOT_LEFT + pitch * index + pitch // 2
        stages = dict(case["latency_ms"])
        p99_y = get_y(stages.pop("total")["p99"])
        edges = list(map(get_y, np.cumsum([0, *(stage["p50"] for stage in stages.values())])))
        for (bottom, top), colour in zip(itertools.pairwise(edges), PALETTE, strict=False):
            cv2.rectangle(canvas, (x - half_bar, bottom), (x + half_bar, top), colour, cv2.FILLED)
        cv2.line(canvas, (x, edges[-1]), (x, p99_y), TEXT_COLOUR)
        cv2.line(canvas, (x - 6, p99_y), (x + 6, p99_y), TEXT_COLOUR)
        draw_text(canvas, name, x, PLOT_BOTTOM + 18, align=0.5)
    cv2.line(canvas, (PLOT_LEFT, get_y(target_ms)), (right, get_y(target_ms)), TARGET_COLOUR)
    draw_text(canvas, "ms", PLOT_LEFT - 8, PLOT_TOP - 15, align=1)
    draw_text(canvas, title, (PLOT_LEFT + right) / 2, PLOT_BOTTOM + 40, align=0.5)
    return canvas


def render_report(report: Summary) -> bytes:
    """Return the chart as PNG."""
    by_people = report.get("by_people", [report])
    by_size = report.get("by_size", [report])
    person_counts = [f"{case['people']:g}" for case in by_people]
    people_title = f"people, at {format_size(report)}"
    people_panel = _draw_panel(people_title, person_counts, by_people, PEOPLE_PANEL_WIDTH)
    sizes = list(map(format_size, by_size))
    size_panel = _draw_panel("frame size", sizes, by_size, SIZE_PANEL_WIDTH)
    canvas = np.hstack([people_panel, size_panel])

    devices = ", ".join(filter(None, [report["hardware"]["gpu"], report["hardware"]["cpu"]]))
    caption = f"Bars are p50, whiskers p99, and the line is {report['target_ms']} ms."
    draw_text(canvas, f"{devices}. {caption}", PLOT_LEFT, 24)
    x = PLOT_LEFT
    for stage, colour in zip(list(report["latency_ms"])[:-1], PALETTE, strict=False):
        cv2.rectangle(canvas, (x, 39), (x + 12, 51), colour, cv2.FILLED)
        x += 36 + draw_text(canvas, stage, x + 18, 50)
    return cv2.imencode(".png", canvas)[1].tobytes()
