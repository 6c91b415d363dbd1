"""The optimization loop, network initialization and the training stages."""

from par_train.training.distributed import init_distributed
from par_train.training.initialization import initialize_network
from par_train.training.loop import RunContext, TrainingLoop, TrainingSchedule
from par_train.training.stage_plan import plan_stages
from par_train.training.stages.activity_trainer import ActivityTrainer
from par_train.training.stages.base import DetectorOptions, StageOptions
from par_train.training.stages.detector import split_train_validation
from par_train.training.stages.detector_trainer import train_detector

__all__ = [
    "ActivityTrainer",
    "DetectorOptions",
    "RunContext",
    "StageOptions",
    "TrainingLoop",
    "TrainingSchedule",
    "init_distributed",
    "initialize_network",
    "plan_stages",
    "split_train_validation",
    "train_detector",
]
