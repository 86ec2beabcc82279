"""The result of a recovery call on complex data."""

import math
from dataclasses import dataclass, field
from typing import NoReturn

from .._validation.arrays import Array
from .._validation.scalars import validate_real
from .complex_parts import PartsLayout
from .estimate import Estimate


@dataclass(frozen=True, eq=False, repr=False)
class ComplexEstimate(Estimate):  # type: ignore[misc]  # as in `Estimate`
    """An `Estimate` of complex data.

    `sigma`, `expected_error` and `entry_errors` are root mean squares of moduli. `outlier_scores`
    are the moduli of the residuals divided by the local `sigma`. There is no `solution`.
    """

    def _reject_solution(self) -> NoReturn:
        raise ValueError(
            "an Estimate of complex data has no convex solution; call solve on the data, or use "
            "parts.solution for their real representation"
        )

    solution: NoReturn = field(init=False, default=property(_reject_solution, lambda *_: None))  # type: ignore[assignment]
    calibration: None = field(init=False, default=None)
    parts: Estimate = field(kw_only=True)
    """The estimate of the real tensor that has the real parts, and then the imaginary parts, along
    `parts_mode`. An offset that dominates the data is subtracted from that tensor."""
    parts_mode: int = field(kw_only=True)
    """A mode of the data, or ``tensor.ndim`` if the parts are along a further mode of length 2."""

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Return a rectangle in the complex plane for each entry of a result of `complete`.

        Parameters
        ----------
        level
            The probability that the rectangle of a missing entry contains its value. Each part
            has the level ``sqrt(level)``.

        Returns
        -------
        lower, upper : ndarray with the shape and dtype of the data
            The corners with the lowest and the highest real and imaginary parts.
        """
        level = validate_real(level, "level")
        bounds = self.parts.interval(math.sqrt(level) if level < 1 else level)
        lower, upper = (self._get_layout().combine_parts(x - self.parts.tensor) for x in bounds)
        return self.tensor + lower, self.tensor + upper

    def entry_errors(self) -> Array:
        """Return the root mean squared modulus of each entry's error: 0 where observed."""
        return self._get_layout().compute_moduli(self.parts.entry_errors())

    def _get_layout(self) -> PartsLayout:
        return PartsLayout(self.tensor.ndim, self.parts_mode)
