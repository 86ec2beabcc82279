import numpy as np
import pytest
from schatten._model_selection.missing_patterns import draw_holdout, find_pieces, is_interleaved
from scipy.ndimage import gaussian_filter, label

SHAPE = (40, 50, 12)


def draw_holdout_mask(missing_mask, fixed_mode=None):
    pieces = find_pieces(missing_mask, np.count_nonzero(~missing_mask))
    holdout = draw_holdout(~missing_mask, pieces, fixed_mode, np.random.default_rng(0))
    holdout_mask = np.zeros(missing_mask.shape, bool)
    holdout_mask.flat[holdout.indices] = True
    assert not (holdout_mask & missing_mask).any()
    return holdout_mask, pieces


@pytest.mark.parametrize("rate", [0.1, 0.9])
def test_independent_entries_are_single_pieces_at_any_rate(rate):
    missing_mask = np.random.default_rng(0).random(SHAPE) < rate
    holdout_mask, pieces = draw_holdout_mask(missing_mask)
    assert pieces.sizes.max() == 1
    assert holdout_mask.sum() == pytest.approx(0.1 * np.sum(~missing_mask), rel=0.15)


@pytest.mark.parametrize("rate", [0.1, 0.7])
def test_missing_fibres_give_a_holdout_of_whole_fibres(rate):
    missing_mask = np.broadcast_to(np.random.default_rng(0).random((40, 50, 1)) < rate, SHAPE)
    holdout_mask, pieces = draw_holdout_mask(missing_mask)
    assert set(pieces.sizes) == {12}
    assert set(holdout_mask.sum(2).ravel()) == {0, 12}


def test_block_is_copied_whole_beside_scattered_entries():
    missing_mask = np.random.default_rng(0).random(SHAPE) < 0.02
    missing_mask[5:15, 10:20, 3:9] = True
    holdout_mask, pieces = draw_holdout_mask(missing_mask)
    assert set(pieces.size_classes) == {0, 1}
    windows = np.lib.stride_tricks.sliding_window_view(holdout_mask, (10, 10, 6))
    assert windows.mean((3, 4, 5)).max() > 0.9


def test_holdout_stays_in_the_variable_that_has_missing_entries():
    missing_mask = np.zeros(SHAPE, bool)
    missing_mask[..., 4] = np.random.default_rng(0).random(SHAPE[:2]) < 0.2
    holdout_mask, _ = draw_holdout_mask(missing_mask, fixed_mode=2)
    assert np.flatnonzero(holdout_mask.any((0, 1))).tolist() == [4]
    assert holdout_mask.sum() <= 0.25 * np.sum(~missing_mask[..., 4])


def test_every_slice_keeps_an_observed_entry():
    missing_mask = ~np.eye(200, dtype=bool)
    missing_mask[:100, :100] = False
    training_mask = ~missing_mask & ~draw_holdout_mask(missing_mask)[0]
    assert training_mask.any(0).all()
    assert training_mask.any(1).all()


@pytest.mark.parametrize("seed", range(5))
def test_holdout_has_several_pieces_if_clouds_cover_most_entries(seed):
    scores = gaussian_filter(np.random.default_rng(seed).random(SHAPE), (2, 2, 0))
    missing_mask = scores < np.quantile(scores, 0.95)
    holdout_mask, _ = draw_holdout_mask(missing_mask)
    assert 0.05 <= holdout_mask.sum() / np.sum(~missing_mask) < 0.25
    assert label(holdout_mask)[1] >= 5


@pytest.mark.parametrize("period", [2, 5, 20])
def test_only_periodic_masks_are_interleaved(period):
    rng = np.random.default_rng(0)
    mask = (np.arange(50)[:, None] + rng.integers(period, size=(40, 1, 12))) % period == 0
    for missing_mask in (mask, ~mask):
        assert [is_interleaved(missing_mask, k) for k in range(3)] == [False, True, False]
    assert not is_interleaved(rng.random(SHAPE) < 1 / period, 1)
