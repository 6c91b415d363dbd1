"""Formatting of score tables as text."""

from par_runtime.outputs import format_table

ScoreTable = dict[str, dict[str, float]]  # by row, then by column

# The two header lines of each column whose key in `scores.json` is an abbreviation.
_HEADERS_BY_KEY = {
    "Pi": ("Action", "precision"),
    "Ri": ("Action", "recall"),
    "Fi": ("Action", "F1"),
    "Pp": ("Group activity", "precision"),
    "Rp": ("Group activity", "recall"),
    "Fp": ("Group activity", "F1"),
    "Pg": ("Global activity", "precision"),
    "Rg": ("Global activity", "recall"),
    "Fg": ("Global activity", "F1"),
    "Fa": ("Overall", "F1"),
    "IOU@0.5": ("Grouping", "IOU@0.5"),
    "IOU@AUC": ("Grouping", "IOU@AUC"),
    "Mat.IOU": ("Grouping", "Mat.IOU"),
    "collective": ("Collective", "accuracy"),
}


def format_score_table(title: str, table: ScoreTable) -> str:
    """Return `title` and `table` as text, with the metrics' names spelt out."""
    keys = list(dict.fromkeys(key for scores in table.values() for key in scores))
    headers = [_HEADERS_BY_KEY.get(key, ("", key)) for key in keys]
    rows = [["", *line] for line in zip(*headers, strict=True) if any(line)]
    for row_name, scores in table.items():
        rows.append([row_name, *(_format_score(scores.get(key)) for key in keys)])
    return f"{title}\n{format_table(rows)}\n"


def _format_score(score: float | None) -> str:
    if score is None:
        return ""
    return str(score) if isinstance(score, int) else f"{score:.1f}"
