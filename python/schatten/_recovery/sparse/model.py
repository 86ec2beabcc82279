"""The model that `complete` fits to COO entries: a weighted sum of factored terms."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from ..._convex.sparse_solution import FactoredComponents
from ..._model_selection.standardization import SparseStandardizer
from ..._tensor.sparse_unfolding import SparseComponent, search_sorted_indices
from ..._validation.arrays import Array
from ..options import SPARSE_CP

_CHUNK_SIZE = 2**18  # Elements in each temporary array of a prediction, to stay in the cache.


@dataclass(frozen=True, eq=False)
class OffsetCP:
    """The model ``sum_r A[i, r] B[j, r] ... + a[i] + b[j] + ...``.

    ``factors[k]`` has shape (len(slices[k]) + 1, rank + 1). Its last column holds the offsets, and
    its last row is the mean row, which applies to the slices with no observation.
    """

    slices: tuple[Array, ...]
    factors: tuple[Array, ...]

    @property
    def rank(self) -> int:
        return int(self.factors[0].shape[1]) - 1

    def evaluate_entries(self, coords: Array) -> Array:
        """Return the values at `coords`, which has shape (entry_count, mode_count)."""
        chunks = np.array_split(coords, 1 + len(coords) * (self.rank + 1) // _CHUNK_SIZE)
        return np.concatenate([self._evaluate_chunk(chunk) for chunk in chunks])

    def estimate_tucker_ranks(self, standard_error: float, center: float) -> tuple[int, ...]:
        """Count the directions above the noise in each mode of this tensor plus `center`.

        `standard_error` is that of the mean of all observed entries.
        """
        grams = []
        for k, factor in enumerate(self.factors):
            offsets = np.ones((len(factor), len(self.factors)))
            offsets[:, k] = (factor[:, -1] + center * (k == 0)) / standard_error
            columns = np.hstack([factor[:, :-1] / (standard_error if k == 0 else 1), offsets])
            grams.append(columns.T @ columns / len(columns))
        ranks = []
        for k, gram in enumerate(grams):
            eigenvalues = np.linalg.eigvals(gram @ math.prod(grams[:k] + grams[k + 1 :])).real
            threshold = SPARSE_CP.rank_margin * (len(self.slices[k]) + self.rank)
            ranks.append(int(np.sum(eigenvalues > threshold)))
        return tuple(ranks)

    def _evaluate_chunk(self, coords: Array) -> Array:
        rows = []
        for slices, factor, indices in zip(self.slices, self.factors, coords.T, strict=True):
            positions, is_found = search_sorted_indices(slices, indices)
            rows.append(factor.take(np.where(is_found, positions, -1), 0))
        products = functools.reduce(np.multiply, (row[:, :-1] for row in rows))
        return np.asarray(np.einsum("er->e", products) + sum(row[:, -1] for row in rows))


type Terms = tuple[tuple[float, OffsetCP | SparseComponent], ...]


def evaluate_terms(terms: Terms, coords: Array) -> Array:
    """Return the weighted sum of `terms` at `coords`."""
    values = (weight * term.evaluate_entries(coords) for weight, term in terms)
    return sum(values, np.zeros(len(coords)))


def convert_to_terms(components: FactoredComponents, weight: float = 1.0) -> Terms:
    """Return the nonzero `components` of a latent-norm solution, each with `weight`."""
    return tuple((weight, component) for component in components if component)


@dataclass(frozen=True, eq=False)
class FactoredTensor:
    """The sum of `terms`, as the ensemble takes it."""

    shape: tuple[int, ...]
    terms: Terms

    def take(self, indices: Array, /) -> Array:
        """Return the entries at the flat `indices`."""
        return evaluate_terms(self.terms, np.column_stack(np.unravel_index(indices, self.shape)))


@dataclass(frozen=True, eq=False)
class SparseModel:
    """A sum of `terms` in standardized units, clipped to the bounds of each variable."""

    standardizer: SparseStandardizer
    terms: Terms
    lower: Array
    upper: Array

    def evaluate_entries(self, coords: Array) -> Array:
        """Return the predictions at `coords`, in data units."""
        values = self.standardizer.inverse_transform(coords, evaluate_terms(self.terms, coords))
        return self.clip_values(coords, values)

    def clip_values(self, coords: Array, values: Array) -> Array:
        """Clip the `values` at `coords` to the bounds of their variables."""
        variables = self.standardizer.get_variable_indices(coords)
        return np.asarray(np.clip(values, self.lower[variables], self.upper[variables]))

    def get_calibration_keys(self, coords: Array, predictions: Array) -> Array:
        """Return the `ErrorTable` keys of the entries at `coords`."""
        mode = self.standardizer.mode
        return predictions if mode is None else coords[:, mode]
