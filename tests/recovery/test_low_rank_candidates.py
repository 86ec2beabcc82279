import dataclasses

import numpy as np
import pytest
import schatten as st
from schatten._model_selection.standardization import fit_global_standardizer
from schatten._recovery import preprocessing
from schatten._recovery.candidates.additive import AdditiveCandidate
from schatten._recovery.candidates.base import FitProblem, Holdout
from schatten._recovery.candidates.convex import ConvexCandidate
from schatten._recovery.candidates.cp import CPCandidate
from schatten._recovery.candidates.mixture import MixtureCandidate
from schatten._recovery.candidates.tucker import TuckerCandidate
from schatten.datasets import add_noise, hide, random_mixture, random_tucker
from scipy.ndimage import gaussian_filter

RANKS = (4, 3, 3)
TUCKER = random_tucker((30, 28, 24), RANKS, rms=1)
MIXTURE = 3 * random_mixture((28, 28, 28), 2)[0]
CP = np.einsum("ir,jr,kr->ijk", *np.random.default_rng(0).standard_normal((3, 24, 12))) / 3


def compute_rms(values):
    return np.sqrt(np.mean(np.square(values)))


def make_problem(data):
    return FitProblem(np.ascontiguousarray(data), {}, tuple(range(data.ndim)), True, None, 0, 1)


def fit_and_refit(candidate, data, guess=None, holdout_shape=None):
    """Return the fit without a holdout, if any entry is missing, and the refit to all of `data`."""
    training = problem = make_problem(data)
    if problem.has_missing:
        is_drawn = np.random.default_rng(5).random(holdout_shape or data.shape) < 0.1
        indices = np.flatnonzero(is_drawn & ~np.isnan(data))
        holdout, values = Holdout(indices, data.take(indices)), data.copy()
        values.flat[indices] = np.nan
        training = dataclasses.replace(problem, values=values, holdout=holdout)
    guess = AdditiveCandidate().fit(training, None).tensor if guess is None else guess
    fit = candidate.fit(training, guess)
    return fit, fit and candidate.refit(problem, fit)


def hide_fibres(tensor, rate):
    is_missing = np.random.default_rng(0).random((*tensor.shape[:-1], 1)) < rate
    return np.where(is_missing, np.nan, tensor)


@pytest.mark.parametrize("hide_entries", [hide, hide_fibres])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-6), (np.float32, 1e-4)])
def test_tucker_recovers_exact_data(hide_entries, dtype, tolerance):
    fit, refit = fit_and_refit(TuckerCandidate(), hide_entries(TUCKER, 0.6).astype(dtype))
    assert (fit.ranks, fit.is_conclusive, refit.tensor.dtype) == (RANKS, True, dtype)
    assert np.abs(refit.tensor - TUCKER).max() < tolerance


@pytest.mark.parametrize(("shape", "ranks"), [((30, 30, 15), (24, 24, 2)), ((120, 90), (6, 6))])
def test_tucker_matches_oracle_at_ranks_above_the_first_fit(shape, ranks):
    truth = random_tucker(shape, ranks, rms=1)
    data = hide(add_noise(truth, 0.1), 0.5)
    fit, refit = fit_and_refit(TuckerCandidate(), data)
    assert (fit.ranks, fit.sigma) == (ranks, pytest.approx(0.1, rel=0.1))
    oracle = st.tucker(data, ranks, tol=1e-5).tensor
    assert compute_rms(refit.tensor - truth) < 1.15 * compute_rms(oracle - truth)


def test_tucker_removes_spare_directions_that_fit_the_observed_fibres():
    truth = random_tucker((22, 23, 27), (4, 5, 6), rms=1)
    data = hide_fibres(add_noise(truth, 0.05), 0.5)
    fit, refit = fit_and_refit(TuckerCandidate(), data, holdout_shape=(22, 23, 1))
    assert (fit.ranks, fit.is_conclusive) == ((4, 5, 6), True)
    assert compute_rms(refit.tensor - truth) < 0.015


def test_tucker_finds_ranks_from_few_entries():
    truth = random_tucker((40, 40, 30), 5, rms=1)
    fit, refit = fit_and_refit(TuckerCandidate(), hide(add_noise(truth, 0.1), 0.92))
    assert fit.ranks == (5, 5, 5)
    assert compute_rms(refit.tensor - truth) < 0.055


@pytest.mark.parametrize(("slice_count", "is_determined"), [(15, True), (27, False)])
def test_tucker_is_conclusive_only_if_a_missing_block_is_determined(slice_count, is_determined):
    truth = np.repeat(random_tucker((10, 60, 18), (8, 12, 4), rms=1), 3, axis=0)
    data, block = add_noise(truth, 0.05), np.s_[:slice_count, 20:27]
    data[block] = np.nan
    fit, refit = fit_and_refit(TuckerCandidate(), data, holdout_shape=(30, 60, 1))
    assert (fit.ranks, fit.is_conclusive) == ((8, 12, 4), is_determined)
    max_error = 0.05 if is_determined else compute_rms(truth[block])
    assert compute_rms((refit.tensor - truth)[block]) < max_error


