"""Plain-text tables."""

from collections.abc import Iterable
from typing import Any

from par_runtime.core import TARGET_MS

_COLUMN_SEPARATOR = "  "
_DECODE_NOTE = "   (not in the total)"


def format_table(rows: Iterable[Iterable[object]]) -> str:
    """Return one line for each of `rows`, which must have equal lengths.

    Each column is as wide as its widest cell. The first is left-aligned, the others right-aligned.
    """
    text_rows = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*text_rows, strict=True)]
    lines = []
    for label, *values in text_rows:
        cells = [label.ljust(widths[0]), *map(str.rjust, values, widths[1:], strict=True)]
        lines.append(_COLUMN_SEPARATOR.join(cells).rstrip())
    return "\n".join(lines)


def format_latency_table(report: dict[str, Any]) -> str:
    """Return the percentiles of each stage and the engines in a `LatencyLog` report."""
    stages = report["latency_ms"]
    rows = [["ms", *stages["total"]]]
    for stage, percentiles in stages.items():
        rows.append([stage, *(f"{ms:.2f}" for ms in percentiles.values())])
    lines = format_table(rows).splitlines()
    for line_index, stage in enumerate(stages, start=1):
        if stage == "decode":
            lines[line_index] += _DECODE_NOTE
    fraction = report["within_target"]
    lines.append(f"{fraction:.1%} of {report['frames']} frames within {TARGET_MS} ms")
    lines += [f"{graph}: {engine}" for graph, engine in report["engines"].items()]
    return "\n".join(lines)
