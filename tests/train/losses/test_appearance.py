import torch

from par_train.losses import compute_visual_action_loss
from par_train.schema import VISUAL_ACTIONS, VISUAL_POSTURES


def test_only_labelled_actions_have_a_gradient():
    logits = torch.zeros(1, 2, len(VISUAL_ACTIONS), requires_grad=True)
    labels = torch.full(logits.shape, torch.nan)
    labels[0, 0, VISUAL_ACTIONS.index("cycling")] = 0
    labels[0, 0, VISUAL_ACTIONS.index("typing")] = 1
    compute_visual_action_loss(logits, labels).backward()
    update_signs = dict(zip(VISUAL_ACTIONS, (-logits.grad[0, 0]).sign().tolist(), strict=True))
    expected = dict.fromkeys(VISUAL_ACTIONS, 0) | dict.fromkeys((*VISUAL_POSTURES, "typing"), 1)
    assert update_signs == expected | {"cycling": -1}
    assert logits.grad[0, 1].abs().max() < 1e-6
