"""Small regression problems, and one matrix as each kind of operator."""

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator
from support.samples import draw_complex, make_noisy_tensor

OPERATOR_KINDS = {
    "dense": np.asarray,
    "sparse": scipy.sparse.csr_array,
    "matrix-free": aslinearoperator,
}


def make_regression(shape, row_count, loss="squared", *, is_complex=False, seed=0):
    """Return a matrix, half of whose entries are 0, and targets in the domain of `loss`."""
    rng, truth = np.random.default_rng(seed), make_noisy_tensor(shape, sigma=0.05, seed=seed)
    size = (row_count, truth.size)
    matrix = draw_complex(rng, *size) if is_complex else rng.standard_normal(size)
    matrix *= (rng.random(size) < 0.5) / np.sqrt(truth.size)
    image = matrix @ truth.ravel()
    if loss == "logistic":
        return matrix, (rng.logistic(size=row_count) < 4 * image).astype(float)
    if loss == "poisson":
        return matrix, rng.poisson(np.exp(image)).astype(float)
    return matrix, image + 0.1 * rng.standard_normal(row_count)
