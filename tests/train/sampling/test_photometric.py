import pytest
import torch

from par_train.sampling.photometric import DISTORTION_PROBABILITIES, apply_photometric_distortion


@pytest.mark.parametrize("distort", [distort for distort, _ in DISTORTION_PROBABILITIES])
def test_each_distortion_changes_the_image_without_shifting_it(distort):
    torch.manual_seed(0)
    images = 0.2 + 0.05 * torch.rand(8, 3, 64, 64)
    images[..., 19:45, 27:37] += 0.6
    distorted = distort(images.clone())
    assert not torch.allclose(distorted, images, atol=1e-3)
    assert (
        torch.corrcoef(torch.stack([distorted.mean((0, 1)), images.mean((0, 1))]).flatten(1))[0, 1]
        > 0.9
    )


def test_distorted_pixels_stay_in_range():
    torch.manual_seed(0)
    rgb = apply_photometric_distortion(255.0 * torch.randint(2, (64, 3, 32, 32)))
    assert 0 <= rgb.min() < rgb.max() <= 255
