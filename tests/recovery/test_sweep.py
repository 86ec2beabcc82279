"""A quick part of `benchmarks.recovery_sweep`: signals crossed with noise, masks and nuisances."""

import pytest

from benchmarks.recovery_problems import make_problem
from benchmarks.recovery_sweep import MAX_ERROR_RATIO, score_problem


@pytest.fixture(scope="module")
def scores():
    return {seed: score_problem(make_problem(seed), n_threads=1) for seed in range(40)}


def test_no_error_far_exceeds_that_of_the_best_baseline(scores):
    assert not {seed: s for seed, s in scores.items() if s.error_ratio > MAX_ERROR_RATIO}


def test_error_estimates_are_calibrated(scores):
    calibrated = [score.is_calibrated for score in scores.values() if score.coverage is not None]
    assert sum(calibrated) >= 0.95 * len(calibrated) > 0


@pytest.mark.parametrize(
    "seed",
    [597, 644, 692, 735],
    ids=["period 2", "period 2 in 4 modes", "period 5", "mixed units in 5% of the entries"],
)
def test_mask_does_not_mislead_the_selection(seed):
    assert score_problem(make_problem(seed), n_threads=1).error_ratio <= MAX_ERROR_RATIO
