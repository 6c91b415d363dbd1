"""The record of each stage's data, hyperparameters and scores, stored with the weights."""

from collections.abc import Callable
from typing import Any

from par_train.models import AnyNetwork


def _collect_dataset_names(record: dict[str, Any] | None) -> set[str]:
    """Return the data sets of a stage's `record`, and of the runs that it started from."""
    names: set[str] = set()
    while record:
        names.update(source["name"] for source in record["data"])
        record = record.get("started_from")
    return names


def record_stage(
    network: AnyNetwork, stage: str, report: Callable[[str], None], **entries: Any
) -> None:
    """Store `entries` as the record of `stage`, and report the scores in entries["validation"].

    A previous record of the stage is nested in the new one, since the weights depend on its data.
    """
    previous_record = network.training_record.get(stage)
    if previous_record:
        entries["started_from"] = previous_record
    network.training_record[stage] = entries
    previous_datasets = _collect_dataset_names(previous_record)
    for dataset, scores in entries["validation"].items():
        heading = f"{dataset}, held out"
        if dataset in previous_datasets:
            heading += " (optimistically biased: --init trained on this data set)"
        summary = ", ".join(f"{name} {score}" for name, score in scores.items())
        report(f"{heading}: {summary}")
