"""Functions of the singular values of an unfolding."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from .._core import (
    SingularValueThresholder,
    SvdMethod,
    compute_frobenius_norm,
    compute_singular_values_by_mode,
    estimate_svd_bytes,
)
from .._core import compute_leading_vectors as compute_native_leading_vectors
from .._runtime.memory import require_memory
from .._validation.arrays import Array, as_tensor, is_contiguous
from .._validation.scalars import (
    validate_choice,
    validate_mode,
    validate_real,
    validate_thread_count,
)
from .stateful_operator import StatefulOperator

type Route = Literal["auto", "gram", "truncated", "accurate"]

_ROUTES = get_args(Route.__value__)


@dataclass(frozen=True)
class SpectralOptions:
    """Relative tolerances from which the core selects the Gram matrix or a QR factorisation."""

    norm_tol: float = 1e-12
    """For singular values and norms. Well-conditioned data meet it with the Gram matrix."""
    gram_tol: float = 1
    """Always selects the Gram matrix, which is the faster method."""
    qr_tol: float = 0
    """Always selects the QR factorisation, which resolves small singular values."""
    svt_tol: float = 1e-10
    """For `svt`, relative to the largest singular value."""
    gram_error_bound: float = 1e-11
    """A conservative bound on the eigenvalue error of a Gram matrix, relative to its norm."""


_OPTIONS = SpectralOptions()


def _require_workspace(x: Array, modes: list[int], purpose: str, output_count: int) -> None:
    copy_count = output_count + (not is_contiguous(x))
    svd_bytes = sum(estimate_svd_bytes(x.shape, mode, x.dtype.kind == "c") for mode in modes)
    require_memory(copy_count * x.nbytes + svd_bytes, purpose)


def _compute_spectra(x: Array, modes: list[int], tol: float, n_threads: int | None) -> list[Array]:
    _require_workspace(x, modes, "the singular value decomposition", 0)
    return compute_singular_values_by_mode(x, modes, tol, validate_thread_count(n_threads))


def singular_values(x: ArrayLike, mode: int = 0, *, n_threads: int | None = None) -> Array:
    """Compute the singular values of ``unfold(x, mode)``.

    Parameters
    ----------
    x
        Real or complex tensor with at least 2 modes and finite entries.
    mode
        Mode of the unfolding.
    n_threads
        As for `solve`.

    Returns
    -------
    ndarray of shape (min(x.shape[mode], x.size // x.shape[mode]),)
        The singular values in descending order, in float64.
    """
    tensor = as_tensor(x, "x", allow_complex=True)
    modes = [validate_mode(mode, tensor.ndim)]
    return _compute_spectra(tensor, modes, _OPTIONS.norm_tol, n_threads)[0]


def compute_leading_vectors(x: Array, mode: int, count: int) -> Array:
    """Compute the first `count` left singular vectors of ``unfold(x, mode)``, as columns."""
    return compute_native_leading_vectors(x, mode, count, validate_thread_count(None))


def compute_lp_norm(values: Array, p: float) -> float:
    """Compute the l_p norm of the nonnegative `values` without intermediate overflow."""
    if p == 1:
        return float(sum(values.tolist()))
    max_value = float(values.max())
    if p == np.inf or not 0 < max_value < np.inf:
        return max_value
    return max_value * float(((values / max_value) ** p).sum() ** (1 / p))


def schatten_norm(
    x: ArrayLike, mode: int = 0, p: float = 1, *, n_threads: int | None = None
) -> float:
    """Compute the l_p norm of the singular values of ``unfold(x, mode)``.

    Parameters
    ----------
    x
        Real or complex tensor with at least 2 modes and finite entries.
    mode
        Mode of the unfolding.
    p
        Exponent, at least 1: 1 for the nuclear, 2 for the Frobenius, ``inf`` for the spectral norm.
    n_threads
        As for `solve`.

    Returns
    -------
    float
        The Schatten p-norm of the unfolding.
    """
    p = validate_real(p, "p", minimum=1, infinite=True)
    tensor = as_tensor(x, "x", allow_complex=True)
    return compute_schatten_norms(tensor, [validate_mode(mode, tensor.ndim)], p, n_threads)[0]


def compute_schatten_norms(
    x: Array, modes: list[int], p: float, n_threads: int | None
) -> list[float]:
    """Compute the Schatten p-norms of the unfoldings along `modes`, in parallel."""
    if p == 2:
        require_memory(0 if is_contiguous(x) else x.nbytes, "a copy of x")
        return [compute_frobenius_norm(x, validate_thread_count(n_threads))] * len(modes)
    # A Gram matrix resolves the squares of the singular values. For p > 2 that is sufficient,
    # because the small values contribute less than their squares.
    tol = _OPTIONS.norm_tol if p < 2 else _OPTIONS.gram_tol
    return [compute_lp_norm(values, p) for values in _compute_spectra(x, modes, tol, n_threads)]


def tucker_rank(
    x: ArrayLike, tol: float | None = None, *, n_threads: int | None = None
) -> tuple[int, ...]:
    """Compute the numerical rank of each unfolding.

    Parameters
    ----------
    x
        Real or complex tensor with at least 2 modes and finite entries.
    tol
        Singular values up to `tol` times the largest count as zero. None selects the size of the
        rounding errors for the dtype and size of `x`.
    n_threads
        As for `solve`.

    Returns
    -------
    tuple of int
        One rank for each mode.
    """
    tensor = as_tensor(x, "x", allow_complex=True)
    if tol is None:
        storage_error = 8 * float(np.finfo(tensor.dtype).eps)
        tol = storage_error + np.sqrt(tensor.size) * float(np.finfo(float).eps)
    tol = validate_real(tol, "tol")
    spectra = _compute_spectra(tensor, list(range(tensor.ndim)), _OPTIONS.gram_tol, n_threads)
    if modes := [k for k, values in enumerate(spectra) if _is_gram_rank_ambiguous(values, tol)]:
        accurate_spectra = _compute_spectra(tensor, modes, _OPTIONS.qr_tol, n_threads)
        for mode, values in zip(modes, accurate_spectra, strict=True):
            spectra[mode] = values
    return tuple(int(np.count_nonzero(values > tol * values[0])) for values in spectra)


def _is_gram_rank_ambiguous(values: Array, tol: float) -> bool:
    """Return whether the error of a Gram matrix can move one of `values` across the cutoff."""
    if tol > 2 or values[0] == 0:
        return False
    return bool(np.abs((values / values[0]) ** 2 - tol**2).min() <= _OPTIONS.gram_error_bound)


class Thresholder(StatefulOperator[SingularValueThresholder]):
    """Singular value thresholding of one unfolding, with a warm start for use in loops.

    Each call starts from the singular vectors of the previous one, so a long mode of low rank
    needs only a few products with thin matrices. A pickled or copied `Thresholder` starts without
    those vectors.

    Parameters
    ----------
    mode
        Mode of the unfolding.
    route
        SVD method: ``"gram"`` (Gram matrix), ``"truncated"`` (subspace iteration), ``"accurate"``
        (QR factorisation), or ``"auto"`` for the cheapest one that meets `tol`.
    tol
        Bound on the error, relative to the largest singular value.
    n_threads
        As for `solve`.
    """

    def __init__(
        self,
        mode: int = 0,
        *,
        route: Route = "auto",
        tol: float = 1e-6,
        n_threads: int | None = None,
    ) -> None:
        self._mode = mode
        self._thread_count = validate_thread_count(n_threads)
        self._requested_route = validate_choice(route, "route", _ROUTES)
        self._tol = validate_real(tol, "tol")
        super().__init__()

    def _create_solver(self) -> SingularValueThresholder:
        return SingularValueThresholder(SvdMethod[self._requested_route], self._tol)

    def __call__(self, x: ArrayLike, threshold: float) -> Array:
        """Compute ``svt(x, threshold, mode)`` to the tolerance `tol`, with the shape of `x`."""
        tensor = as_tensor(x, "x", allow_complex=True)
        mode = validate_mode(self._mode, tensor.ndim)
        threshold = validate_real(threshold, "threshold", infinite=True)
        _require_workspace(tensor, [mode], "thresholding", 1)
        with self._lock:
            return self._solver(tensor, mode, threshold, self._thread_count)

    @property
    def rank(self) -> int:
        """The number of singular values above the threshold in the last call."""
        return self._solver.rank

    @property
    def route(self) -> str:
        """The SVD method that the last call used."""
        return self._solver.method.name.removeprefix("double_")


def svt(
    x: ArrayLike,
    threshold: float,
    mode: int = 0,
    *,
    route: Route = "auto",
    n_threads: int | None = None,
) -> Array:
    """Replace each singular value s of ``unfold(x, mode)`` by ``max(s - threshold, 0)``.

    The result minimises ``|W - x|^2 / 2 + threshold * schatten_norm(W, mode)``. In a loop, a
    `Thresholder` is faster.

    Parameters
    ----------
    x
        Real or complex tensor with at least 2 modes and finite entries.
    threshold
        Amount to subtract, at least 0.
    mode
        Mode of the unfolding.
    route
        As for `Thresholder`. ``"auto"`` uses the Gram matrix, or QR if that is too inaccurate.
    n_threads
        As for `solve`.

    Returns
    -------
    ndarray of shape x.shape
        The thresholded tensor, with the dtype of `x`.
    """
    return Thresholder(mode, route=route, tol=_OPTIONS.svt_tol, n_threads=n_threads)(x, threshold)
