"""The detection of ordered modes."""

import numpy as np
import pytest
from schatten._recovery.ordered_modes import resolve_ordered_modes
from schatten._validation.label_coordinates import LabelCoordinates
from scipy.ndimage import gaussian_filter

SHAPE = (64, 60, 8)
ROW, COLUMN, CHANNEL = np.indices(SHAPE)


def make_image():
    image = gaussian_filter(np.random.default_rng(0).standard_normal(SHAPE), (3, 3, 0))
    return image / image.std()


def find_modes(tensor, ordered=None):
    return sorted(resolve_ordered_modes(tensor, tensor.shape, ordered, seed=0))


CORRUPTIONS = {
    "checkerboard": lambda x, rng: np.where((ROW + COLUMN) % 2, np.nan, x),
    "bayer": lambda x, rng: np.where(ROW % 2 + COLUMN % 2 == CHANNEL % 3, x, np.nan),
    "every_other_row": lambda x, rng: np.where(ROW % 2, np.nan, x),
    "95%_missing": lambda x, rng: np.where(rng.random(SHAPE) < 0.95, np.nan, x),
    "strong_noise": lambda x, rng: x + 3 * rng.standard_normal(SHAPE),
    "outliers": lambda x, rng: x + 1e6 * (rng.random(SHAPE) < 0.1),
    "mixed_units": lambda x, rng: np.where(CHANNEL == 3, 1e6 * rng.standard_normal(SHAPE), x),
    "dropped_slices": lambda x, rng: x[rng.random(64) < 0.5],
}


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_corruption_does_not_hide_ordered_modes(name):
    assert find_modes(CORRUPTIONS[name](make_image(), np.random.default_rng(1))) == [0, 1]


def test_slow_signal_is_found_under_strong_noise():
    noise = np.random.default_rng(0).standard_normal((20000, 3))
    assert find_modes(np.sin(np.arange(20000) / 1500)[:, None] + 2 * noise) == [0]


@pytest.mark.parametrize("rank", [1, 3, 30])
def test_exchangeable_modes_are_not_ordered(rank):
    rng = np.random.default_rng(rank)
    for missing_mask in (False, (ROW + COLUMN) % 2 == 1, abs(ROW - COLUMN) > 8):
        factors = [rng.standard_normal((n, rank)) for n in SHAPE]
        tensor = np.einsum("ir,jr,kr->ijk", *factors)
        assert find_modes(np.where(missing_mask, np.nan, tensor)) == []


def test_constant_tensor_has_no_ordered_mode():
    assert find_modes(np.ones(SHAPE)) == []


def test_smoothest_mode_is_first():
    image = gaussian_filter(np.random.default_rng(0).standard_normal((60, 60)), (1, 4))
    assert list(resolve_ordered_modes(image, image.shape, None, seed=0)) == [1, 0]


def test_only_label_coordinates_leave_other_modes_to_the_test():
    coordinates = {2: np.arange(8.0) ** 2}
    assert find_modes(make_image(), LabelCoordinates(coordinates)) == [0, 1, 2]
    assert find_modes(make_image(), coordinates) == [2]
    assert find_modes(make_image(), 1) == [1]
    assert find_modes(make_image(), ()) == []
