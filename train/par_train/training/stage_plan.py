"""The stages of each preset, and the selection of those that a command runs."""

from collections.abc import Callable
from typing import Any

from par_runtime.core import InputError
from par_train.datasets import DatasetCollection
from par_train.models import AnyNetwork
from par_train.schema import NetworkKind
from par_train.training.loop import RunContext
from par_train.training.stages.activity import ActivityStage
from par_train.training.stages.base import Stage, StageOptions
from par_train.training.stages.detector import DetectorStage
from par_train.training.stages.mesh import MeshStage
from par_train.training.stages.mesh_classifier import MeshClassifierStage

# In the order in which they run.
STAGES_BY_PRESET: dict[NetworkKind, tuple[type[Stage[Any]], ...]] = {
    "edge": (DetectorStage, MeshStage, ActivityStage),
    "par": (ActivityStage,),
    "mesh-gar": (MeshStage, MeshClassifierStage),
}


def plan_stages(
    network: AnyNetwork,
    requested_stage: str | None,
    datasets: DatasetCollection,
    options: StageOptions,
    run_context: RunContext,
    report: Callable[[str], None],
) -> list[Stage[Any]]:
    """Return `requested_stage`, or else the preset's stages that run by default.

    Raises `InputError` if any of them cannot run, so that a command fails before it trains.
    """
    stage_classes = STAGES_BY_PRESET[network.architecture.kind]
    stages = [stage_class(datasets, options, run_context, report) for stage_class in stage_classes]
    if requested_stage is None:
        # If there is nothing to train, the last stage's check names the missing data.
        plan = [stage for stage in stages if stage.runs_by_default(network)] or stages[-1:]
    else:
        plan = [stage for stage in stages if stage.name == requested_stage]
        if not plan:
            raise InputError(f"this model has no {requested_stage} stage")
    planned_names = [stage.name for stage in plan]
    for stage in plan:
        stage.check_requirements(network, planned_names)
    return plan
