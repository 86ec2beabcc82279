"""The conditional mean of the missing entries, by preconditioned conjugate gradients."""

import math
from dataclasses import dataclass

import numpy as np

from ..._core import solve_stationary_problem
from ..._validation.arrays import Array
from .basis import Basis
from .pyramid import impute_from_pyramid


@dataclass(frozen=True)
class SolverOptions:
    """The stopping rule and the levels of the preconditioner."""

    tolerances: tuple[float, float] = (0.03, 0.08)
    """The remaining change of the missing entries over their error. The first adds under 0.1% to
    that. The second is for rough solves, which later rounds of the learning continue."""
    max_iterations: tuple[int, int] = (60, 12)
    """Of one stage, likewise. Only large holes in smooth, noise-free data reach them."""
    max_rough_precision: float = 3e3
    """Over that of the data. A steeper spectrum is learned only from accurate solves."""
    level_ratio: int = 4
    """Of the hole radii that consecutive levels of the preconditioner correct."""
    min_level_fraction: float = 0.01
    """Of the missing entries. A level with fewer costs more than the iterations that it saves."""
    continuation_variances: tuple[float, ...] = (1e-3, 1e-5)
    """White noise, relative to the variance, that is added in the first stages of a cold start.
    Without it, a steep spectrum makes the interior of a hole converge only after its border."""


_OPTIONS = SolverOptions()


@dataclass(frozen=True)
class Level:
    """A window W and gains G, which add ``W U' G U W`` to the preconditioner."""

    window: Array
    gains: Array


def _compute_hole_windows(missing_mask: Array, axes: tuple[int, ...]) -> dict[int, Array]:
    """Return, by radius, a smooth window on the holes in which a box of that radius fits."""
    from scipy import ndimage

    windows, radius = {}, 1
    min_count = _OPTIONS.min_level_fraction * np.count_nonzero(missing_mask)
    while radius < max(missing_mask.shape[axis] for axis in axes):
        interior_mask = ndimage.minimum_filter(missing_mask, 2 * radius + 1, axes=axes)
        if np.count_nonzero(interior_mask) <= min_count:
            break
        window = interior_mask.astype(np.float32)
        for half_width in (radius // 2, (radius + 1) // 2):
            window = ndimage.uniform_filter(window, 2 * half_width + 1, axes=axes)
        windows[radius] = window * missing_mask
        radius *= _OPTIONS.level_ratio
    return windows


class MaskedSolver:
    """Minimises ``x' U' diag(precisions) U x`` over the missing entries of the tiles x.

    U is the transform of a `Basis`. The preconditioner approximates the conditional covariance: a
    sum over hole radii of the process, pinned at that scale and windowed to the holes that large.
    """

    def __init__(self, missing_mask: Array, basis: Basis, may_be_rough: bool = False) -> None:
        self._mask, self._missing_count = missing_mask, int(np.count_nonzero(missing_mask))
        self._ordered_axes = basis.get_ordered_axes(missing_mask)
        self._windows = _compute_hole_windows(missing_mask, self._ordered_axes)
        # Where whole fibres of a channel axis are missing, its components are separate problems.
        self._coupled_axes = tuple(
            axis
            for axis in basis.channel_axes
            if missing_mask.all(axis).sum() * missing_mask.shape[axis] < self._missing_count / 2
        )
        # Coupled channels converge slowly, and their covariance is learned from what they impute.
        self._may_be_rough = may_be_rough and not self._coupled_axes

    def solve(self, tiles: Array, basis: Basis, precisions: Array, error: float) -> None:
        """Overwrite the missing entries of `tiles` with their conditional means.

        They hold a start, or NaN. `error` is their expected RMSE, or 0 if it is unknown.
        """
        if not self._missing_count:
            return
        if np.isnan(tiles.min()):
            impute_from_pyramid(tiles, self._ordered_axes)
            for fraction in _OPTIONS.continuation_variances if self._windows else ():
                if (added := fraction * float(np.mean(1 / precisions))) * precisions.max() > 10:
                    self._solve_stage(tiles, basis, precisions / (1 + added * precisions), error)
        self._solve_stage(tiles, basis, precisions, error)

    def _list_levels(self, precisions: Array) -> list[Level]:
        """Return the levels of the preconditioner; none if the identity does as well."""
        axes, levels = self._ordered_axes, []
        if self._coupled_axes:
            precisions = precisions.mean(self._coupled_axes, keepdims=True)
        for radius, window in self._windows.items():
            wavelength = 2 * radius * _OPTIONS.level_ratio
            band = (slice(max(math.ceil(precisions.shape[axis] / wavelength), 2)) for axis in axes)
            shift = precisions[*[slice(None)] * axes[0], *band].mean(axes, keepdims=True)
            levels.append(Level(window, 1 / (precisions + shift)))
        diagonal, rate = precisions.mean(axes, keepdims=True), self._missing_count / self._mask.size
        if levels or diagonal.size > 1 or rate > 0.5:
            # The mean of the masked operator over random masks with this rate.
            means = rate * precisions
            means += (1 - rate) * diagonal
            levels.append(Level(self._mask, np.reciprocal(means, out=means)))
        return levels

    def _solve_stage(self, tiles: Array, basis: Basis, precisions: Array, error: float) -> None:
        """Improve the missing entries of `tiles` in place."""
        # No error is below that of an entry whose neighbours are all observed.
        error = max(error, float(precisions.mean()) ** -0.5)
        is_rough = self._may_be_rough and bool(precisions.max() < _OPTIONS.max_rough_precision)
        solve_stationary_problem(
            {
                "components": basis.components,
                "missing_mask": self._mask,
                "precisions": precisions,
                "levels": self._list_levels(precisions),
                "max_iterations": _OPTIONS.max_iterations[is_rough],
                "squared_change_threshold": (_OPTIONS.tolerances[is_rough] * error) ** 2
                * self._missing_count,
            },
            tiles,
            basis.thread_count,
        )
