"""One mode's unfolding of sparse (COO) entries, and the latent components defined on it."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from .._core import FibreIndex
from .._validation.arrays import Array
from .chunks import CHUNK_SIZE, get_chunk_length


def compute_fibre_keys(coords: Array, shape: tuple[int, ...], mode: int) -> Array:
    """Compute each entry's flat index, in C order, in the tensor without `mode`."""
    other_modes = [k for k in range(len(shape)) if k != mode]
    return np.asarray(
        np.ravel_multi_index([coords[:, k] for k in other_modes], [shape[k] for k in other_modes])
    )


def find_unique_indices(indices: Array) -> Array:
    """Return the distinct values of the nonnegative integers `indices`, in ascending order."""
    # Counting is faster than sorting, but its memory is proportional to the largest index.
    if indices.max() < 2 * len(indices):
        return np.flatnonzero(np.bincount(indices))
    sorted_indices = np.sort(indices)
    return np.asarray(sorted_indices[np.diff(sorted_indices, prepend=-1) != 0])


def search_sorted_indices(sorted_indices: Array, queries: Array) -> tuple[Array, Array]:
    """Search for each of `queries` in the distinct, ascending, nonnegative `sorted_indices`.

    Return a valid position in `sorted_indices` for each query, and whether the query is there.
    """
    if sorted_indices[-1] == len(sorted_indices) - 1:
        return np.minimum(queries, sorted_indices[-1]), queries <= sorted_indices[-1]
    positions = np.minimum(np.searchsorted(sorted_indices, queries), len(sorted_indices) - 1)
    return positions, sorted_indices[positions] == queries


class SparseUnfolding:
    """The sparsity pattern of one unfolding, in compressed sparse column (CSC) format.

    Attributes
    ----------
    slices : ndarray of shape (n_rows,)
        Indices of the nonempty slices of `mode`, ascending.
    fibres : ndarray of shape (n_columns,)
        Keys of the nonempty fibres, ascending; see `compute_fibre_keys`.
    starts : ndarray of shape (n_columns + 1,)
        Offset of each fibre in `rows` and `entry_order`.
    rows : ndarray of shape (n_entries,)
        Position in `slices` of each entry, in fibre order.
    entry_order : ndarray of shape (n_entries,)
        The permutation that sorts the rows of `coords` into fibre order.
    """

    def __init__(self, coords: Array, shape: tuple[int, ...], mode: int) -> None:
        self.shape, self.mode = shape, mode
        self.slices = find_unique_indices(coords[:, mode])
        keys = compute_fibre_keys(coords, shape, mode)
        order = np.argsort(keys * shape[mode] + coords[:, mode])
        keys = keys[order]
        starts = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
        self.fibres = keys[starts[:-1]]
        self.starts, self.entry_order = starts.astype(np.uint32), order.astype(np.uint32)
        self.rows = search_sorted_indices(self.slices, coords[:, mode])[0].astype(np.uint32)[order]

    def create_fibre_index(self, is_sorted: bool) -> FibreIndex:
        """Return the pattern in the form that the core takes.

        `is_sorted` tells whether the values passed with it are in fibre order or in the order of
        `coords`. The core reads sorted values sequentially, which is faster when they exceed the
        cache.
        """
        order = np.arange(len(self.rows), dtype=np.uint32) if is_sorted else self.entry_order
        return FibreIndex(
            length=len(self.slices), starts=self.starts, rows=self.rows, entry_indices=order
        )

    @functools.cached_property
    def fibre_size(self) -> float:
        """The mean, over the entries, of the number of entries in the same fibre."""
        sizes = np.diff(self.starts)
        return float(np.average(sizes, weights=sizes.astype(float)))

    @functools.cached_property
    def noise_edge(self) -> float:
        """The approximate spectral norm of standard normal noise with this sparsity pattern."""
        return math.sqrt(np.diff(self.starts).max()) + math.sqrt(np.bincount(self.rows).max())

    def create_component(self, factor: Array, source: Array) -> SparseComponent:
        """Create a component with this pattern. `source` must be in fibre order."""
        pattern = (self.slices, self.fibres, self.starts, self.rows)
        return SparseComponent(self.shape, self.mode, factor, source, *pattern)

    def align_factor(self, component: SparseComponent | None) -> Array:
        """Return the factor of `component`, which may have another pattern, on these `slices`.

        A slice that `component` lacks gets a zero row. None gives a factor without columns.
        """
        if component is None:
            return np.zeros((len(self.slices), 0))
        positions, is_found = search_sorted_indices(component.slices, self.slices)
        return np.asarray(component.factor[positions] * is_found[:, None])


