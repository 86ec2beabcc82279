"""The terms of a coupled factorisation, validated and scaled for alternating least squares."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.warnings import warn_on_empty_slices
from .._validation.arrays import Array, as_unmasked_array, validate_entries
from .._validation.scalars import validate_choice, validate_positive, validate_real
from .als import GroupMeanPenalty, TensorFitTerm
from .coupled_terms import DataTerm, GroupMeanTerm, HierarchyTerm, Term
from .data import FactorData
from .initialization import initialize_factors

# Terms of different orders share factors, so no single rescaling gives all of them the scale 1.
# For scales within 2**333 (about 1e100) of 1, no squared norm or Gram matrix overflows.
_MAX_SCALE_EXPONENT = 333


class CoupledProblem:
    """Validated terms, with factor indices in place of names.

    The terms are rescaled. Multiplying a fitted factor by `factor_scale`, and the objective by
    ``residual_scale**2``, restores the units of the data.
    """

    def __init__(self, terms: Sequence[Term], ridge: float, thread_count: int) -> None:
        if not isinstance(terms, Sequence) or not all(
            isinstance(term, Term.__value__) for term in terms
        ):
            raise TypeError("terms must be a sequence of DataTerm, HierarchyTerm and GroupMeanTerm")
        self.names: list[str] = []
        self.ridges: list[Array] = []
        self.fit_terms: list[TensorFitTerm] = []
        self.group_mean_terms: list[GroupMeanPenalty] = []
        for term in terms:
            if isinstance(term, DataTerm):
                self._add_data_term(term, ridge, thread_count)
        if not self.fit_terms:
            raise ValueError("terms has no DataTerm; it must have at least one")
        if len(self.fit_terms) < len(terms) and ridge == 0:
            raise ValueError("ridge=0: with a HierarchyTerm or a GroupMeanTerm it must be positive")
        for term in terms:
            if isinstance(term, HierarchyTerm):
                row_ridges = self.ridges[self.get_factor_index(term.factor, "factor")]
                row_ridges += _compute_hierarchy_ridges(term, len(row_ridges))
            elif isinstance(term, GroupMeanTerm):
                self._add_group_mean_term(term)
        self._rescale_terms()

    def get_factor_index(self, name: str, parameter_name: str) -> int:
        """Return the index of the factor `name`, which was passed as `parameter_name`."""
        return self.names.index(validate_choice(name, parameter_name, self.names))

    def warn_on_undetermined_rows(self) -> None:
        """Warn about each empty slice whose factor row appears in no other term."""
        # For each data term, the (factor index, row) of each slice without an observed entry.
        empty_rows = [
            {(term.factor_indices[mode], row) for mode, row in term.data.find_empty_slices()}
            for term in self.fit_terms
        ]
        penalized_indices = {
            k for term in self.group_mean_terms for k in (term.means_index, term.factor_index)
        }

        def is_undetermined(k: int, row: int) -> bool:
            return k not in penalized_indices and all(
                (k, row) in rows
                for term, rows in zip(self.fit_terms, empty_rows, strict=True)
                if k in term.factor_indices
            )

        for term, rows in zip(self.fit_terms, empty_rows, strict=True):
            warn_on_empty_slices(
                sorted((term.factor_indices.index(k), i) for k, i in rows if is_undetermined(k, i)),
                f"no term determines the model of {self._get_factor_names(term)} there",
            )

    def create_start(self, rank: int, use_svd: bool, rng: np.random.Generator) -> list[Array]:
        """Initialise each factor as for a CP fit to the first data term that contains it."""
        factors: dict[int, Array] = {}
        for term in self.fit_terms:
            weight = term.scale_factor * term.data.estimate_scaled_norm() / math.sqrt(rank)
            column_norm = weight ** (1 / len(term.factor_indices))
            unit_factors = initialize_factors(term.data, rank, use_svd, rng)
            for k, factor in zip(term.factor_indices, unit_factors, strict=True):
                factors.setdefault(k, column_norm * factor)
        return [factors[k] for k in range(len(self.names))]

    def _get_factor_names(self, term: TensorFitTerm) -> list[str]:
        return [self.names[k] for k in term.factor_indices]

    def _add_data_term(self, term: DataTerm, ridge: float, thread_count: int) -> None:
        data, names = FactorData(term.data, term.mask, thread_count), list(term.factors)
        if not len(set(names)) == len(names) == len(data.shape) or not all(
            isinstance(name, str) for name in names
        ):
            raise ValueError(
                f"factors={term.factors!r}: it must name a different factor for each mode "
                f"of shape {data.shape}"
            )
        for name, length in zip(names, data.shape, strict=True):
            if name not in self.names:
                self.names.append(name)
                self.ridges.append(np.full(length, ridge))
            if (row_count := len(self.ridges[self.names.index(name)])) != length:
                raise ValueError(
                    f"factor {name!r} has {row_count} rows in one term and {length} in another"
                )
        factor_indices = [self.names.index(name) for name in names]
        weight = validate_positive(term.weight, "weight")
        self.fit_terms.append(TensorFitTerm(data, factor_indices, weight, data.scale_factor))

    def _add_group_mean_term(self, term: GroupMeanTerm) -> None:
        means_index = self.get_factor_index(term.means, "means")
        factor_index = self.get_factor_index(term.factor, "factor")
        if means_index == factor_index:
            raise ValueError(f"means={term.means!r}: it must differ from factor")
        groups = _as_index_vector(term.groups, "groups", len(self.ridges[means_index]))
        if len(groups) != (row_count := len(self.ridges[factor_index])):
            raise ValueError(
                f"groups has {len(groups)} items; it needs one for each of the "
                f"{row_count} rows of {term.factor!r}"
            )
        weight = validate_real(term.weight, "weight")
        self.group_mean_terms.append(
            GroupMeanPenalty(means_index, factor_index, groups.tolist(), weight)
        )

    def _rescale_terms(self) -> None:
        """If the scale of some data is extreme, divide all factors by one power of two."""
        exponents = [math.log2(term.scale_factor) for term in self.fit_terms]
        first_order = len(self.fit_terms[0].factor_indices)
        is_extreme = max(map(abs, exponents)) > _MAX_SCALE_EXPONENT
        factor_exponent = round(exponents[0] / first_order) if is_extreme else 0
        self.factor_scale = 2.0**factor_exponent
        self.residual_scale = 2.0 ** (factor_exponent * first_order)
        for index, term in enumerate(self.fit_terms):
            order = len(term.factor_indices)
            data_exponent = exponents[index] - factor_exponent * order
            weight_exponent = factor_exponent * (order - first_order)
            if max(abs(data_exponent), abs(weight_exponent)) > _MAX_SCALE_EXPONENT:
                raise ValueError(
                    f"the data of {self._get_factor_names(term)} have magnitude "
                    f"{term.scale_factor:.0e}, too far from that of the other terms; rescale the "
                    "data of each term to a magnitude between 1e-100 and 1e+100"
                )
            self.fit_terms[index] = term._replace(
                weight=term.weight * 4.0**weight_exponent, scale_factor=2.0**data_exponent
            )
        penalty_scale = 2.0 ** min(2 * factor_exponent * (1 - first_order), 3 * _MAX_SCALE_EXPONENT)
        self.ridges = [row_ridges * penalty_scale for row_ridges in self.ridges]
        self.group_mean_terms = [
            term._replace(weight=term.weight * penalty_scale) for term in self.group_mean_terms
        ]


def _compute_hierarchy_ridges(term: HierarchyTerm, row_count: int) -> Array:
    """Sum the node weights on the path from each of the first `row_count` nodes to its root."""
    parents = _as_index_vector(term.parents, "parents", np.size(term.parents))
    if len(parents) < row_count:
        raise ValueError(
            f"parents has {len(parents)} nodes; it needs one for each of the "
            f"{row_count} rows of {term.factor!r}"
        )
    weights = as_unmasked_array(term.weights, "weights").astype(float)
    if weights.shape not in ((), parents.shape):
        raise ValueError(
            f"weights has shape {weights.shape}; it must match parents.shape={parents.shape}"
        )
    is_valid = np.isfinite(weights) & (weights >= 0)
    validate_entries(weights, is_valid, "weights", "each must be finite and at least 0")
    # Pointer jumping: each round doubles the length of the summed paths. Index -1 is a sentinel
    # node with weight 0, which is the parent of all roots and of itself.
    path_sums = np.append(np.broadcast_to(weights, parents.shape), 0)
    ancestors = np.append(parents, -1)
    for _ in range(len(parents).bit_length()):
        path_sums, ancestors = path_sums + path_sums[ancestors], ancestors[ancestors]
    validate_entries(
        parents, ancestors[:-1] < 0, "parents", "each path must reach a root, without a cycle"
    )
    return path_sums[:row_count]


def _as_index_vector(value: ArrayLike, name: str, count: int) -> Array:
    """Convert `value` to an int64 vector with entries from -1 to ``count - 1``."""
    array = as_unmasked_array(value, name)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} has dtype {array.dtype}; it must contain integers")
    if array.ndim != 1:
        raise ValueError(f"{name} has shape {array.shape}; it must be a vector")
    validate_entries(
        array, (array >= -1) & (array < count), name, f"each must be from -1 to {count - 1}"
    )
    return array.astype(np.int64)
