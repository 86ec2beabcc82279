"""Dense sample data that several test files use."""

import numpy as np
import schatten as st
from schatten.datasets import add_noise, hide, random_tucker

NORMS = ["overlapped", "latent"]
LOSSES = ["squared", "absolute", st.losses.Huber(0.3), "logistic", "poisson"]


def make_noisy_tensor(shape=(12, 10, 8), rank=2, sigma=0.2, missing_rate=0.0, seed=0):
    ranks = [min(rank, length) for length in shape]
    return hide(
        add_noise(random_tucker(shape, ranks, rms=1, seed=seed), sigma, seed=seed),
        missing_rate,
        seed=seed,
    )


def make_loss_data(loss, shape, missing_rate=0.0, seed=0):
    """Return low-rank data in the domain of `loss`."""
    x, rng = make_noisy_tensor(shape, seed=seed), np.random.default_rng(seed)
    if loss == "logistic":
        x = (rng.logistic(size=shape) < 2 * x).astype(float)
    if loss == "poisson":
        x = rng.poisson(np.exp(np.minimum(x, 4))).astype(float)
    return hide(x, missing_rate, seed=seed)


def make_layouts(x):
    """Return arrays equal to `x`, keyed by the name of their memory layout."""
    order = np.roll(np.arange(x.ndim), 1)
    padded = np.zeros([2 * n + 1 for n in x.shape], x.dtype)
    sliced = padded[(slice(1, None, 2),) * x.ndim]
    sliced[...] = x
    read_only = x.copy()
    read_only.flags.writeable = False
    unaligned = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    unaligned[...] = x
    return {
        "fortran": np.asfortranarray(x),
        "transposed": x.transpose(order).copy().transpose(np.argsort(order)),
        "sliced": sliced,
        "reversed": np.flip(np.flip(x).copy()),
        "read-only": read_only,
        "big-endian": x.astype(x.dtype.newbyteorder(">")),
        "unaligned": unaligned,
    }


def draw_complex(rng, *shape):
    """Return circular Gaussian entries of variance 1."""
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)
