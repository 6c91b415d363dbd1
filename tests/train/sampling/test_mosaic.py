import pytest
import torch

from par_runtime import InputError
from par_train.datasets import read_coco
from par_train.sampling import image_cache
from par_train.sampling.image_cache import DRAWS_PER_IMAGE, ImageCache
from par_train.sampling.mosaic import MosaicConfig, MosaicSampler
from support.datasets import write_training_data

CPU = torch.device("cpu")


@pytest.fixture
def images(tmp_path):
    return read_coco(write_training_data(tmp_path / "data") / "figures")


@pytest.fixture
def small_cache(monkeypatch, images):
    total_bytes = sum(3 * image.size[0] * image.size[1] for image in images)
    monkeypatch.setattr(image_cache, "HOST_CACHE_BYTES", total_bytes // 2)


def test_mosaic_boxes_stay_on_their_figures(images):
    torch.manual_seed(0)
    batch = MosaicSampler([images], CPU).sample(0, 8, 256)
    assert batch.is_person.sum() > 8
    for rgb, boxes, is_person in zip(*batch[:3], strict=True):
        for x1, y1, x2, y2 in boxes[is_person].round().int().tolist():
            assert rgb[:, y1:y2, x1:x2].mean() > rgb.median() + 0.5 * (rgb.max() - rgb.median())


def test_rotated_boxes_stay_centred_on_their_figures(images, monkeypatch):
    monkeypatch.setattr("par_train.sampling.mosaic.apply_photometric_distortion", lambda rgb: rgb)
    torch.manual_seed(0)
    config = MosaicConfig((0.8, 1.0), single_image_probability=1, rotation_probability=1)
    batch = MosaicSampler([images], CPU, config).sample(0, 16, 256)
    is_whole = batch.is_person & ((batch.boxes > 0) & (batch.boxes < 256)).all(-1)
    boxes = batch.boxes[is_whole]
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).long().T
    assert (boxes[:, 2] - boxes[:, 0] > boxes[:, 3] - boxes[:, 1]).any()
    assert batch.rgb[is_whole.nonzero()[:, 0], :, y, x].mean(1).min() > 0.7 * batch.rgb.max()


def test_shards_fit_the_cache_and_cover_every_image(images, small_cache):
    cache = ImageCache(images, torch.ones(len(images)), CPU)
    draws_per_shard = DRAWS_PER_IMAGE * len(cache.get_shard(0).sizes)
    shards = [cache.get_shard(index * draws_per_shard) for index in range(cache.shard_count)]
    assert max(shard.pixels.numel() for shard in shards) < image_cache.HOST_CACHE_BYTES
    assert sum(len(shard.sizes) for shard in shards) == len(images)
    total_people = sum(len(image.boxes) for image in images)
    assert sum(shard.person_counts.sum() for shard in shards) == total_people


def test_a_streamed_batch_does_not_depend_on_earlier_steps(images, small_cache):
    def sample(sampler, step):
        torch.manual_seed(0)
        return sampler.sample(step, 2, 64).rgb

    unbroken = MosaicSampler([images], CPU)
    batches = [sample(unbroken, step) for step in range(12)]
    assert not torch.equal(batches[0], batches[-1])
    assert torch.equal(sample(MosaicSampler([images], CPU), 11), batches[-1])


def test_a_missing_image_is_reported_before_training(images, small_cache):
    images[-1].path.unlink()
    with pytest.raises(InputError, match=images[-1].path.name):
        MosaicSampler([images], CPU)
