"""The entry points with a tubal norm or a linear operator."""

from functools import partial

import numpy as np
import schatten as st
import scipy.sparse
from support.entry_point_adapter import EntryPoint
from support.samples import make_noisy_tensor
from support.tubal_reference import compute_tubal_norm

LAM = 0.5
SOLVER_TRAITS = "missing mask threads progress float32 complex"


def _shrink_tubal(x):
    """Threshold each matrix of the Fourier transform, which has rank 1 if `x` has."""
    if x.ndim == 2:
        return _shrink_tubal(x[..., None])[..., 0]
    axes = tuple(range(2, x.ndim))
    spectrum = np.fft.fftn(x, axes=axes, norm="ortho")
    norms = np.linalg.norm(spectrum, axis=(0, 1))
    result = np.fft.ifftn(spectrum * (1 - LAM / np.maximum(norms, LAM)), axes=axes, norm="ortho")
    return result if np.iscomplexobj(x) else result.real


def _solve_with_identity(x, scale_factor, **options):
    """Solve with the identity as the operator, if `x` has a valid shape."""
    shape = getattr(x, "shape", None) or np.array(x, object).shape
    if len(shape) > 1 and min(shape) > 0:
        identity = scipy.sparse.eye_array(np.prod(shape), dtype=np.float32)
        options |= {"operator": identity, "shape": shape}
    return st.solve(x, st.Tubal("fft"), LAM * scale_factor, **options)


TUBAL_AND_OPERATOR_ENTRY_POINTS = [
    EntryPoint(
        "Tubal",
        (st.Tubal,),
        lambda x, _, **options: st.Tubal()(x, **options),
        lambda x: compute_tubal_norm(x, st.Tubal()),
        "threads complex slow",
    ),
    EntryPoint(
        "solve-tubal",
        (st.solve,),
        lambda x, scale_factor, **options: st.solve(
            x, st.Tubal("fft"), LAM * scale_factor, **options
        ),
        _shrink_tubal,
        f"{SOLVER_TRAITS} slow",
        tolerance=1e-3,
        make_sample=partial(make_noisy_tensor, (24, 22, 20)),
    ),
    EntryPoint(
        "solve-operator",
        (st.solve,),
        _solve_with_identity,
        _shrink_tubal,
        f"{SOLVER_TRAITS} slow",
        tolerance=1e-3,
        exact_tolerance=1e-3,
    ),
]
