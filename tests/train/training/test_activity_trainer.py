import copy
from dataclasses import replace

import pytest
import torch

from par_train.datasets import discover_datasets
from par_train.sampling.track_batches import collate_examples, generate_examples
from par_train.schema import EDGE, remap_clip_classes
from par_train.training import ActivityTrainer, RunContext
from par_train.training.distributed import DistributedContext
from support.datasets import write_training_data

SCHEDULE = replace(EDGE.schedule, steps=100, batch_size=8)


@pytest.fixture
def clips(tmp_path, network):
    directory = write_training_data(tmp_path / "data")
    clips = discover_datasets([directory]).tracks[directory / "clips"]
    return [remap_clip_classes(clip, network.settings) for clip in clips]


@torch.no_grad()
def predict_actions(network, clip):
    """Return the action logits and the action labels of every frame of `clip`."""
    examples = [example for _, example in generate_examples(clip, network.settings)]
    batch = network.cpu().prepare_batch(collate_examples(examples))
    return network(batch)["actions"], batch["actions"]


@pytest.mark.parametrize("autocast_dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_mixed_precision_keeps_fp32_weights_and_learns(
    tmp_path, clips, network, device, autocast_dtype
):
    output_dtypes = set()
    network.relation_network.encode.register_forward_hook(
        lambda module, inputs, output: output_dtypes.add(output.dtype)
    )
    torch.nn.init.zeros_(network.heads.get_output_layer("actions").weight)
    distributed = DistributedContext(torch.device(device), autocast_dtype)
    run_context = RunContext(tmp_path, distributed=distributed)

    ActivityTrainer(SCHEDULE, run_context).train(network, clips, "mixed-precision")

    assert output_dtypes == {autocast_dtype}
    for parameter in network.parameters():
        assert parameter.dtype == torch.float32
        assert parameter.isfinite().all()
    logits, labels = predict_actions(network, clips[0])
    # Walking or standing, once the motion features have a history.
    assert torch.equal(logits[5:, :, :2].argmax(-1), labels[5:, :, :2].argmax(-1))


def test_student_learns_the_ensemble_mean_instead_of_the_labels(tmp_path, clips, network):
    ensemble = [copy.deepcopy(network) for _ in range(2)]
    for teacher, bias in zip(ensemble, (-1, 3), strict=True):
        layer = teacher.heads.get_output_layer("actions")
        torch.nn.init.zeros_(layer.weight)
        torch.nn.init.constant_(layer.bias, bias)
    trainer = ActivityTrainer(SCHEDULE, RunContext(tmp_path))

    hyperparameters = trainer.train(network, clips, "student", teacher_ensemble=ensemble)

    assert hyperparameters["teachers"] == 2
    logits, _ = predict_actions(network, clips[0])
    assert logits.mean().item() == pytest.approx(1, abs=0.15)
