import numpy as np
import pytest

from par_runtime.tracking.assignment import solve_assignment


@pytest.mark.parametrize("shape", [(9, 7), (7, 9), (1, 1), (40, 40)])
def test_no_allowed_pair_is_left_and_no_swap_lowers_the_cost(rng, shape):
    costs = np.where(rng.uniform(size=shape) < 0.3, np.inf, rng.uniform(size=shape))
    assignment = solve_assignment(costs)
    rows = np.flatnonzero(assignment >= 0)
    columns = assignment[rows]
    paired = costs[np.ix_(rows, columns)]
    assert len(rows) == len(set(columns)) == np.isfinite(paired.diagonal()).sum()
    assert np.isinf(np.delete(np.delete(costs, rows, 0), columns, 1)).all()
    assert (paired + paired.T >= paired.diagonal() + paired.diagonal()[:, None] - 1e-9).all()


def test_a_swap_corrects_a_greedy_match():
    assert solve_assignment(np.array([[1.0, 9.0], [0.0, 1.0]])).tolist() == [0, 1]


def test_ties_go_to_the_lowest_indices():
    assert solve_assignment(np.zeros((4, 3))).tolist() == [0, 1, 2, -1]


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (3, 3)])
@pytest.mark.parametrize("cost", [np.inf, np.nan])
def test_nothing_is_assigned_without_a_finite_cost(shape, cost):
    assert solve_assignment(np.full(shape, cost)).tolist() == [-1] * shape[0]
