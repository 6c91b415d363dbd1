import pytest
import torch

from par_train.losses.heatmaps import build_centre_targets, compute_kernel_sizes, repel_centres
from par_train.sampling.mosaic import MosaicBatch


@pytest.mark.parametrize("gap", [0, 0.5, 2])
def test_close_centres_separate_symmetrically_and_others_do_not_move(gap):
    centres = torch.tensor([[[10, 10], [10 + gap, 10], [30, 10], [30.5, 10]]])
    moved = repel_centres(
        centres, torch.full((1, 4), 2.0), torch.tensor([[True, True, True, False]])
    )[0]
    assert (moved[0] - moved[1]).norm() == pytest.approx(gap + 0.4 * (5 - gap), abs=0.01)
    torch.testing.assert_close(moved[:2].mean(0), centres[0, :2].mean(0), atol=0.01, rtol=0)
    assert moved[2].tolist() == [30, 10]


def test_equation_1():
    boxes = torch.tensor([[0, 0, 64, 64], [0, 0, 32, 32], [5, 5, 5, 5.0]])
    assert compute_kernel_sizes(boxes, 64).tolist() == [7, 3.25, 2]


def test_centres_are_torsos_and_separate_when_they_collide():
    def compute_peak_cells(*boxes, torso=None):
        points, count = torch.zeros(1, len(boxes), 17, 3), len(boxes)
        if torso:
            points[0, 0, 5] = torch.tensor([*torso, 1])
        is_person = torch.ones(1, count, dtype=bool)
        batch = MosaicBatch(
            None, torch.tensor([boxes]).float(), is_person, ~is_person, points, None, None
        )
        heatmap, cells = build_centre_targets(batch, 64)
        assert (heatmap == 1).nonzero()[:, [2, 1]].tolist() == cells[0].tolist()
        return cells[0].tolist()

    box = [100, 100, 196, 356]
    assert compute_peak_cells(box) == [[18, 28]]
    assert compute_peak_cells(box, torso=(140, 170)) == [[17, 21]]
    assert compute_peak_cells(box, [108, 100, 204, 356]) == [
        [17, 28],
        [20, 28],
    ]  # and not 18 and 19