@dataclass(frozen=True, eq=False)
class SparseComponent:
    """The tensor whose unfolding along `mode` is ``factor @ factor.T @ S``, for a sparse matrix S.

    The tensor is zero in the slices and fibres without an observed entry, which are not stored.
    `factor` has a row for each of `slices`. S has a column for each of `fibres`, and is stored in
    CSC format with the values `source`, the row indices `rows` and the column offsets `starts`.
    """

    shape: tuple[int, ...]
    mode: int
    factor: Array
    source: Array
    slices: Array
    fibres: Array
    starts: Array
    rows: Array

    def __post_init__(self) -> None:
        # The arrays may come from a file, and SciPy does not check the bounds of the indices.
        is_consistent = (
            self.starts.shape == (len(self.fibres) + 1,)
            and (self.starts[1:] > self.starts[:-1]).all()
            and self.source.shape == self.rows.shape == (self.starts[-1],)
            and 0 <= self.rows.min() <= self.rows.max() < len(self.slices) == len(self.factor)
        )
        if not is_consistent:
            raise ValueError(
                f"the component of mode {self.mode} is inconsistent: source, rows and starts must "
                f"form a CSC matrix of shape ({len(self.slices)}, {len(self.fibres)}) with no "
                "empty column, and factor must have the same number of rows"
            )

    @property
    def rank(self) -> int:
        """The number of columns of `factor`."""
        return int(self.factor.shape[1])

    def evaluate_entries(self, coords: Array) -> Array:
        """Evaluate the tensor, in float64, at validated `coords` of shape (n_entries, n_modes).

        The entries are sorted by fibre, so that each chunk reads a column of S only once.
        """
        rows, has_slice = search_sorted_indices(self.slices, coords[:, self.mode])
        keys = compute_fibre_keys(coords, self.shape, self.mode)
        order = np.argsort(keys)
        columns, has_fibre = search_sorted_indices(self.fibres, keys[order])
        is_stored = has_fibre & has_slice[order]
        order, columns = order[is_stored], columns[is_stored]
        values, chunk_length = np.zeros(len(coords)), get_chunk_length(self.rank)
        for begin in range(0, len(order), chunk_length):
            chunk = slice(begin, begin + chunk_length)
            is_first = np.diff(columns[chunk], prepend=-1) != 0
            right = self._compute_right_factor(columns[chunk][is_first])[np.cumsum(is_first) - 1]
            values[order[chunk]] = np.einsum("er,er->e", self.factor[rows[order[chunk]]], right)
        return values

    def add_to(self, tensor: Array) -> None:
        """Add this component to the dense `tensor` of shape `shape`, in place."""
        view = np.moveaxis(tensor, self.mode, -1)
        chunk_count = math.ceil(len(self.fibres) * len(self.slices) / CHUNK_SIZE)
        for columns in np.array_split(np.arange(len(self.fibres)), chunk_count):
            fibre_coords = np.unravel_index(self.fibres[columns, None], view.shape[:-1])
            product = self._compute_right_factor(columns) @ self.factor.T
            view[(*fibre_coords, self.slices)] += product

    def _compute_right_factor(self, columns: Array) -> Array:
        """Compute ``S[:, columns].T @ factor``, of shape (len(columns), rank)."""
        import scipy.sparse

        source_starts = self.starts[columns].astype(np.int64)
        counts = self.starts[columns + 1] - source_starts
        starts = np.r_[0, np.cumsum(counts)]
        indices = np.arange(starts[-1]) + np.repeat(source_starts - starts[:-1], counts)
        transposed_columns = scipy.sparse.csr_array(
            (self.source[indices], self.rows[indices], starts), (len(columns), len(self.slices))
        )
        return np.asarray(transposed_columns @ self.factor)
