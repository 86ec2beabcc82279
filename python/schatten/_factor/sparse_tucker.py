"""The Tucker fit to a sparse tensor whose absent entries are zero."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .._core import compute_leading_vectors, compute_mttkrp, compute_spectral_initialization
from .._runtime.memory import require_memory
from .._tensor.algebra import fold
from .._validation.arrays import Array
from .data import FactorData
from .stopping import StoppingCriteria
from .tucker_model import TuckerModel

_EXACT_ERROR = 1e-7  # The resolution of a relative error that is computed from squared norms.


def fit_sparse_tucker(
    data: FactorData, ranks: Sequence[int], criteria: StoppingCriteria, rng: np.random.Generator
) -> TuckerModel:
    """Run higher-order orthogonal iteration from the bases of a power iteration.

    A sweep costs the number of entries times the product of the other ranks, for each mode.
    """
    column_count = math.prod(ranks) // min(ranks)
    require_memory(40.0 * column_count * sum(data.shape), f"a Tucker fit of ranks {tuple(ranks)}")
    seed, last_mode = int(rng.integers(2**63)), len(ranks) - 1
    bases = compute_spectral_initialization(data.native, max(ranks), seed, data.thread_count)
    factors = [rows[:rank].T for rows, rank in zip(bases, ranks, strict=True)]
    core = np.empty(0)

    def generate_errors() -> Iterator[float]:
        nonlocal core
        projection = _project_other_modes(data, factors, last_mode)
        while True:
            core = fold(factors[last_mode].T @ projection, last_mode, ranks)
            captured = float(np.square(core / data.scale_factor).sum())
            yield data.compute_relative_error(max(data.native.squared_norm - captured, 0))
            for mode, rank in enumerate(ranks):
                projection = _project_other_modes(data, factors, mode)
                factors[mode] = compute_leading_vectors(projection, 0, rank, data.thread_count)

    outcome = criteria.run_sweeps(generate_errors(), _EXACT_ERROR)
    return TuckerModel(
        core.astype(data.dtype), [f.astype(data.dtype, order="C") for f in factors], *outcome
    )


def _project_other_modes(data: FactorData, factors: Sequence[Array], mode: int) -> Array:
    """Return the unfolding along `mode` times the Kronecker product of the other `factors`.

    That is the Khatri-Rao product of factors that have a column for each combination of columns.
    """
    counts = [1 if k == mode else factor.shape[1] for k, factor in enumerate(factors)]
    columns = np.indices(counts).reshape(len(counts), -1)
    rows = [factor[:, indices].T for factor, indices in zip(factors, columns, strict=True)]
    return compute_mttkrp(data.native, rows, mode, data.thread_count).T
