"""The progress bar and the TensorBoard log of one optimization loop."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

LOG_DIRECTORY_NAME = "curves"
FLUSH_INTERVAL_SECONDS = 30
PROGRESS_INTERVAL_SECONDS = 2


class LossLogger:
    def __init__(self, output_directory: Path, name: str, first_step: int, max_steps: int) -> None:
        self._progress_bar = tqdm(
            desc=name, total=max_steps, initial=first_step, mininterval=PROGRESS_INTERVAL_SECONDS
        )
        # `purge_step` discards what an interrupted run logged after it last saved its state.
        self._writer = SummaryWriter(
            output_directory / LOG_DIRECTORY_NAME / name,
            purge_step=first_step + 1,
            flush_secs=FLUSH_INTERVAL_SECONDS,
        )

    def count_step(self) -> None:
        self._progress_bar.update()

    def log_training(self, step: int, losses: Mapping[str, Tensor], learning_rate: float) -> None:
        values = {name: loss.item() for name, loss in losses.items()}
        postfix = {name: f"{value:.3f}" for name, value in values.items()}
        self._progress_bar.set_postfix(postfix, refresh=False)
        self._writer.add_scalar("rate", learning_rate, step)
        for name, value in values.items():
            self._writer.add_scalar(f"training/{name}", value, step)

    def log_validation(self, step: int, losses: Mapping[str, Tensor]) -> None:
        for name, loss in losses.items():
            self._writer.add_scalar(f"held-out/{name}", loss.item(), step)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
        self._progress_bar.close()
