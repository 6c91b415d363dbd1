"""Optimization of 3DMesh-GAR's Stage I, which predicts centre and body parameter maps."""

from collections.abc import Sequence

import torch

from par_train.losses import BodyLoss, compute_centre_map_loss
from par_train.models import BodyModel, CentreMapNetwork
from par_train.sampling.mosaic import MosaicSampler
from par_train.schema import AnnotatedImage
from par_train.training.loop import Losses, RunContext, TrainingLoop, TrainingSchedule

GPU_BATCH_SIZE = 32
CPU_BATCH_SIZE = 2
LEARNING_RATE = 5e-4


def train_centre_maps(
    network: CentreMapNetwork,
    body: BodyModel,
    image_sets: Sequence[Sequence[AnnotatedImage]],
    crop_size: int,
    schedule: TrainingSchedule,
    run_context: RunContext,
    learning_rate_scale: float,
) -> dict[str, int]:
    """Train `network` in place, and return the hyperparameters."""
    distributed = run_context.distributed
    device = distributed.device
    batch_size = GPU_BATCH_SIZE if device.type == "cuda" else CPU_BATCH_SIZE
    sampler = MosaicSampler(image_sets, device)
    body_loss = BodyLoss(body).to(device)
    network.to(device)

    def compute_losses(step: int) -> Losses:
        crops = sampler.sample(step, distributed.get_local_batch_size(batch_size), crop_size)
        with distributed.autocast():
            centre_map, parameter_map = network(crops.rgb)
        return compute_centre_map_loss(centre_map, parameter_map, crops, body_loss)

    hyperparameters = {"pictures": sum(map(len, image_sets)), "batch": batch_size}
    learning_rate = learning_rate_scale * LEARNING_RATE
    optimizer = torch.optim.AdamW(network.parameters(), learning_rate, fused=True)
    step_count = TrainingLoop(
        network, optimizer, compute_losses, schedule, run_context, "maps", hyperparameters
    ).run()
    network.cpu()
    return hyperparameters | {"steps": step_count}
