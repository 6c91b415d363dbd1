from dataclasses import replace

from par_train.evaluation.predictions import predict_with_true_boxes
from par_train.sampling.simulated_tracks import simulate_scene


def test_a_prediction_does_not_depend_on_later_frames(model, rng):
    clip = simulate_scene(rng)
    truncated = replace(clip, frames=clip.frames[:9])
    assert (
        list(predict_with_true_boxes(model, truncated))
        == list(predict_with_true_boxes(model, clip))[:9]
    )
