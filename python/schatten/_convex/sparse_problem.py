"""The latent norm with the squared loss, solved on the observed (COO) entries alone."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core import (
    LatentComponents,
    LatentProblem,
    SolverStatus,
    compute_sparse_spectral_norm,
    refit_sparse_latent,
    solve_sparse_latent,
)
from .._runtime.memory import require_memory
from .._runtime.progress import Progress
from .._runtime.warnings import MAX_NAMED_SLICES, warn_on_empty_slices
from .._tensor.sparse_tensor import SparseTensor
from .._tensor.sparse_unfolding import SparseUnfolding, find_unique_indices
from .._validation.arrays import Array
from .._validation.scalars import validate_shape
from .norm_base import StructuredNorm
from .problem_base import ConvexProblem, validate_start_shape
from .solution import Certificate, Record, Solution
from .sparse_solution import FactoredComponents, SparseSolution, get_component_ranks

_MAX_ENTRY_COUNT = 2**32 - 1  # The core indexes entries with 32 bits.


@dataclass(frozen=True)
class SparseSolverOptions:
    """Tuning constants of the sparse solver."""

    bytes_per_entry: int = 80
    """Workspace for each observed entry, for the memory check."""
    bytes_per_entry_and_mode: int = 60
    """Additional workspace for each observed entry and mode."""
    max_threshold: float = 1e100
    """Limit on a threshold for the scaled values: above any spectrum, and finite when squared."""
    lambda_max_tol: float = 1e-9
    """Relative accuracy of the spectral norms from which `vanishing_point` is computed."""


_OPTIONS = SparseSolverOptions()


def validate_entry_count(count: int) -> None:
    """Raise ValueError unless the sparse solver supports `count` observed entries."""
    if count == 0:
        raise ValueError("data has no observed entry: data.nnz=0 and data.absent='missing'")
    if count > _MAX_ENTRY_COUNT:
        raise ValueError(f"data.nnz={count}: it must be at most {_MAX_ENTRY_COUNT}")


class ScaledCooEntries:
    """Observed entries in the form that the core's sparse solvers take.

    `coords` has shape (n_entries, n_modes). The attribute `values` holds the caller's values in
    float64, divided by `scale_factor`, a power of two. ``get_unfolding(mode)`` returns a cached
    `SparseUnfolding`. Arguments and results of the methods are in the caller's units.
    """

    def __init__(
        self, coords: Array, values: Array, shape: tuple[int, ...], thread_count: int
    ) -> None:
        validate_entry_count(len(values))
        validate_shape(shape, "data.shape")
        entry_bytes = _OPTIONS.bytes_per_entry + _OPTIONS.bytes_per_entry_and_mode * len(shape)
        require_memory(len(values) * entry_bytes, f"solving for {len(values)} entries")
        self.coords, self.shape, self.dtype = coords, shape, values.dtype.name
        self.thread_count = thread_count
        self.scale_factor = 2.0 ** (math.frexp(np.abs(values).max())[1] - 1)
        self.values = np.divide(values, self.scale_factor, dtype=float)
        self.get_unfolding = functools.cache(functools.partial(SparseUnfolding, coords, shape))

    def select_modes(self, weights: Sequence[float]) -> list[int]:
        """Return the modes that can have a nonzero component under the latent `weights`.

        Both unfoldings of a matrix have the same singular values, so a matrix needs only the mode
        with the smaller weight or, if the weights are equal, with fewer nonempty slices.
        """
        if len(weights) == 2:
            return [min((0, 1), key=lambda k: (weights[k], len(self.get_unfolding(k).slices)))]
        return [mode for mode, weight in enumerate(weights) if weight < math.inf]

    def get_entry_order(self, modes: list[int]) -> Array | slice:
        """Return the order in which the core receives the entries: by fibre for a single mode."""
        return self.get_unfolding(modes[0]).entry_order if len(modes) == 1 else slice(None)

    def compute_lambda_max(self, weights: Sequence[float], tol: float) -> float:
        """Compute the smallest `lam` whose solution is zero, to the relative accuracy `tol`."""
        return self.scale_factor * max(
            self._compute_spectral_norm(mode, tol) / weights[mode]
            for mode in self.select_modes(weights)
        )

    def _compute_spectral_norm(self, mode: int, tol: float) -> float:
        fibres = self.get_unfolding(mode).create_fibre_index(is_sorted=True)
        values = self.values[self.get_entry_order([mode])]
        return compute_sparse_spectral_norm(fibres, values, tol, self.thread_count)

    def refit_components(
        self,
        weights: Sequence[float],
        lam: float,
        start: FactoredComponents,
        tol: float,
        max_iter: int,
    ) -> FactoredComponents:
        """Descend from `start` to a local minimum at `lam`, without increasing any rank."""
        modes = self.select_modes(weights)
        problem = self.create_problem(modes, weights, lam)
        factors = self.align_factors(modes, start)
        result = refit_sparse_latent(problem, factors, tol, max_iter, self.thread_count)
        return self.convert_components(modes, result)

    def create_problem(
        self, modes: list[int], weights: Sequence[float], lam: float
    ) -> LatentProblem:
        """Create the core's problem for these entries. `modes` is ``select_modes(weights)``."""
        scaled_lam = lam / self.scale_factor
        return LatentProblem(
            modes=[self.get_unfolding(k).create_fibre_index(len(modes) == 1) for k in modes],
            values=self.values[self.get_entry_order(modes)],
            thresholds=[min(scaled_lam * weights[k], _OPTIONS.max_threshold) for k in modes],
            objective_scale_factor=self.scale_factor * self.scale_factor,
        )

    def align_factors(self, modes: list[int], start: FactoredComponents | None) -> list[Array]:
        """Return the core's initial factor for each of `modes`. None gives factors of rank 0."""
        return [self.get_unfolding(k).align_factor(start[k] if start else None) for k in modes]

    def convert_components(self, modes: list[int], result: LatentComponents) -> FactoredComponents:
        """Convert the core's components for `modes` to the caller's units."""
        is_sorted = len(modes) == 1
        components = {}
        for mode, factor, source in zip(modes, result.factors, result.sources, strict=True):
            if factor.size:
                unfolding = self.get_unfolding(mode)
                sorted_source = source if is_sorted else source[unfolding.entry_order]
                components[mode] = unfolding.create_component(
                    np.ascontiguousarray(factor), self.scale_factor * sorted_source
                )
        return tuple(map(components.get, range(len(self.shape))))

    def find_empty_slices(self) -> tuple[list[tuple[int, int]], int]:
        """Return the first few empty slices of each mode as (mode, index), and the total count."""
        first_slices, count = [], 0
        for mode, length in enumerate(self.shape):
            nonempty_indices = find_unique_indices(self.coords[:, mode])
            candidates = np.arange(min(length, len(nonempty_indices) + MAX_NAMED_SLICES))
            empty_indices = np.setdiff1d(candidates, nonempty_indices)[:MAX_NAMED_SLICES]
            first_slices += [(mode, int(index)) for index in empty_indices]
            count += length - len(nonempty_indices)
        return first_slices, count


