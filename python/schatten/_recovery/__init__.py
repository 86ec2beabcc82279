"""Tensor recovery without tuning: model selection in Python over the solvers of the core."""

from .complete import complete
from .context import Stage
from .denoise import denoise
from .estimate import Estimate
from .robust_pca import robust_pca
from .sparse.estimate import SparseEstimate

__all__ = ["Estimate", "SparseEstimate", "Stage", "complete", "denoise", "robust_pca"]