def test_tucker_shrinkage_improves_on_least_squares_for_a_weak_signal():
    truth = random_tucker((20, 20, 20), 3, rms=1)
    data = add_noise(truth, 2)
    fit, _ = fit_and_refit(TuckerCandidate(), data)
    assert not fit.is_conclusive
    assert compute_rms(fit.tensor - truth) < compute_rms(st.tucker(data, fit.ranks).tensor - truth)


def test_searches_stop_early_on_smooth_data_with_an_accurate_guess():
    field = gaussian_filter(np.random.default_rng(0).standard_normal((32, 32, 32)), 1.5)
    field /= compute_rms(field)
    data, guess = hide(add_noise(field, 0.05), 0.3), add_noise(field, 0.03, seed=1)
    fit, _ = fit_and_refit(TuckerCandidate(), data, guess)
    assert (fit.ranks, fit.is_conclusive) == ((4, 4, 4), False)
    assert fit_and_refit(CPCandidate(), data, guess)[0] is None
    assert fit_and_refit(MixtureCandidate(), data, guess)[0] is None


@pytest.mark.parametrize("missing_fraction", [0, 0.7])
def test_cp_error_matches_degrees_of_freedom(missing_fraction):
    data = hide(add_noise(CP, 0.1), missing_fraction)
    fit, refit = fit_and_refit(CPCandidate(), data)
    assert fit.sigma == pytest.approx(0.1, rel=0.15)
    expected_error = 0.1 * np.sqrt(12 * 70 / np.count_nonzero(~np.isnan(data)))
    assert compute_rms(refit.tensor - CP) < (1.5 if missing_fraction else 1.1) * expected_error
    assert not fit_and_refit(TuckerCandidate(), data)[0].is_conclusive


def test_cp_imputes_missing_days_of_counts():
    rng = np.random.default_rng(0)
    rates = np.einsum("ir,jr,kr->ijk", *(rng.gamma(1, 1, (n, 5)) for n in (14, 14, 120)))
    missing_mask = np.repeat(rng.random((14, 14, 10)) < 0.4, 12, 2)
    _, refit = fit_and_refit(CPCandidate(), np.where(missing_mask, np.nan, rng.poisson(3 * rates)))
    noise_level = np.sqrt(3 * rates.mean())
    assert compute_rms((refit.tensor - 3 * rates)[missing_mask]) < 0.75 * noise_level


@pytest.mark.parametrize("missing_fraction", [0, 0.4])
def test_mixture_finds_its_ranks_and_rejects_tucker_data(missing_fraction):
    fit, refit = fit_and_refit(MixtureCandidate(), hide(add_noise(MIXTURE, 0.1), missing_fraction))
    assert fit.description == "mixture refit of ranks (2, 2, 2)"
    assert fit.sigma == pytest.approx(0.1, rel=0.05)
    assert compute_rms(refit.tensor - MIXTURE) < (0.08 if missing_fraction else 0.048)
    data = hide(add_noise(TUCKER, 0.1), missing_fraction)
    assert fit_and_refit(MixtureCandidate(), data)[0] is None


@pytest.mark.parametrize("missing_fraction", [0, 0.3])
@pytest.mark.parametrize(
    ("norm", "lam", "truth", "description"),
    [
        (st.Overlapped(), 2, TUCKER, "Tucker refit of ranks (4, 3, 3)"),
        (st.Latent(), 12, MIXTURE, "mixture refit of ranks (2, 2, 2)"),
    ],
)
def test_convex_refit_removes_shrinkage(norm, lam, truth, description, missing_fraction):
    data = hide(add_noise(truth, 0.1), missing_fraction)
    fit, refit = fit_and_refit(ConvexCandidate(norm, lam), data)
    assert fit.description == description
    solution = st.solve(data, norm, lam).tensor
    assert compute_rms(refit.tensor - truth) < 0.6 * compute_rms(solution - truth)


@pytest.mark.parametrize("norm", [st.Overlapped(), st.Latent()])
@pytest.mark.parametrize("lam", [0.05, 1e6])
def test_convex_solution_of_full_or_zero_rank_is_not_refitted(norm, lam):
    data = hide(add_noise(TUCKER[:12, :12, :12], 0.3), 0.2)
    _, refit = fit_and_refit(ConvexCandidate(norm, lam), data)
    np.testing.assert_allclose(refit.tensor, st.solve(data, norm, lam).tensor, atol=0.02)


@pytest.mark.parametrize("shape", [(18, 16, 14), (90, 80, 70)])
@pytest.mark.parametrize("missing_fraction", [0, 0.3])
def test_offset_excludes_the_mean_of_the_signal(shape, missing_fraction):
    signal = random_tucker(shape, 2, rms=1)
    data = hide(add_noise(signal, 0.1), missing_fraction) + 100
    corrected = preprocessing.correct_offset(fit_global_standardizer(data), data, 1)
    assert corrected.offset == pytest.approx(100, abs=0.005)


@pytest.mark.parametrize("missing_rate", [0, 0.3])
def test_latent_refit_is_no_worse_than_its_solution_on_tucker_data(missing_rate):
    truth = st.datasets.random_tucker((30, 30, 30), 2, rms=1)
    data = st.datasets.hide(st.datasets.add_noise(truth, 0.5), missing_rate)
    refined, convex = (st.denoise(data, norm="latent", refine=r).tensor for r in (True, False))
    assert np.std(refined - truth) < 1.02 * np.std(convex - truth)
