"""The denoiser, and the base class of the transformers that return an estimate of their input."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin

from .._api import denoise
from .._convex.norms import NormLike
from .._interop.alignment import align_entrywise
from .._interop.argument_conversion import align_bounds
from .._recovery.denoise import NoiseKind
from .._validation.arrays import Array, Bounds, as_bounds, as_mask
from .._validation.axis_labels import get_axes
from ._prior import SamplePrior
from ._samples import SampleTransformer

_FORWARDED_PARAMETERS = (
    "domain",
    "bounds",
    "noise",
    "sigma",
    "modes",
    "ordered",
    "noise_mode",
    "norm",
    "lam",
    "refine",
    "seed",
    "n_threads",
)


def _hash_sample(sample: Array) -> bytes:
    """Return a digest of the values of `sample` that is independent of dtype and NaN payload."""
    return hashlib.sha256(np.nan_to_num(sample, nan=np.inf).astype(float).tobytes()).digest()


class RecoveryTransformer(OneToOneFeatureMixin, SampleTransformer):  # type: ignore[misc]
    """Returns the estimate from `fit` for a training sample, and the posterior mean otherwise."""

    domain: ArrayLike | None
    bounds: Bounds | None

    def _run_recovery(self, method: Callable[..., Any], tensor: Any) -> Any:
        options = {name: getattr(self, name, None) for name in _FORWARDED_PARAMETERS}
        given_options = {name: value for name, value in options.items() if value is not None}
        return method(tensor, progress=False, **given_options)

    def _fit_samples(self, method: Callable[..., Any], X: Any) -> Self:
        tensor = self._validate_training_tensor(X)
        self.estimate_ = self._run_recovery(method, tensor)
        plain_estimate = getattr(self.estimate_, "unlabelled", self.estimate_)
        samples, self._training_estimates, sigma = (
            np.moveaxis(np.broadcast_to(x, tensor.shape), self._mode, 0)
            for x in (np.asarray(tensor), plain_estimate.tensor, plain_estimate.sigma)
        )
        self._domain_mask = self._find_sample_domain(tensor)
        modelled = np.where(self._domain_mask, self._training_estimates, 0)
        self._prior = SamplePrior(modelled, sigma.mean(axis=0, dtype=float))
        self._index_by_hash = {_hash_sample(sample): i for i, sample in enumerate(samples)}
        self._aligned_bounds = align_bounds(self.bounds, get_axes(tensor))
        return self

    def _find_sample_domain(self, tensor: Any) -> Array:
        """Return `domain` in the shape of one sample. It must be the same for all samples."""
        domain = True if self.domain is None else self.domain
        mask = as_mask(align_entrywise(domain, "domain", get_axes(tensor)), tensor.shape, "domain")
        masks = np.moveaxis(mask, self._mode, 0)
        if masks.strides[0] and (masks != masks[0]).any():
            raise ValueError(
                f"domain varies along sample_mode={self.sample_mode!r}; it must be the same for "
                "all samples"
            )
        return np.array(masks[0])

    def _reconstruct_samples(self, samples: Array) -> Array:
        indices = np.array(
            [self._index_by_hash.get(_hash_sample(sample), -1) for sample in samples]
        )
        result: Array = self._training_estimates[indices].astype(samples.dtype)
        if (is_new := indices < 0).any():
            new_samples = np.where(self._domain_mask, samples[is_new], np.nan)
            result[is_new] = self._prior.compute_posterior_mean(new_samples)
        if self._aligned_bounds is not None:
            tensor = np.moveaxis(result, 0, self._mode)
            np.clip(tensor, *as_bounds(self._aligned_bounds, tensor), out=tensor)
        np.copyto(result, samples, where=~self._domain_mask)
        return result

    def score(self, X: Any, y: object = None) -> float:
        """Return the negative mean squared error on a random 10% holdout of X within `domain`."""
        samples = self._validate_samples(X)
        samples = np.where(self._domain_mask, samples, np.nan)
        return self._compute_holdout_score(samples, self._reconstruct_samples)

    def fit_transform(self, X: Any, y: object = None) -> Any:
        """Fit to X, and return the estimate of X."""
        return self.fit(X)._restore_layout(X, self._training_estimates.copy())


class TensorDenoiser(RecoveryTransformer):
    """Removes noise and imputes missing entries. `fit_transform` equals `schatten.denoise`.

    The samples are the slices along `sample_mode`. `sample_shape` reshapes each row of a table to a
    tensor, `bounds` is a pair of numbers or None, and `domain` is the same for all samples. The
    other parameters are those of `denoise`, without `mask` and `progress`. After `fit`, `estimate_`
    is the `Estimate` of the training data.
    """

    def __init__(
        self,
        *,
        sample_mode: int | str = 0,
        sample_shape: Sequence[int] | None = None,
        domain: ArrayLike | None = None,
        bounds: Bounds | None = None,
        noise: NoiseKind = "auto",
        sigma: float | None = None,
        modes: Sequence[int | str] | None = None,
        ordered: Sequence[int | str] | None = None,
        noise_mode: int | str | None = None,
        norm: NormLike | None = None,
        lam: float | None = None,
        refine: bool = True,
        seed: int = 0,
        n_threads: int | None = None,
    ) -> None:
        self.sample_mode, self.sample_shape = sample_mode, sample_shape
        self.domain, self.noise = domain, noise
        self.bounds, self.sigma, self.modes, self.ordered = bounds, sigma, modes, ordered
        self.noise_mode, self.norm, self.lam, self.refine = noise_mode, norm, lam, refine
        self.seed, self.n_threads = seed, n_threads

    def fit(self, X: Any, y: object = None) -> Self:
        """Denoise X, and fit a Gaussian model of a sample to the result."""
        return self._fit_samples(denoise, X)

    def transform(self, X: Any) -> Any:
        """Return X denoised. A new sample gets its posterior mean under the fitted model."""
        return self._restore_layout(X, self._reconstruct_samples(self._validate_samples(X)))
