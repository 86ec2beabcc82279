"""Alignment of the terms of `coupled_cp` that contain labelled sparse tensors."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._factor.coupled_terms import DataTerm, GroupMeanTerm
from .._runtime.optional_imports import is_instance
from .._tensor.sparse_tensor import SparseTensor
from .._validation.axis_labels import Axis
from .label_lookup import Indexes, find_labels, reindex_sparse, search_labels


def _get_sparse_labels(term: Any) -> Indexes:
    """Return the labels of a sparse data term by factor name. Any other term has none."""
    if not isinstance(term, DataTerm) or not isinstance(term.data, SparseTensor):
        return {}
    if (
        term.data.labels is None
        or not len(set(term.factors)) == len(term.factors) == term.data.ndim
    ):
        return {}
    return dict(zip(term.factors, term.data.labels.values(), strict=True))


def merge_factor_labels(terms: Sequence[Any], dense_axes: dict[str, Axis]) -> Indexes:
    """Return the labels of each factor that has any, or none if no sparse term has labels.

    A factor in `dense_axes` keeps those labels. Any other has the labels of all sparse terms, in
    the order of their first appearance.
    """
    merged: Indexes = {}
    for term in terms:
        for name, labels in _get_sparse_labels(term).items():
            if (known := merged.setdefault(name, labels)) is not labels:
                new_labels = labels[search_labels(known, labels) < 0]
                merged[name] = known.append(new_labels) if len(new_labels) else known
    if merged:
        merged.update((name, axis.labels) for name, axis in dense_axes.items())
    return {name: labels.rename(name) for name, labels in merged.items()}


def index_term(term: Any, indexes: Indexes, name: str) -> Any:
    """Replace the labels in `term`, the argument `name`, by row indices of the factors."""
    if factor_names := _get_sparse_labels(term):
        targets = [indexes[factor_name] for factor_name in factor_names]
        data = reindex_sparse(term.data, range(len(targets)), targets, name)
        return dataclasses.replace(term, data=data)
    if isinstance(term, GroupMeanTerm) and term.means in indexes:
        groups: Any = term.groups
        if is_instance(groups, "pandas", "Series"):
            import pandas as pd

            positions, has_group = np.full(len(groups), -1), groups.notna().to_numpy()
            positions[has_group] = find_labels(indexes[term.means], groups[has_group], "groups")
            return dataclasses.replace(term, groups=pd.Series(positions, groups.index))
    return term
