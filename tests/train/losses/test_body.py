import pytest
import torch

from par_train.losses.body import LEG_SWAP_PERMUTATION, compute_leg_swap_loss


def test_swapped_legs_cost_half_as_much_and_unlabelled_points_nothing():
    points = torch.cat([torch.arange(17.0)[:, None].expand(17, 2), torch.ones(17, 1)], 1)[None]
    points[0, 0, 2], points[0, 1, 2] = 0, torch.nan
    predicted = points[:, LEG_SWAP_PERMUTATION, :2].clone()
    predicted[0, :2] = 99
    assert compute_leg_swap_loss(
        lambda targets: (predicted - targets).abs()[..., 0], points
    ) == pytest.approx(4 / 15 / 2)
