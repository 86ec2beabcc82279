"""The warnings that the solvers emit."""

import os
import warnings

MAX_NAMED_SLICES = 5
_PACKAGE_PREFIX = os.path.dirname(os.path.dirname(__file__)) + os.sep


class ConvergenceWarning(UserWarning):
    """A solver stopped before it reached its tolerance."""


class EmptySliceWarning(UserWarning):
    """A slice has no observed entry, so a low-rank model does not determine its values."""


def emit_warning(message: str, category: type[Warning]) -> None:
    """Emit a warning that is attributed to the first caller outside the package."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE_PREFIX,))


def warn_on_empty_slices(
    slices: list[tuple[int, int]], consequence: str, count: int | None = None
) -> None:
    """Emit an EmptySliceWarning that names the first (mode, index) pairs of `slices`, if any.

    `count` is the total number of empty slices, if `slices` lists only some of them.
    """
    if count := count or len(slices):
        names = [f"slice {index} of mode {mode}" for mode, index in slices[:MAX_NAMED_SLICES]]
        remainder = f" and {count - len(names)} more" if count > len(names) else ""
        message = f"nothing is observed in {', '.join(names)}{remainder}; {consequence}"
        emit_warning(message, EmptySliceWarning)
