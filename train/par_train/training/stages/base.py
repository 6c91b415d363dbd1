"""The interface of a training stage, and the options that `par-train` passes to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import ClassVar

from par_runtime.core import InputError
from par_train.datasets import DatasetCollection
from par_train.models import AnyNetwork
from par_train.schema import ActivitySchedule
from par_train.training.loop import RunContext, TrainingSchedule


@dataclass(frozen=True)
class DetectorOptions:
    batch_size: int | None = None  # None selects the default of the device
    multi_scale: bool = False
    compile_model: bool = False


@dataclass(frozen=True)
class StageOptions:
    detector_schedule: TrainingSchedule
    mesh_schedule: TrainingSchedule
    activity_schedule: ActivitySchedule
    detector: DetectorOptions = DetectorOptions()
    merge_moving_classes: bool = False  # Collective Activity's crossing and walking


@dataclass
class Stage[NetworkT: AnyNetwork](ABC):
    """Trains one part of a network, tunes its thresholds, and adds to its training record."""

    name: ClassVar[str]  # the value of `--stage`, and the key in the training record

    datasets: DatasetCollection
    options: StageOptions
    run_context: RunContext
    report: Callable[[str], None]

    @abstractmethod
    def runs_by_default(self, network: NetworkT) -> bool:
        """Return whether the stage runs when `--stage` is absent."""

    @abstractmethod
    def check_requirements(self, network: NetworkT, planned_stages: Collection[str]) -> None:
        """Raise `InputError` if the stage cannot run as one of `planned_stages`.

        It is called before any stage runs, with the initial `network`.
        """

    @abstractmethod
    def run(self, network: NetworkT) -> NetworkT:
        """Return the trained network, on the CPU. `network` may be modified or replaced."""

    def require_data(self, has_data: bool, description: str) -> None:
        if not has_data:
            raise InputError(f"the {self.name} stage needs {description}, and --data has none")


def require_stage(name: str, network: AnyNetwork, planned_stages: Collection[str]) -> None:
    """Raise `InputError` unless the stage `name` is already trained or is in `planned_stages`."""
    if name not in network.training_record and name not in planned_stages:
        raise InputError(f"the {name} stage would be untrained; take it from --init")
