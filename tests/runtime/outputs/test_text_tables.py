import pytest

from par_runtime.outputs import format_latency_table, format_table


def test_first_column_is_left_aligned_and_the_others_are_right_aligned():
    rows = [["stage", "p50", "max"], ["backbone", 1.5, 120]]
    assert format_table(rows).splitlines() == ["stage     p50  max", "backbone  1.5  120"]


def test_rows_of_different_lengths_are_rejected():
    with pytest.raises(ValueError):
        format_table([["stage", "p50"], ["backbone"]])


def test_latency_table_lists_stages_target_and_engines():
    report = {
        "frames": 8,
        "within_target": 0.25,
        "engines": {"backbone": "cpu int8"},
        "latency_ms": {"total": {"p50": 2, "max": 12.5}, "decode": {"p50": 0.1, "max": 1}},
    }
    assert format_latency_table(report).splitlines() == [
        "ms       p50    max",
        "total   2.00  12.50",
        "decode  0.10   1.00   (not in the total)",
        "25.0% of 8 frames within 1.6 ms",
        "backbone: cpu int8",
    ]
