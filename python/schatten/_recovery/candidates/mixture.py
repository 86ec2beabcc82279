"""A sum of components, of which component k has low rank in mode k and any rank in the others.

With an orthonormal basis for each mode, the least-squares residual is the tensor with every basis
projected out of its mode. So the bases are the only parameters to fit.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..._core import FactorData, MixtureSpec, compute_frobenius_norm, project_out_subspace
from ..._core import fit_mixture as fit_native_mixture
from ..._model_selection.noise_level import (
    compute_leading_vectors,
    compute_spectrum,
    find_last_drop,
)
from ..._tensor.random_matrix import count_values_above_noise, estimate_sigma_from_median
from ..._validation.arrays import Array
from .base import Candidate, Fit, FitProblem


@dataclass(frozen=True)
class MixtureOptions:
    """Settings of mixture fits and of the test for their ranks."""

    rank_sweeps: int = 2
    """Counts of each mode's rank. The first includes directions of the other components."""
    basis_sweeps: int = 2
    """Updates of each mode's basis without missing entries. The components barely interact."""
    min_spectral_drop: float = 1.25
    """Of the last singular value of a component to the next. A smooth decay stays below it."""
    max_noise_margin: float = 1.5
    """Noise edges. A stronger direction after the last drop shows that the spectrum decays."""
    min_sigma: float = 1e-5
    """Fraction of the data's RMS, so that rounding errors do not count towards the ranks."""
    max_rank_updates: int = 3
    """Fits with missing entries. Each imputes them better, which exposes weaker directions."""
    max_iterations: int = 100
    """Imputations of the missing entries. It bounds the time."""
    tol: float = 0.005
    """Relative decrease in the squared residual that ends those imputations."""


_OPTIONS = MixtureOptions()

type Bases = dict[int, Array]
"""For each mode k with a component, orthonormal columns of shape (shape[k], rank)."""


def _project_out_bases(tensor: Array, bases: Mapping[int, Array], thread_count: int) -> Array:
    for mode, basis in bases.items():
        tensor = project_out_subspace(tensor, basis, mode, thread_count)
    return tensor


def _get_ranks(bases: Bases, order: int) -> tuple[int, ...]:
    return tuple(bases[k].shape[1] if k in bases else 0 for k in range(order))


def _find_bases(tensor: Array, problem: FitProblem, initial_bases: Bases) -> Bases | None:
    """Return the directions above the noise in each mode once the other modes' are projected out.

    Return None unless the spectra of at least two modes end abruptly.
    """
    bases, thread_count, is_component = dict(initial_bases), problem.thread_count, {}
    rms = compute_frobenius_norm(tensor, thread_count) / math.sqrt(tensor.size)
    min_sigma = _OPTIONS.min_sigma * rms
    for k in _list_wide_modes(problem) * (1 if initial_bases else _OPTIONS.rank_sweeps):
        bases.pop(k, None)
        residual = _project_out_bases(tensor, bases, thread_count)
        ranks = _get_ranks(bases, tensor.ndim)
        size = math.prod(n - rank for n, rank in zip(tensor.shape, ranks, strict=True))
        values = compute_spectrum(residual, k, thread_count)[: size // tensor.shape[k]]
        sigma = max(estimate_sigma_from_median(values, size), min_sigma)
        max_rank = count_values_above_noise(values, size, sigma, tensor.dtype)
        rank = find_last_drop(values[: max_rank + 1], _OPTIONS.min_spectral_drop)
        margin_sigma = _OPTIONS.max_noise_margin * sigma
        is_component[k] = rank >= max(
            count_values_above_noise(values, size, margin_sigma, tensor.dtype), 1
        )
        if rank:
            bases[k] = compute_leading_vectors(residual, k, rank, thread_count)
    return bases if sum(is_component.values()) > 1 else None


def _list_wide_modes(problem: FitProblem) -> list[int]:
    """Return the modes in which the median singular value can be noise, longest first."""
    shape, size = problem.values.shape, problem.values.size
    modes = [k for k in problem.modes if shape[k] > 2 and shape[k] ** 2 <= size]
    return sorted(modes, key=lambda k: -shape[k])


def fit_mixture(problem: FitProblem, ranks: Sequence[int], start: Array, bases: Bases) -> Array:
    """Return the least-squares mixture of `ranks`, and update `bases`, which may start empty.

    Missing entries are imputed from `start`, and then from each fit with Nesterov's momentum.
    """
    data = FactorData.from_array(problem.values, None, problem.thread_count)
    sweep_count = (
        _OPTIONS.max_iterations if data.has_missing else _OPTIONS.basis_sweeps + (not bases)
    )
    spec = MixtureSpec(ranks=ranks, max_sweeps=sweep_count, tol=_OPTIONS.tol)
    result = fit_native_mixture(data, start, bases, spec, problem.thread_count)
    bases.update(result.bases)
    return result.tensor


def count_mixture_parameters(shape: Sequence[int], ranks: Sequence[int]) -> int:
    """Return the degrees of freedom of a mixture of `ranks`."""
    pairs = list(zip(shape, ranks, strict=True))
    return (
        math.prod(shape)
        - math.prod(n - rank for n, rank in pairs)
        + sum(rank * (n - rank) for n, rank in pairs)
    )


class MixtureCandidate(Candidate):
    """A least-squares mixture at the ranks that the spectra show. The state is its bases."""

    name = "mixture refit"

    def is_applicable(self, problem: FitProblem) -> bool:
        return problem.values.ndim > 2 and len(_list_wide_modes(problem)) > 1

    def estimate_cost(self, problem: FitProblem) -> float:
        return 5000 * problem.values.size

    def fit(self, problem: FitProblem, guess: Array) -> Fit | None:
        tensor = problem.impute(guess) if problem.has_missing else problem.values
        if (bases := _find_bases(tensor, problem, {})) is None:
            return None
        for _ in range(_OPTIONS.max_rank_updates):
            ranks = _get_ranks(bases, tensor.ndim)
            tensor = fit_mixture(problem, ranks, tensor, fitted_bases := bases)
            bases = (
                _find_bases(problem.impute(tensor), problem, bases) if problem.has_missing else None
            )
            if bases is None or _get_ranks(bases, tensor.ndim) == ranks:
                break
        residual = (problem.impute(tensor) if problem.has_missing else problem.values) - tensor
        count = problem.observed_count if problem.has_missing else tensor.size
        if (residual_count := count - count_mixture_parameters(tensor.shape, ranks)) <= 0:
            return None
        sigma = compute_frobenius_norm(residual, problem.thread_count) / math.sqrt(residual_count)
        return Fit(tensor, f"{self.name} of ranks {ranks}", sigma, state=fitted_bases)

    def refit(self, problem: FitProblem, previous: Fit) -> Fit:
        bases = dict(previous.state)
        ranks = _get_ranks(bases, problem.values.ndim)
        tensor = fit_mixture(problem, ranks, previous.tensor, bases)
        return dataclasses.replace(previous, tensor=tensor, state=bases)
