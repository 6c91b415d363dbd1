import pytest
import torch

from par_runtime import InputError
from par_train.training import RunContext, TrainingLoop, TrainingSchedule


def train_linear_model(output_directory, interrupt_step=None, seed=0):
    """Fit y = 3x, and return the slope."""
    torch.manual_seed(0)
    model = torch.nn.Linear(1, 1)

    def compute_losses(step):
        if step == interrupt_step:
            raise KeyboardInterrupt
        x = torch.randn(8, 1)
        return {"error": (model(x) - 3 * x).square().mean()}

    optimizer = torch.optim.AdamW(model.parameters(), 0.2)
    run_context = RunContext(output_directory, seed, save_seconds=0)
    TrainingLoop(
        model, optimizer, compute_losses, TrainingSchedule(80), run_context, "linear", {}
    ).run()
    return model.weight.item()


def test_interrupted_run_resumes_to_identical_weights(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train_linear_model(tmp_path / "interrupted", interrupt_step=30)
    # A run that restarted from step 0 would raise at step 10.
    resumed_slope = train_linear_model(tmp_path / "interrupted", interrupt_step=10)
    expected_slope = train_linear_model(tmp_path / "uninterrupted")
    assert resumed_slope == expected_slope == pytest.approx(3, abs=0.2)
    with pytest.raises(InputError, match=r"other settings or data \(seed\)"):
        train_linear_model(tmp_path / "interrupted", seed=1)
