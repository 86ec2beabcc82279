"""The uniform interface through which the contract tests call the library."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from support.samples import make_noisy_tensor

make_small_sample = partial(make_noisy_tensor, (12, 10, 8))
DIAGNOSTIC_NAMES = ("objective", "gap", "relative_error", "sigma", "expected_error", "n_iter")


@dataclass(frozen=True)
class EntryPoint:
    """An adapter that calls one public function or class on a tensor.

    `call(x, scale_factor, **options)` exercises the objects in `covers`. It multiplies each
    parameter that has the units of the data, such as `lam`, by `scale_factor`.

    `traits` is a space-separated subset of:

    missing     NaN and masked entries are missing entries
    propagates  NaN and inf propagate as in NumPy; without either trait, they are rejected
    mask        the call accepts `mask`
    threads     the call accepts `n_threads`
    progress    the call accepts `progress`
    float32     the output has the precision of the data
    complex     the call accepts complex data
    vectors     the call accepts arrays with any number of modes
    matrices    the call receives the mode-0 unfolding
    sparse      the call receives the entries as a SparseTensor
    sklearn     the call validates its input by scikit-learn's conventions
    factors     the call fits a factor model
    denoises    the call estimates the noise level
    view        the output may be a view of the data
    slow        large inputs take too long for a test
    """

    name: str
    covers: tuple[Callable, ...]
    call: Callable
    compute_expected: Callable
    """Computes the exact output for data of rank at most 1, with NumPy."""
    traits: str
    degree: int = 1
    """The degree of homogeneity: scaling the data by c scales the output by c ** degree."""
    tolerance: float = 1e-9
    """The maximum difference in output for equivalent inputs, relative to the largest entry."""
    make_sample: Callable = make_small_sample
    exact_tolerance: float = 1e-6
    """The maximum difference from `compute_expected`, relative to the largest entry."""

    def __call__(self, x, scale_factor=1, **options):
        return self.call(x, scale_factor, **options)

    def compute_output(self, x, scale_factor=1, **options):
        return get_output(self(x, scale_factor, **options))

    def has_trait(self, trait):
        return trait in self.traits.split()


def get_output(result):
    return np.asarray(getattr(result, "tensor", result))


def get_output_and_diagnostics(result):
    """Return the output array and the scalar diagnostics of `result`."""
    return [get_output(result), *(getattr(result, name, None) for name in DIAGNOSTIC_NAMES)]


def assert_close(entry_point, output, expected, tolerance=None):
    atol = (tolerance or entry_point.tolerance) * (np.abs(expected).max() or 1)
    assert np.shape(output) == np.shape(expected)
    np.testing.assert_allclose(output, expected, rtol=0, atol=atol, equal_nan=False)
