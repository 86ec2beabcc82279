"""Figures of data and results. Each function returns a new matplotlib Figure, and shows nothing.

The axes are labelled with the dims and coordinates of a DataArray or of a labelled result.
"""

from .._runtime.optional_imports import require_extra

with require_extra("plot"):
    import matplotlib  # noqa: F401

from ._curves import convergence, factors, path, spectra
from ._slices import slices

__all__ = ["convergence", "factors", "path", "slices", "spectra"]
