"""Arguments and expected outputs that several entry points derive from their input."""

import numpy as np
import schatten as st

LAM = 0.5


def compute_frobenius_norm(x):
    return np.linalg.norm(x.ravel())


def shrink_norm(x, threshold):
    return x * max(1 - threshold / compute_frobenius_norm(x), 0) if x.any() else x


def identity(x):
    return x


def unfold_first_mode(x):
    """Return the mode-0 unfolding of `x`, with the same array type."""
    if len(get_valid_shape(x)) == 2:
        return x
    return np.asanyarray(x).reshape(len(x), np.size(x) // len(x))


def select_rank(x):
    return min(2, *get_valid_shape(x))


def get_valid_shape(x):
    """Return the shape of `x`, padded to a valid tensor shape if `x` is invalid."""
    shape = x.shape if isinstance(x, np.ndarray) else np.array(x, object).shape
    return tuple(max(length, 1) for length in (*shape, 1, 1)[: max(len(shape), 2)])


def to_coo_tensor(x):
    """Return a SparseTensor of every entry of `x`, including NaN, without a dtype conversion."""
    values = np.asanyarray(x)
    return st.SparseTensor(np.argwhere(np.ones(values.shape)), values.ravel(), values.shape)
