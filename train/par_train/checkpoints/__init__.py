"""Saving and loading of networks."""

from par_train.checkpoints.serialization import load_checkpoint, load_weights, save_checkpoint
from par_train.checkpoints.stored_keys import parse_weights, serialize_weights
from par_train.checkpoints.third_party.romp import read_romp
from par_train.checkpoints.third_party.smpl import SMPL_TERMS, SMPL_VERTEX_COUNT, read_smpl
from par_train.checkpoints.training_record import record_stage

__all__ = [
    "SMPL_TERMS",
    "SMPL_VERTEX_COUNT",
    "load_checkpoint",
    "load_weights",
    "parse_weights",
    "read_romp",
    "read_smpl",
    "record_stage",
    "save_checkpoint",
    "serialize_weights",
]
