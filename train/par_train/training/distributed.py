"""The process group that `torchrun` starts, and the device and precision of this process."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import cast

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

# The other processes wait in a broadcast while the main process validates.
PROCESS_GROUP_TIMEOUT = timedelta(hours=6)
MIN_LOCAL_BATCH_SIZE = 2  # Batch normalization needs two samples.


@dataclass(frozen=True)
class DistributedContext:
    """Each process takes a part of every batch. Only the main process reads and writes outputs."""

    device: torch.device = torch.device("cpu")  # noqa: RUF009
    autocast_dtype: torch.dtype | None = None  # None disables mixed precision
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    @property
    def batch_slice(self) -> slice:
        """This process's part of a batch that every process samples identically."""
        return slice(self.rank, None, self.world_size)

    def get_local_batch_size(self, batch_size: int) -> int:
        """Return this process's part of `batch_size`, for batches that it samples independently."""
        return max(MIN_LOCAL_BATCH_SIZE, batch_size // self.world_size)

    def autocast(self) -> torch.autocast:
        is_enabled = self.autocast_dtype is not None
        return torch.autocast(self.device.type, self.autocast_dtype, enabled=is_enabled)

    def wrap_module(self, module: nn.Module) -> nn.Module:
        """Return a module whose backward pass averages the gradients over the processes."""
        if self.world_size == 1:
            return module
        # Some heads get no gradient, and each process keeps its own batch statistics.
        return DistributedDataParallel(
            module, find_unused_parameters=True, forward_sync_buffers=False
        )

    def run_on_main_process[T](self, function: Callable[[], T]) -> T:
        """Call `function` in the main process only, and return its result in every process."""
        results = [function() if self.is_main_process else None]
        if self.world_size > 1:
            distributed.broadcast_object_list(results)
        return cast(T, results[0])

    def average_tensors(self, tensors: Iterable[Tensor]) -> None:
        """Replace each tensor, in place, by its mean over the processes."""
        if self.world_size == 1:
            return
        for tensor in tensors:
            mean = tensor.contiguous() / self.world_size
            distributed.all_reduce(mean)
            tensor.copy_(mean)


def _select_device() -> tuple[torch.device, torch.dtype | None]:
    """Return this process's device and its autocast dtype."""
    if not torch.cuda.is_available():
        return torch.device("cpu"), None
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    torch.cuda.set_device(device)
    supports_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return device, torch.bfloat16 if supports_bf16 else torch.float16


@contextmanager
def init_distributed() -> Iterator[DistributedContext]:
    """Select the device, and join the process group if `torchrun` started several processes."""
    device, autocast_dtype = _select_device()
    world_size = int(os.environ.get("WORLD_SIZE", 1))
    if world_size == 1:
        yield DistributedContext(device, autocast_dtype)
        return
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=PROCESS_GROUP_TIMEOUT)
    try:
        yield DistributedContext(device, autocast_dtype, distributed.get_rank(), world_size)
    finally:
        distributed.destroy_process_group()
