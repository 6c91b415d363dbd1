"""Detection F1 and latency of candidate trunks, after the same short training from ImageNet.

    python benchmarks/backbones.py DATA/coco-people [STEPS]

F1 is on the validation split of `train.json`. A short run ranks the trunks by how fast they learn,
which may differ from their final ranking. Needs the `train` extra and the Hugging Face hub.
"""

import os
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch

from par_export.conversion import export_graph
from par_export.verification import CaseGenerator
from par_runtime.bundle import OnnxGraph
from par_runtime.engines import CpuBackend
from par_train.datasets import read_coco
from par_train.inference import build_export_module, build_graph_signature
from par_train.models import Network
from par_train.schema import EDGE
from par_train.training import (
    DetectorOptions,
    RunContext,
    TrainingSchedule,
    split_train_validation,
    train_detector,
)
from par_train.tuning import choose_detection_threshold

TRUNKS = (
    EDGE.architecture.trunk,
    "mobilenetv3_large_100.ra_in1k",
    "resnet18.a1_in1k",
)
DEFAULT_STEP_COUNT = 300
PERSON_COUNT = 32
TIMED_RUN_COUNT = 200


def measure_latency_ms(network: Network) -> float:
    """Return the median latency of the fp32 backbone in ONNX Runtime, on every core."""
    size = network.settings.input.sizes[0]
    case = CaseGenerator(network).create_cases("backbone", size, PERSON_COUNT)[0]
    onnx_graph = export_graph(network, "backbone", "fp32", case.inputs)
    signature = build_graph_signature(network, build_export_module(network, "backbone"))
    graph = OnnxGraph("backbone", "fp32", size, onnx_graph, directory=Path(), **signature)
    backend = CpuBackend(graph, 0, os.process_cpu_count() or 1)
    latencies_ms = []
    for _ in range(TIMED_RUN_COUNT):
        start_time = time.perf_counter()
        backend.run(case.inputs, PERSON_COUNT)
        latencies_ms.append(1000 * (time.perf_counter() - start_time))
    return statistics.median(latencies_ms)


def main(coco_directory: Path, step_count: int) -> None:
    training_images, validation_images = split_train_validation(read_coco(coco_directory))
    schedule = TrainingSchedule(step_count)
    for trunk in TRUNKS:
        torch.manual_seed(0)
        network = Network(replace(EDGE.architecture, trunk=trunk), EDGE.settings, pretrained=True)
        with tempfile.TemporaryDirectory() as output_directory:
            run_context = RunContext(Path(output_directory))
            train_detector(
                network.backbone, [training_images], schedule, run_context, DetectorOptions()
            )
        f1 = choose_detection_threshold(network, [validation_images]).objective
        print(f"{trunk}: F1 {f1:.1f}, {measure_latency_ms(network):.1f} ms", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else DEFAULT_STEP_COUNT)
