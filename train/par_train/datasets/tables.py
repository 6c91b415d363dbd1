"""Reading of numeric tables that have one box in each row."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from par_runtime.core import Array, InputError
from par_runtime.sources import read_rows

NON_NEGATIVE_RANGE = range(2**31)

BoxRow = dict[str, float]  # values by column name


def read_box_table(
    path: Path, columns: Sequence[str], integer_ranges: dict[str, range]
) -> Iterator[BoxRow]:
    """Yield the rows of `path`, each with the keys x1, y1, x2 and y2.

    Raise `InputError` if a box has no area, or a column in `integer_ranges` is out of its range.
    """
    for line_number, values in read_rows(path, columns):
        location = f"{path}, line {line_number}"
        row = dict(zip(columns, values, strict=True))
        for column, valid_range in integer_ranges.items():
            value = row[column]
            if not value.is_integer() or int(value) not in valid_range:
                raise InputError(
                    f"{location}: {column} is {value:g}, "
                    f"not an integer from {valid_range[0]} to {valid_range[-1]}"
                )
        if "width" in row:
            row["x2"] = row["x1"] + row["width"]
            row["y2"] = row["y1"] + row["height"]
        if row["x2"] <= row["x1"] or row["y2"] <= row["y1"]:
            raise InputError(f"{location}: the box has no area")
        yield row


def extract_boxes(rows: Sequence[BoxRow]) -> Array:
    """Return the boxes [N, 4] of `rows`, as x1, y1, x2, y2."""
    return np.array([[row["x1"], row["y1"], row["x2"], row["y2"]] for row in rows])
