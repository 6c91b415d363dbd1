"""The people of one frame, as the stages pass them on."""

from dataclasses import dataclass

from par_runtime.core import Array


@dataclass(slots=True)
class Detections:
    boxes: Array  # float64 [N, 4]: x1, y1, x2, y2 in source pixels
    scores: Array  # [N]
    appearance: Array  # float32 [N, embedding size]; zeros without pixels
    visual_actions: Array | None = None  # float32 [N, classes] of probabilities, with pixels
    ids: list[int] | None = None  # from the caller, or from the track stage
    cluster_labels: Array | None = None  # the caller's groups, as `cluster_people` returns them
    is_external: bool = False  # whether the caller supplied the boxes
    is_truncated: bool = False  # whether more people were detected than kept
