"""Constant, duplicate and extreme parts of the data do not affect how the rest is denoised."""

import numpy as np
import pytest
from schatten._recovery import denoise
from schatten._recovery.constant_regions import find_constant_region
from schatten.datasets import add_noise, hide, random_tucker
from support.recovery_noise import (
    compute_rms,
    make_smooth_field,
    make_volume_series,
    truncate_hosvd,
)

TRUTH = random_tucker((40, 30, 20), (4, 3, 3), rms=1)
DATA = add_noise(TRUTH, 0.3)


def make_ball_mask(shape, squared_radius):
    return sum(x**2 for x in np.ix_(*(np.linspace(-1, 1, n) for n in shape))) < squared_radius


def test_padding_is_unchanged_and_has_no_effect():
    np.testing.assert_allclose(denoise(np.pad(DATA, 4)).tensor, np.pad(denoise(DATA).tensor, 4))


def test_duplicate_slices_have_no_effect():
    indices = np.arange(40).repeat(2)
    np.testing.assert_allclose(denoise(DATA[indices]).tensor, denoise(DATA).tensor[indices])


def test_alpha_channel_and_equal_channels_have_no_effect():
    image = add_noise(make_smooth_field((64, 60), (0, 1)), 0.3)
    result = denoise(np.dstack([image, image, image, np.ones_like(image)])).tensor
    assert (result[..., 3] == 1).all()
    assert compute_rms(result[..., :3] - denoise(image).tensor[..., None]) < 0.03


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
@pytest.mark.parametrize("fill_value", [0, -1000])
def test_background_is_unchanged(fill_value, missing_fraction):
    truth, mask = make_volume_series((20, 20, 6), 24, 3), make_ball_mask((20, 20, 6), 0.8)
    data = np.where(mask[..., None], add_noise(truth, 40), fill_value)
    estimate = denoise(hide(data, missing_fraction))
    assert (estimate.tensor[~mask] == fill_value).all()
    assert f"region of the constant value {fill_value}" in estimate.summary
    assert estimate.sigma == pytest.approx(40, rel=0.1)
    reference_error = compute_rms(truncate_hosvd(data[mask], (3, 3)) - truth[mask])
    assert compute_rms((estimate.tensor - truth)[mask]) < reference_error


def test_background_without_constant_fibres_is_unchanged():
    mask = make_ball_mask(DATA.shape, 0.9)
    result = denoise(DATA * mask).tensor
    assert not result[~mask].any()
    expected = denoise(DATA, domain=mask).tensor
    np.testing.assert_array_equal(expected[~mask], DATA[~mask])
    np.testing.assert_allclose(result[mask], expected[mask], atol=1e-6)
    assert compute_rms((result - TRUTH)[mask]) < 2 * compute_rms(denoise(DATA).tensor - TRUTH)


def test_dead_lines_and_scattered_zeros_are_not_regions():
    data = DATA.copy()
    data[:, [3, 4, 11, 20, 25], 5:12] = 0
    assert find_constant_region(data) is None
    assert find_constant_region(np.nan_to_num(hide(DATA, 0.3))) is None


def test_dead_lines_are_not_part_of_a_background():
    mask = make_ball_mask((40, 30), 0.8)[..., None]
    data = DATA * mask
    data[:, 15, 5:12] = 0
    np.testing.assert_array_equal(find_constant_region(data)[0], ~mask)


def test_zeros_of_low_rates_are_not_a_region():
    rates = np.exp(2 * make_smooth_field((60, 60), (0, 1)) - 2)
    assert find_constant_region(np.random.default_rng(0).poisson(rates).astype(float)) is None


@pytest.mark.parametrize("spike", [50, -1e30])
def test_isolated_spikes_are_removed(spike):
    data = DATA.copy()
    data.flat[::5003] = spike
    estimate = denoise(data)
    assert "5 isolated extreme entries" in estimate.summary
    assert compute_rms(estimate.tensor - TRUTH) < 1.1 * compute_rms(denoise(DATA).tensor - TRUTH)
