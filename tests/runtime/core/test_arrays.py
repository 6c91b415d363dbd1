import numpy as np
import pytest

from par_runtime.core import scale_columns, select_rows


@pytest.mark.parametrize("count", [0, 1, 20])
def test_selected_rows_equal_numpy_indexing(rng, count):
    matrix = rng.random((5, 9), np.float32).T
    indices = rng.integers(0, 9, count).tolist()
    assert np.array_equal(select_rows(matrix, indices), matrix[indices])


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_out_of_range_is_rejected(index):
    with pytest.raises(IndexError, match="out of range for 3 rows"):
        select_rows(np.ones((3, 2)), [index])


def test_scaled_columns_equal_the_numpy_expression(rng):
    matrix = rng.normal(0, 1000, (4, 9)).T
    gains, offsets = rng.normal(size=(2, 4))
    expected = np.float32(matrix * gains + offsets)
    assert np.array_equal(scale_columns(matrix, gains, offsets), expected)


def test_too_few_offsets_are_rejected():
    with pytest.raises(ValueError, match="4 elements"):
        scale_columns(np.ones((2, 4)), np.ones(4), np.ones(3))
