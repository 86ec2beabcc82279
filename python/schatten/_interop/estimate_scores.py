"""The scores by which `top_k` breaks ties in a `SparseEstimate`, and which `fold_in` combines."""

import dataclasses

import numpy as np

from .._recovery import SparseEstimate
from .._tensor.ranking import Predictor
from .._validation.arrays import as_coordinates


def create_unclipped_predictor(estimate: SparseEstimate) -> Predictor:
    """Return a function that evaluates the fitted model without bounds or observed values."""
    infinity = np.full(len(estimate.model.upper), np.inf)
    model = dataclasses.replace(estimate.model, lower=-infinity, upper=infinity)
    return lambda coords: model.evaluate_entries(as_coordinates(coords, estimate.shape))
