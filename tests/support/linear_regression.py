"""A data-parallel `TrainingLoop`. As a script, it saves each rank's weight to `sys.argv[1]`."""

import sys
from pathlib import Path

import torch

from par_train.training import RunContext, TrainingLoop, TrainingSchedule, init_distributed


def train_linear_regression(run_context):
    """Train on this process's part of one fixed batch, and return the weight."""
    torch.manual_seed(0)
    model = torch.nn.Linear(2, 1)
    inputs = torch.randn(8, 2)[run_context.distributed.batch_slice]

    def compute_losses(step):
        return {"error": (model(inputs) - inputs[:, :1].sin()).square().mean()}

    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    TrainingLoop(
        model, optimizer, compute_losses, TrainingSchedule(20), run_context, "linear", {}
    ).run()
    return model.weight


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    with init_distributed() as distributed:
        weight = train_linear_regression(RunContext(output_directory, distributed=distributed))
        torch.save(weight, output_directory / f"rank-{distributed.rank}.pt")
