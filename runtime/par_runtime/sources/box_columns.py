"""The meaning of each column of a box file, from its header or from MOT's column order."""

import logging
import re

from par_runtime.core import InputError
from par_runtime.sources.tables import Table, normalize_name, parse_number

log = logging.getLogger(__name__)

ColumnIndices = dict[str, int]  # by the keys of `_COLUMN_NAMES`

MOT_COLUMNS = ("frame", "id", "left", "top", "width", "height", "score")
AXES = (("left", "centre_x", "right", "width"), ("top", "centre_y", "bottom", "height"))

# Normalized names by priority: MOT's own header has both bb_left and a world coordinate x.
_COLUMN_NAMES = {
    "frame": "frame frameid framenumber framenum frameno framenr frameindex frameidx",
    "id": "trackid trackerid track trackingid tid personid objectid objid targetid identity id",
    "left": "left x1 xmin minx xtl tlx xleft topleftx x0 x",
    "top": "top y1 ymin miny ytl tly ytop toplefty y0 y",
    "right": "right x2 xmax maxx xbr brx xright bottomrightx",
    "bottom": "bottom y2 ymax maxy ybr bry ybottom bottomrighty",
    "centre_x": "xcenter xcentre centerx centrex cx xc",
    "centre_y": "ycenter ycentre centery centrey cy yc",
    "width": "w width",
    "height": "h height",
    "score": "score conf confidence confidencescore detectionscore prob probability",
    "class": "classname categoryname class cls classid category categoryid label labelid",
    "consider": "consider notignored flag",
    "ignore": "ignore ignored",
}
_UNUSED_NAMES = {"", "z", "visibility", "vis", "time", "timestamp", "index", "unnamed0"}
_RECOGNIZED_NAMES = _UNUSED_NAMES.union(*map(str.split, _COLUMN_NAMES.values()))
_BOX_AFFIX = re.compile(r"^(boundingbox|bbox|box|bb)(?=.)|(?<=.)(px|pixels)$")
_BOX_PREFIX = re.compile(r"boundingbox|bbox|box|bb")
_MIN_RECOGNIZED_NAMES = 3  # A row with fewer may be a title.
_MIN_COLUMN_COUNT = 5
_MOT_CLASS_INDEX = 7
_MAX_MOT16_COLUMN_COUNT = 9


def find_box_columns(table: Table) -> ColumnIndices:
    """Return the field index of each column that `table` has."""
    header = _find_header(table)
    if header is None:
        return _get_mot_columns(table)
    names = _normalize_header(header)
    columns = _match_names(table, header, names)
    unknown_indices = [index for index, name in enumerate(names) if name not in _RECOGNIZED_NAMES]
    unknown_text = ", ".join(repr(header[index]) for index in unknown_indices)
    missing_columns = _list_missing_columns(columns)
    if "id" not in columns and any(_is_integer_column(table, index) for index in unknown_indices):
        missing_columns.append("id")  # Ignoring that column might discard the file's tracks.
    if missing_columns:
        cause = f"columns not understood: {unknown_text}; " if unknown_indices else ""
        raise InputError(
            f"{table.path}: {cause}the header has no column for {', '.join(missing_columns)}"
        )
    if unknown_indices:
        log.warning("%s: ignoring columns that are not understood: %s", table.path, unknown_text)
    return columns


def _normalize_header(header: list[str]) -> list[str]:
    names = [_BOX_AFFIX.sub("", normalize_name(field)) for field in header]
    if {"x0", "y0", "x1", "y1"} <= set(names):  # Corners are numbered from 0.
        names = [{"x1": "x2", "y1": "y2"}.get(name, name) for name in names]
    if {"name", "class"} <= set(names):  # Ultralytics writes a class's name beside its number.
        names[names.index("name")] = "classname"
    return names


def _find_header(table: Table) -> list[str] | None:
    """Return the last row with known names, or else one with a name for each field of the data."""
    for _, fields in reversed(table.header_rows):
        if (
            len(_RECOGNIZED_NAMES.intersection(_normalize_header(fields)) - {""})
            >= _MIN_RECOGNIZED_NAMES
        ):
            return fields
    fields = table.header_rows[-1].fields if table.header_rows else []
    return fields if len(fields) == len(table.rows[0].fields) >= _MIN_COLUMN_COUNT else None


def _match_names(table: Table, header: list[str], names: list[str]) -> ColumnIndices:
    columns = {}
    for column, aliases in _COLUMN_NAMES.items():
        name = next((alias for alias in aliases.split() if alias in names), None)
        indices = [index for index, other_name in enumerate(names) if other_name == name]
        if len(indices) > 1:  # bb_width is the box's, so width is the image's.
            indices = [i for i in indices if _BOX_PREFIX.match(normalize_name(header[i]))]
            if len(indices) != 1:
                raise InputError(f"{table.path}: more than one column is named {name!r}")
        if indices:
            columns[column] = indices[0]
    for start, centre, _, _ in AXES:  # A bare x or y is a corner only if no centre is named.
        if start in columns and centre in columns and names[columns[start]] in ("x", "y"):
            del columns[start]
    return columns


def _list_missing_columns(columns: ColumnIndices) -> list[str]:
    missing_columns = [] if "frame" in columns else ["frame"]
    for start, centre, end, size in AXES:
        if start not in columns and not (centre in columns and size in columns):
            missing_columns.append(size if centre in columns else f"{start} or {centre}")
        elif size not in columns and end not in columns:
            missing_columns.append(f"{size} or {end}")
    return missing_columns


def _is_integer_column(table: Table, index: int) -> bool:
    return all(parse_number(row.get_field(index)).is_integer() for row in table.rows)


def _get_mot_columns(table: Table) -> ColumnIndices:
    """The eighth column is a class, except in MOT15's rows, which end in world x, y and z."""
    columns = {column: index for index, column in enumerate(MOT_COLUMNS)}
    has_world_coordinates = any(
        len(row.fields) > _MAX_MOT16_COLUMN_COUNT
        and parse_number(row.fields[_MOT_CLASS_INDEX + 1]) != -1
        for row in table.rows
    )
    has_fractions = any(parse_number(row.get_field(_MOT_CLASS_INDEX)) % 1 > 0 for row in table.rows)
    if not has_world_coordinates and not has_fractions:
        columns["class"] = _MOT_CLASS_INDEX
    return columns
