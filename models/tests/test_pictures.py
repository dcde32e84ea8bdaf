import pytest
import torch

from forewarn_models import augment, damage, outliers
from forewarn_models.recipe import Schedule


def schedule(**keys):
    return Schedule(epochs=1, batch=2, muon_rate=0, adam_rate=0, **keys)


@pytest.mark.parametrize("kind", dict.fromkeys(damage.FAMILIES))
@pytest.mark.parametrize("size", [(32, 32), (48, 64)])
def test_every_family_changes_pictures_of_any_size(kind, size):
    torch.manual_seed(0)
    x = torch.rand(16, 3, *size)
    damaged = kind(x)
    assert damaged.shape == x.shape and damaged.isfinite().all()
    assert (damaged - x).abs().mean() > 0.01


def test_resampling_by_a_right_angle_is_a_rotation():
    x = torch.rand(2, 3, 8, 8)
    torch.testing.assert_close(damage.resample(x, torch.pi / 2), x.rot90(1, (2, 3)), atol=1e-5, rtol=0)


@pytest.mark.parametrize("key", ["damage", "autoaugment"])
def test_only_the_asked_share_is_altered(dataset, key):
    torch.manual_seed(0)
    pixels = dataset.training.pixels.repeat(3, 1, 1, 1)
    altered = (augment.alter(pixels, schedule(**{key: 0.5})) != pixels).flatten(1).any(dim=1)
    assert 0.3 < altered.float().mean() < 0.55
    assert torch.equal(augment.alter(pixels, schedule()), pixels)


def test_pictures_are_mirrored_and_shifted_by_up_to_the_limit():
    torch.manual_seed(0)
    pixels = torch.zeros(400, 3, 32, 32, dtype=torch.uint8)
    pixels[:, :, 10, 5] = 255
    moved = augment.move(pixels, torch.ones(400, dtype=torch.bool), schedule(flip=True, shift=1))
    assert {tuple(spot) for spot in moved[:, 0].nonzero()[:, 1:].tolist()} == {
        (row, column) for row in (9, 10, 11) for column in (25, 26, 27)
    }


def test_crisp_pictures_have_finer_detail_and_stronger_colours(dataset):
    torch.manual_seed(0)
    before, after = dataset.training.pixels.float(), augment.crisp(dataset.training.pixels).float()
    assert after.mean(dim=1).diff().abs().mean() > 1.2 * before.mean(dim=1).diff().abs().mean()
    assert after.std(dim=1).mean() > 1.2 * before.std(dim=1).mean()


def test_outliers_and_no_others_have_even_targets(dataset):
    torch.manual_seed(0)
    pixels, targets = outliers.mix_in(0.4, dataset.training.pixels, torch.eye(3)[dataset.training.classes])
    made = (pixels != dataset.training.pixels).flatten(1).any(dim=1)
    assert 0.3 < made.float().mean() < 0.5
    assert torch.equal(targets[made], torch.full_like(targets[made], 1 / 3))
    assert torch.equal(targets[~made], torch.eye(3)[dataset.training.classes[~made]])
