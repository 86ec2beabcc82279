"""Transformers and linear models for scikit-learn, whose samples are the slices of a tensor."""

from .._runtime.optional_imports import require_extra

with require_extra("sklearn"):
    import sklearn  # noqa: F401

from ._factors import CPTransformer, TuckerTransformer
from ._imputer import TensorImputer
from ._linear_models import TensorClassifier, TensorRegressor
from ._recovery import TensorDenoiser

__all__ = [
    "CPTransformer",
    "TensorClassifier",
    "TensorDenoiser",
    "TensorImputer",
    "TensorRegressor",
    "TuckerTransformer",
]
