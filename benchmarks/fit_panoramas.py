"""Check that the `par` preset can fit a few JRDB-PAR panoramas, through to an exported bundle.

Usage: python benchmarks/fit_panoramas.py JRDB_PAR_DIRECTORY

It trains on the first labelled frames that have images, whatever their split, and scores the same
frames. The scores test the pipeline and do not measure accuracy, so the weights are discarded. To
run on a CPU, it uses half-size images, a batch size of 1 and five times the paper's learning rate.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from par_export.bundle_writer import export_bundle
from par_runtime import Model
from par_train.datasets import filter_frames_with_images, read_jrdb
from par_train.evaluation import format_score_table, predict_with_true_boxes, score_baselines
from par_train.inference import TorchModel
from par_train.metrics import compute_activity_scores
from par_train.models import Network
from par_train.schema import PAR, Clip
from par_train.training import ActivityTrainer, RunContext, init_distributed

FRAME_COUNT = 6
INPUT_SIZE = (2048, 256)
SCHEDULE = replace(PAR.schedule, batch_size=1, learning_rate=1e-4, epochs=40)


def score_model(model: Model, clip: Clip) -> dict[str, float]:
    return compute_activity_scores(list(predict_with_true_boxes(model, clip)))


def main(jrdb_directory: Path) -> None:
    clip = filter_frames_with_images(read_jrdb(jrdb_directory))[0]
    clip = replace(clip, frames=clip.frames[:FRAME_COUNT])
    torch.manual_seed(0)
    settings = replace(PAR.settings, input=replace(PAR.settings.input, sizes=(INPUT_SIZE,)))
    network = Network(PAR.architecture, settings, pretrained=True)
    scores = {"before": score_model(TorchModel(network), clip)}

    with TemporaryDirectory() as output_directory, init_distributed() as distributed:
        run_context = RunContext(Path(output_directory), distributed=distributed)
        ActivityTrainer(SCHEDULE, run_context).train(network, [clip], "fit")
        scores["after, in PyTorch"] = score_model(TorchModel(network.cpu()), clip)
        bundle_directory = Path(output_directory, "bundle")
        export_bundle(network, bundle_directory, ["fp16", "fp32"], [INPUT_SIZE], print)
        with Model(bundle_directory) as model:
            scores["after, exported"] = score_model(model, clip)

    title = f"{clip.name}, training frames"
    print(format_score_table(title, scores | score_baselines([clip])))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
