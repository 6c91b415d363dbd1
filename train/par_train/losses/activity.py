"""Losses of the relation network and the heads: PAR Eq. 11, plus the collective class."""

from torch import Tensor, nn
from torch.nn import functional

from par_train.models import MASK_LOGIT

PAPER_WEIGHTS = {"actions": 5, "activities": 3, "global": 0.1, "relation": 4, "collective": 1}
WEIGHTS = {"actions": 1, "activities": 1, "global": 0.3, "relation": 1, "collective": 1.5}
VOTE_WEIGHT = 0.5
# A constant divisor, so that a person's weight does not depend on the number of people.
NOMINAL_PEOPLE_PER_FRAME = 10


def _sum_partial_label_loss(logits: Tensor, candidates: Tensor) -> Tensor:
    """Cross-entropy when any class in the mask `candidates` is correct. An empty row gives 0."""
    is_labelled = candidates.amax(-1, keepdim=True)
    log_probabilities = logits.float().log_softmax(-1)
    return -(log_probabilities + (candidates - is_labelled) * MASK_LOGIT).logsumexp(-1).sum()


def _sum_binary_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(
        logits.float(), targets, weights, reduction="sum"
    )


def _scale_losses(sums: dict[str, Tensor], frame_count: int) -> dict[str, Tensor]:
    divisor = frame_count * NOMINAL_PEOPLE_PER_FRAME
    return {name: WEIGHTS[name] * total / divisor for name, total in sums.items()}


class VoteLoss(nn.Module):
    """Trains each node to predict its person's collective class, through an auxiliary head."""

    def __init__(self, node_dim: int, class_count: int) -> None:
        super().__init__()
        self.head = nn.Linear(node_dim, class_count)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, nodes: Tensor, votes: Tensor) -> Tensor:
        total = _sum_partial_label_loss(self.head(nodes.float()), votes)
        return VOTE_WEIGHT * total / (len(nodes) * NOMINAL_PEOPLE_PER_FRAME)


def build_person_and_pair_masks(mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return masks of the people [B, N, 1] and of the pairs of distinct people [B, N, N]."""
    person_mask = mask[..., None]
    ranks = mask.cumsum(1)
    is_distinct = ranks[..., None] != ranks[:, None]
    return person_mask, person_mask * mask[:, None] * is_distinct


def _balance_group_sizes(pair_mask: Tensor, relation: Tensor) -> Tensor:
    """Weight a pair in a group of n by 1 / sqrt(n - 1), so that large groups do not dominate."""
    is_same_group = relation.nan_to_num()
    partner_counts = (is_same_group * pair_mask).sum(-1, keepdim=True).clamp(min=1)
    return pair_mask * (1 - is_same_group + is_same_group * partner_counts.rsqrt())


def compute_activity_loss(
    logits: dict[str, Tensor], batch: dict[str, Tensor], as_paper: bool = False
) -> dict[str, Tensor]:
    """Cross-entropy on the labels that are not NaN. `as_paper` takes each term's plain mean."""
    people, pairs = build_person_and_pair_masks(batch["mask"])
    if not as_paper:
        pairs = _balance_group_sizes(pairs, batch["relation"])
    masks = {"actions": people, "activities": people, "global": people[:, :1], "relation": pairs}
    sums, counts = {}, {}
    for name, mask in masks.items():
        weights = mask * ~batch[name].isnan()
        sums[name] = _sum_binary_loss(logits[name], batch[name].nan_to_num(), weights)
        counts[name] = weights.sum().clamp(min=1)
    sums["collective"] = _sum_partial_label_loss(logits["collective"], batch["collective"])
    counts["collective"] = people[:, 0].sum()
    if as_paper:
        return {name: PAPER_WEIGHTS[name] * total / counts[name] for name, total in sums.items()}
    return _scale_losses(sums, frame_count=len(people))


def compute_distillation_loss(
    logits: dict[str, Tensor], soft_targets: dict[str, Tensor], batch: dict[str, Tensor]
) -> dict[str, Tensor]:
    """Cross-entropy against a teacher's probabilities, for every person, pair, group and frame."""
    people, pairs = build_person_and_pair_masks(batch["mask"])
    groups = batch["membership"].sum(-1, keepdim=True) > 1
    masks = {"actions": people, "activities": groups, "global": people[:, :1], "relation": pairs}
    sums = {
        name: _sum_binary_loss(logits[name], soft_targets[name], mask.float())
        for name, mask in masks.items()
    }
    log_probabilities = logits["collective"].float().log_softmax(-1)
    sums["collective"] = -(soft_targets["collective"] * log_probabilities).sum()
    return _scale_losses(sums, frame_count=len(people))
