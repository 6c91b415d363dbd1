import cv2
import numpy as np
import torch

from par_train.sampling.pose_crops import PoseCropSampler
from par_train.schema import PoseAnnotation


def test_keypoints_follow_their_pixels_into_crops_and_change_sides_in_a_mirror(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "par_train.sampling.pose_crops.apply_photometric_distortion", lambda rgb: rgb
    )
    image, points = np.zeros((600, 400, 3), np.uint8), np.zeros((17, 3))
    points[[0, 5, 6]] = (200, 140, 1), (260, 220, 1), (140, 220, 1)
    for x, y, _ in points[[0, 5, 6]].astype(int):
        cv2.circle(image, (x, y), 20, (255, 255, 255), -1)
    cv2.imwrite(str(path := tmp_path / "a.png"), image)
    torch.manual_seed(0)
    annotation = PoseAnnotation(path, np.array([100.0, 100, 300, 500]), points)
    rgb, _, moved = PoseCropSampler([annotation], (96, 128)).sample(100, torch.device("cpu"))
    three = moved[:, [0, 5, 6]]
    lit = torch.nn.functional.grid_sample(rgb, three[:, None, :, :2], align_corners=False)
    assert (lit[:, 0, 0] > 200)[three[..., 2] == 1].float().mean() > 0.95
    (a, b), (c, d) = (three[:, 1:, :2] - three[:, :1, :2]).permute(1, 2, 0)
    assert (a * d - b * c > 0).all()  # From the nose, left is always anticlockwise of right.
