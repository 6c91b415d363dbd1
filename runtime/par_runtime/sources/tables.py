"""Delimited text files of numbers, as programs and spreadsheets save them."""

import csv
import math
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from par_runtime.core import InputError

_MAX_LINE_LENGTH = 10_000  # characters; the rest of a line is ignored
_DELIMITERS = ";\t|,"  # by priority; with none of them, fields are separated by spaces
_QUOTED_FIELD = re.compile(r'"[^"]*"')
_UNIT_SUFFIX = re.compile(r"(?<=\w)\s*[(\[][^\W\d]+[)\]]\s*$")
_AMBIGUOUS_COMMA = re.compile(r"-?[1-9]\d{0,2},\d{3}")


class Row(NamedTuple):
    line_number: int
    fields: list[str]

    def get_field(self, index: int) -> str:
        """Return the field at `index`, or an empty string if the row is shorter."""
        return self.fields[index].strip() if index < len(self.fields) else ""


class Table(NamedTuple):
    path: Path
    header_rows: list[Row]  # the titles and headers above the data
    rows: list[Row]

    def parse_field(self, row: Row, column: str, index: int) -> float:
        """Return the finite number at `index` in `row`. `column` names it in the error."""
        field = row.get_field(index)
        value = parse_number(field)
        if not math.isfinite(value):
            location = f"{self.path}, line {row.line_number}"
            raise InputError(f"{location}: {column} must be a number, not {field!r}")
        return value


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the line number, from 1, and the text of each line that is not blank."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path}: cannot read it as UTF-8 text ({error})") from error
    numbered_lines = enumerate(text.split("\n"), start=1)
    return ((line_number, line) for line_number, line in numbered_lines if line.strip())


def detect_delimiter(line: str) -> str:
    unquoted_text = _QUOTED_FIELD.sub("", line).strip()
    return next((character for character in _DELIMITERS if character in unquoted_text), " ")


def split_fields(line: str, delimiter: str) -> list[str]:
    line = line.rstrip(delimiter + " ").lstrip(" ")
    reader = csv.reader([line[:_MAX_LINE_LENGTH]], delimiter=delimiter, skipinitialspace=True)
    return next(reader, [])


def parse_number(field: str) -> float:
    """Return the value of `field`, which may have a decimal comma, or NaN."""
    try:
        return float(field.replace(",", "."))
    except ValueError:
        return math.nan


def _find_first_data_row(rows: list[Row], column_count: int) -> int | None:
    """Return the index of the first row in which most columns are numbers."""
    for index, row in enumerate(rows):
        fields = row.fields[:column_count]
        number_count = sum(math.isfinite(parse_number(field)) for field in fields)
        if number_count > len(fields) / 2:
            return index
    return None


def _reject_thousands_separators(path: Path, rows: list[Row]) -> None:
    """Raise `InputError` if fields have commas and each could be a thousands separator."""
    comma_fields = [
        (row.line_number, field) for row in rows for field in row.fields if "," in field
    ]
    if comma_fields and all(_AMBIGUOUS_COMMA.fullmatch(field) for _, field in comma_fields):
        line_number, field = comma_fields[0]
        raise InputError(
            f"{path}, line {line_number}: the comma in {field} may mark thousands or decimals; "
            "save the numbers without commas"
        )


def normalize_name(field: str) -> str:
    """Return a header's `field` in lower case, without punctuation or a unit in brackets."""
    return re.sub(r"[\W_]", "", _UNIT_SUFFIX.sub("", field)).lower()


def read_delimited_file(path: Path, column_count: int) -> Table:
    """Return the rows that are not blank. Data is numeric in most of its first `column_count`."""
    rows = [
        Row(line_number, split_fields(line, detect_delimiter(line)))
        for line_number, line in read_lines(path)
    ]
    rows = [row for row in rows if any(row.fields)]
    data_start = _find_first_data_row(rows, column_count)
    if data_start is None:
        raise InputError(f"{path}: it contains no rows of numbers")
    _reject_thousands_separators(path, rows[data_start:])
    return Table(path, rows[:data_start], rows[data_start:])


def _find_column_indices(table: Table, columns: list[str]) -> list[int]:
    """Return the field index of each column: the default order, unless the header gives another."""
    header = table.header_rows[-1].fields if table.header_rows else []
    names = [normalize_name(field) for field in header]
    missing_columns = [column for column in columns if column not in names]
    if not missing_columns:
        return [names.index(column) for column in columns]
    is_reordered = any(name in columns and columns.index(name) != i for i, name in enumerate(names))
    if is_reordered and len(names) >= len(columns):
        raise InputError(f"{table.path}: its header has no column {', '.join(missing_columns)}")
    return list(range(len(columns)))


def read_rows(path: Path, columns: Collection[str]) -> Iterator[tuple[int, list[float]]]:
    """Yield each data row's line number and its values for `columns`, in their default order."""
    table = read_delimited_file(path, len(columns))
    indices = dict(zip(columns, _find_column_indices(table, list(columns)), strict=True))
    for row in table.rows:
        yield row.line_number, [table.parse_field(row, *item) for item in indices.items()]
