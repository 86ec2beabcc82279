"""Turns the decomposition of a domain into the `Estimate` of the caller's tensor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ..._convex.solution import Solution
from ..._model_selection.noise_level import get_full_ranks
from ..._validation.arrays import Array
from ..context import RecoveryContext
from ..domain import Domain
from ..estimate import Estimate
from ..rank_count import defer_rank_count
from ..summary import format_count, format_summary
from .shapes import Outliers


@dataclass(frozen=True)
class Decomposition:
    """The signal, noise and outliers of a domain, in the units of the data."""

    signal: Array
    sigma: Array
    """The standard deviation of the noise. Like `deviations`, it broadcasts against `signal`."""
    deviations: Array
    """The standard deviation of an inlier's residual, which includes the error of `signal`."""
    outliers: Outliers
    ranks: tuple[int, ...] | None
    has_structure: bool = True
    """If False, the inliers are their own best estimate."""


def _describe_outliers(mask: Array, shapes: Mapping[str, Array | None]) -> str:
    """Return the summary's sentence on the outliers of `mask`, of which some have `shapes`."""
    counts = {name: np.count_nonzero(mask & m) for name, m in shapes.items() if m is not None}
    parts = ", ".join(f"{count} in {name}" for name, count in counts.items() if count)
    subject = format_count(int(np.count_nonzero(mask)), "outlier was", "outliers were")
    return f"{subject} found{f' ({parts})' if parts else ''}."


@dataclass(frozen=True)
class OutlierReport:
    """What the decomposition of a domain leaves out."""

    context: RecoveryContext
    domain: Domain
    coordinates: Mapping[int, Array]
    """Of the ordered modes, along which empty slices are interpolated."""
    dead_mask: Array | None
    threshold: float

    def create_estimate(
        self, result: Decomposition, solution: Solution | Callable[[], Solution]
    ) -> Estimate:
        """Return the estimate. It may overwrite `result.signal`."""
        context, domain, data = self.context, self.domain, self.context.data
        ranks = result.ranks or defer_rank_count(
            result.signal / np.median(result.deviations), context.modes, 1
        )
        tensor = np.require(result.signal, data.dtype, ["C", "W"])
        tensor = domain.restore(tensor, data, self.coordinates)
        scores, mask = self._score_entries(result, tensor)
        if not result.has_structure:
            context.notes.append("No low-rank structure was found, so only outliers were replaced.")
            np.copyto(tensor, data, where=~mask & ~np.isnan(data))
            ranks = get_full_ranks(tensor)
        tensor = context.finalize_tensor(tensor)
        context.restore_excluded(tensor)
        sigma = self._expand(result.sigma) if context.sigma is None else context.sigma
        return Estimate(
            tensor,
            ranks,
            sigma if sigma.size > 1 else float(sigma.item()),
            " ".join([*context.notes, "The estimate is not certified."])
            if callable(solution)
            else format_summary(context.notes, solution, context.refine),
            solution,
            domain.find_empty_entries() & np.isnan(data) if context.has_missing else None,
            outliers=np.subtract(data, tensor, out=np.zeros_like(tensor), where=mask),
            outlier_scores=scores,
        )

    def _expand(self, array: Array) -> Array:
        return self.domain.expand(array) if array.ndim else array

    def _score_entries(self, result: Decomposition, tensor: Array) -> tuple[Array, Array]:
        """Return the score of each entry and the outlier mask, and add them to the summary."""
        context, limit = self.context, np.finfo(tensor.dtype).max
        with np.errstate(over="ignore", invalid="ignore"):
            scores = context.data - tensor
            scores /= self._expand(result.deviations)
        np.clip(scores, -limit, limit, out=scores)
        if context.excluded_mask is not None:
            np.copyto(scores, 0, where=context.excluded_mask)
        line_mask, region_mask, stuck_mask = (
            None if part is None else self.domain.expand(part, False)
            for part in (
                result.outliers.line_mask,
                result.outliers.region_mask,
                result.outliers.stuck_mask,
            )
        )
        mask = np.abs(scores) > self.threshold
        for known_mask in (line_mask, stuck_mask, self.dead_mask):
            if known_mask is not None:
                mask |= known_mask & (np.abs(scores) > 0)
        shapes = {
            "connected regions": region_mask,
            "lines with an offset": line_mask,
            "dead lines": self.dead_mask,
            "impulses of a fixed value": stuck_mask,
        }
        context.notes.append(_describe_outliers(mask, shapes))
        return scores, mask
