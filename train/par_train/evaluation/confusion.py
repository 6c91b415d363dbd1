"""Confusion matrices and their plots."""

from collections import Counter
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from par_runtime.core import Array
from par_train.metrics import UNMATCHED_LABEL, LabelPairs

MAX_CLASSES = 32  # the most frequent, on each axis


def compute_confusion(pairs: LabelPairs) -> tuple[list[str], list[str], Array]:
    """Return the true classes, the predicted classes, and percentages [true, predicted].

    Several labels may be predicted at once, so a row need not add up to 100.
    """
    predicted_counts, true_counts = (
        Counter(name for pair in pairs for name in pair[side]) for side in (0, 1)
    )
    joint_counts = Counter((b, a) for predicted, true in pairs for a in predicted for b in true)
    rows, columns = (
        sorted(
            sorted(side, key=lambda n: (-side[n], n))[:MAX_CLASSES],
            key=lambda n: (n == UNMATCHED_LABEL, -true_counts[n], n),
        )
        for side in (true_counts, predicted_counts)
    )
    percentages = [
        [100 * joint_counts[row, column] / true_counts[row] for column in columns] for row in rows
    ]
    return rows, columns, np.reshape(percentages, (len(rows), len(columns)))


def _draw_panel(
    axes: Axes, title: str, rows: list[str], columns: list[str], percentages: Array
) -> None:
    axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100)
    for (row, column), percentage in np.ndenumerate(percentages):
        if percentage >= 0.5:
            colour = "white" if percentage > 55 else "black"
            axes.text(
                column, row, f"{percentage:.0f}", ha="center", va="center", size=8, color=colour
            )
    rows, columns = ([name[:40] or "(no match)" for name in names] for names in (rows, columns))
    axes.set_xticks(range(len(columns)), columns, rotation=45, ha="right")
    axes.set_yticks(range(len(rows)), rows)
    axes.set(title=title, xlabel="predicted, % of the row", ylabel="true", anchor="N")


def draw_confusion(pairs: dict[str, LabelPairs], title: str, path: Path) -> bool:
    """Plot a panel for each head that has labels, and return whether any has."""
    panels = {head: table for head in pairs if (table := compute_confusion(pairs[head]))[2].size}
    if not panels:
        return False
    widths = [0.4 * len(columns) for _, columns, _ in panels.values()]
    height = 0.4 * max(len(rows) for rows, _, _ in panels.values())
    with matplotlib.rc_context({"text.parse_math": False}):  # Labels are users' text.
        figure = Figure((sum(widths) + 2.4 * len(widths), height + 2.6), layout="constrained")
        figure.suptitle(title)
        grid = figure.subplots(1, len(panels), squeeze=False, width_ratios=widths)
        for axes, (head, table) in zip(grid[0], panels.items(), strict=True):
            _draw_panel(axes, head, *table)
        figure.savefig(path, dpi=110)
    return True
