"""The convex problem of a dense recovery call: its norm, its lam, and its solution."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._convex.dense_problem import DenseProblem
from .._convex.norms import Latent, Norm
from .._convex.solution import Solution
from .._model_selection.standardization import Standardizer
from .._tensor.random_matrix import compute_noise_edges
from .._validation.arrays import Array
from ..losses import Loss
from .options import CONVEX_STAGE


def select_norm(
    requested: Norm | None,
    default_type: type[Norm],
    default_weights: Iterable[float],
    modes: tuple[int, ...],
) -> Norm:
    """Return the `requested` norm or else the default, restricted to `modes`.

    A requested norm that has weights is returned unchanged; one without gets unit weights.
    """
    norm = requested or default_type()
    if norm.weights is not None:
        return norm
    weights = [1 if requested else weight for weight in default_weights]
    weights = [w if k in modes else norm.EXCLUDED_WEIGHT for k, w in enumerate(weights)]
    return type(norm)(norm.p, norm.q, weights)


def compute_noise_lam(
    norm: Norm, shape: tuple[int, ...], sigma: float, edges: Array | None = None
) -> float:
    """Return the lam at which a Schatten 1-norm removes noise of standard deviation `sigma`.

    `edges` are the spectral norms of the unfoldings of unit noise; by default, of white noise.
    """
    edges = compute_noise_edges(shape) if edges is None else edges
    ratios = np.array(norm.mode_weights(shape)) / edges
    ratio = float(ratios.min() if isinstance(norm, Latent) else ratios.sum())
    return CONVEX_STAGE.noise_edge_margin * sigma / ratio


@dataclass(frozen=True, eq=False)
class ConvexProblem:
    """A convex problem that can be solved later, or in another process after pickling."""

    data: Array
    norm: Norm
    lam: float
    loss: Loss | str
    n_threads: int | None

    @classmethod
    def create(
        cls,
        data: Array,
        standardizer: Standardizer,
        norm: Norm,
        lam: float,
        n_threads: int | None,
        loss: Loss | str = "squared",
    ) -> Self:
        """Return the problem on a standardized copy of `data`, with `lam` in data units."""
        standardized = standardizer.drop_scale_factor().transform(data)
        return cls(
            data.copy() if standardized is data else standardized, norm, lam, loss, n_threads
        )

    def solve(self, tol: float = CONVEX_STAGE.tol) -> Solution:
        problem = DenseProblem(self.norm, loss=self.loss, tol=tol, n_threads=self.n_threads)
        problem.set_data(self.data)
        return problem.solve(self.lam)
