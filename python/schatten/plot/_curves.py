"""Line plots of spectra, convergence, paths and factors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from .._convex.solution import Solution
from .._interop.foreign_arrays import convert_model
from .._tensor.random_matrix import (
    compute_noise_edges,
    count_values_above_noise,
    estimate_sigma_from_median,
)
from .._tensor.spectral import singular_values
from .._validation.arrays import Array, as_real_array, as_tensor
from .._validation.scalars import validate_real
from ._axes import (
    convert_tensor,
    create_panels,
    escape_text,
    get_labels,
    get_tick_values,
    select_marker,
    set_tick_labels,
)

_MAX_LINE_COUNT = 10  # The length of Matplotlib's default colour cycle.


def spectra(data: ArrayLike, sigma: float | None = None) -> Figure:
    """Plot the singular values of each unfolding of `data`, and the noise edge.

    The edge is the largest singular value of noise with standard deviation `sigma`, so larger
    values are signal. By default `sigma` is estimated from the spectra.
    """
    tensor = as_tensor(data, "data")
    values = [singular_values(tensor, mode) for mode in range(tensor.ndim)]
    if sigma is None:
        sigma = min(estimate_sigma_from_median(spectrum, tensor.size) for spectrum in values)
    sigma = validate_real(sigma, "sigma")
    figure, panels = create_panels(tensor.ndim)
    dims, edges = get_labels(data, tensor.shape).dims, sigma * compute_noise_edges(tensor.shape)
    for axes, dim, spectrum, edge in zip(panels, dims, values, edges, strict=True):
        axes.plot(np.arange(1, len(spectrum) + 1), spectrum, marker=select_marker(len(spectrum)))
        axes.axhline(edge, color="C3", linestyle="--", label=f"noise edge, sigma {sigma:.3g}")
        rank = count_values_above_noise(spectrum, tensor.size, sigma, tensor.dtype)
        axes.set(title=f"{escape_text(dim)}: {rank} above the edge", xlabel="index")
        axes.set_yscale("log" if spectrum[0] > 0 else "linear")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    panels[0].set_ylabel("singular value")
    panels[0].legend()
    return figure


def convergence(result: Any) -> Figure:
    """Plot the duality gap by iteration, for a Solution or the `solution` of an Estimate."""
    solution = getattr(result, "solution", result)
    if not isinstance(solution, Solution):
        raise TypeError(
            f"result has type {type(solution).__name__}; it must be a Solution or an Estimate"
        )
    figure, (axes,) = create_panels(1)
    iteration, _, _, gap, estimated_gap = np.reshape(solution.history, (-1, 5)).T
    axes.plot(iteration, estimated_gap, label="estimated")
    axes.plot(iteration, gap, "o", label="certified")
    axes.set_yscale("log" if np.any(estimated_gap > 0) else "linear")
    axes.set(xlabel="iteration", ylabel="relative duality gap")
    axes.set_title(f"{solution.solver}: gap {solution.gap:.1e}")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.legend()
    return figure


def path(solutions: Iterable[Solution], validation: ArrayLike | None = None) -> Figure:
    """Plot the rank of each mode against lam, and the root mean squared error on `validation`.

    `validation` has the shape of the data, with NaN outside the holdout entries. No Solution is
    retained, so `solutions` can be the iterator that `schatten.path` returns.
    """
    lams, ranks, errors = [], [], []
    for solution in solutions:
        lams.append(solution.lam)
        ranks.append(solution.ranks)
        labels = get_labels(solution, solution.tensor.shape)
        if validation is not None:
            holdout = convert_tensor(validation, "validation", solution.tensor)
            errors.append(_compute_validation_error(np.asarray(solution.tensor), holdout))
    if not lams:
        raise ValueError("solutions is empty; a path can be iterated only once")
    figure, panels = create_panels(2 if errors else 1)
    lines = panels[0].plot(lams, ranks, marker=".")
    panels[0].legend(lines, map(escape_text, labels.dims))
    panels[0].set_ylabel("rank")
    panels[0].yaxis.set_major_locator(MaxNLocator(6, integer=True))
    if errors:
        best_index = int(np.argmin(errors))
        panels[1].plot(lams, errors, marker=".")
        panels[1].plot(
            lams[best_index],
            errors[best_index],
            "o",
            color="C3",
            label=f"lam {lams[best_index]:.3g}",
        )
        panels[1].set_ylabel("validation error (RMSE)")
        panels[1].legend()
    for axes in panels:
        axes.set(xlabel="lam", xscale="log")
    return figure


def _compute_validation_error(tensor: Array, validation: Array) -> float:
    if np.isnan(validation).all():
        raise ValueError("validation has no holdout value: every entry is NaN")
    return float(np.sqrt(np.nanmean((tensor - validation) ** 2)))


def factors(model: Any) -> Figure:
    """Plot the first 10 columns of each factor of a CP or Tucker `model`."""
    _, matrices = convert_model(model)
    labels = get_labels(model, tuple(len(matrix) for matrix in matrices))
    figure, panels = create_panels(len(matrices))
    for mode, (axes, matrix) in enumerate(zip(panels, matrices, strict=True)):
        ticks = get_tick_values(labels, mode)
        columns = as_real_array(matrix, f"model.factors[{mode}]")[:, :_MAX_LINE_COUNT]
        is_numeric = ticks.dtype.kind == "f"
        axes.plot(
            ticks if is_numeric else range(len(ticks)), columns, marker=select_marker(len(ticks))
        )
        if not is_numeric:
            set_tick_labels(axes.xaxis, ticks)
        axes.set_xlabel(escape_text(labels.dims[mode]))
    lines = max((axes.lines for axes in panels), key=len)
    figure.legend(lines, map(str, range(len(lines))), title="component", loc="outside right upper")
    return figure
