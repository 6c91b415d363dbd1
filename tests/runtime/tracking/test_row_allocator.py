import numpy as np
import pytest

from par_runtime.tracking import ROW_CAPACITY, RowAllocator


def test_new_keys_get_the_least_recently_used_rows():
    allocator = RowAllocator(timeout_seconds=1e9)
    (first,) = allocator.allocate_rows(["persistent"], 0).to_list()
    for step in range(1, 3 * ROW_CAPACITY):
        new, persistent = allocator.allocate_rows([step, "persistent"], step).to_list()
        assert new["row"] != persistent["row"] == first["row"]
        assert [new["gap"], persistent["gap"]] == [np.inf, 1]


def test_gaps_and_ages_follow_each_keys_history(rng):
    allocator = RowAllocator(timeout_seconds=3)
    last_times, start_times, rows = {}, {}, {}
    for time in np.cumsum(rng.choice([0, 0.5, 2], 200)):
        keys = rng.permutation(40)[: rng.integers(20)].tolist()
        entries = allocator.allocate_rows(keys, time).to_list()
        assert len({entry["row"] for entry in entries}) == len(keys)
        for key, entry in zip(keys, entries, strict=True):
            gap = time - last_times.get(key, -np.inf)
            if gap > 3:
                gap, start_times[key], rows[key] = np.inf, time, entry["row"]
            age = time - start_times[key]
            assert entry == {"row": rows[key], "is_new": gap > 3, "gap": gap, "age": age}
            last_times[key] = time


def test_rows_are_distinct_while_time_is_constant():
    allocator = RowAllocator(timeout_seconds=1)
    for first_key in range(0, 2000, 100):
        entries = allocator.allocate_rows(range(first_key + 255, first_key - 1, -1), 0).to_list()
        assert len({entry["row"] for entry in entries}) == 256


def test_more_keys_than_rows_are_rejected():
    with pytest.raises(ValueError, match=f"at most {ROW_CAPACITY} keys"):
        RowAllocator(1).allocate_rows(range(ROW_CAPACITY + 1), 0)