def _allow_rank_increase(max_rank: float, ranks: Sequence[int], byte_count: float) -> bool:
    require_memory(byte_count, f"a solution with ranks {tuple(ranks)} (a larger lam lowers them)")
    return max(ranks) <= max_rank


class SparseProblem(ConvexProblem):
    """A convex problem for which `get_densification_reason` returns None.

    `solve` starts from its previous solution unless it is given a start.
    """

    norm: StructuredNorm

    def __init__(self, entries: ScaledCooEntries, norm: StructuredNorm, **options: Any) -> None:
        super().__init__(norm, **options)
        self._entries, self._mode_weights = entries, norm.mode_weights(entries.shape)
        self._previous_solution: SparseSolution | None = None

    def warn_on_empty_slices(self) -> None:
        first_slices, count = self._entries.find_empty_slices()
        warn_on_empty_slices(first_slices, "the minimiser is zero there", count)

    def compute_lambda_max(self) -> float:
        return self._entries.compute_lambda_max(self._mode_weights, _OPTIONS.lambda_max_tol)

    def solve(
        self, lam: float, start: ArrayLike | Solution | None = None, progress: Progress = False
    ) -> SparseSolution:
        assert start is None or isinstance(start, SparseSolution)
        if start:
            validate_start_shape(start.shape, self._entries.shape)
        start = start or self._previous_solution
        self._previous_solution = self.solve_from(lam, start.factored if start else None, progress)
        return self._previous_solution

    def solve_from(
        self, lam: float, start: FactoredComponents | None, progress: Progress = False
    ) -> SparseSolution:
        """Solve from the components `start`, or from zero, and warn if it does not converge."""
        solution, status = self.try_solve(lam, start, progress)
        self._warn_if_not_converged(status, solution.gap, np.float64)
        return solution

    def try_solve(
        self,
        lam: float,
        start: FactoredComponents | None,
        progress: Progress,
        max_rank: float = math.inf,
    ) -> tuple[SparseSolution, SolverStatus]:
        """Solve without warnings, and stop before any rank exceeds `max_rank`."""
        entries, modes = self._entries, self._entries.select_modes(self._mode_weights)
        with self._open_reporter(progress) as (callback, interval):
            result = solve_sparse_latent(
                entries.create_problem(modes, self._mode_weights, lam),
                entries.align_factors(modes, start),
                self._create_solver_options(),
                allow_ranks=functools.partial(_allow_rank_increase, max_rank),
                on_iteration=callback,
                min_interval=interval,
                n_threads=entries.thread_count,
            )
        factored, summary = entries.convert_components(modes, result.components), result.summary
        solution = SparseSolution(
            get_component_ranks(factored),
            summary.objective,
            summary.gap,
            summary.status == SolverStatus.converged,
            tuple(itertools.starmap(Record, summary.history)),
            self._create_certificate(result.dual_values) if self.keep_certificate else None,
            norm=self.norm,
            lam=lam,
            solver="sparse",
            shape=entries.shape,
            dtype=entries.dtype,
            factored=factored,
            gap_is_estimate=result.gap_is_estimate,
        )
        return solution, summary.status

    def _create_certificate(self, dual_values: Array) -> Certificate:
        """Convert `dual_values`, which have the core's scale and entry order."""
        entries = self._entries
        coords = entries.coords[entries.get_entry_order(entries.select_modes(self._mode_weights))]
        point: Any = SparseTensor(coords, entries.scale_factor * dual_values, entries.shape, "zero")
        return Certificate(point, (point,) * len(entries.shape))
