"""The validated arguments, progress reporting and summary of one recovery call."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._convex.dense_problem import DenseProblem
from .._convex.norms import Norm, Overlapped, as_norm
from .._runtime.blas_threads import hold_blas_limit
from .._runtime.memory import require_memory
from .._runtime.progress import Progress, open_progress_reporter
from .._tensor.sparse_tensor import SparseTensor, as_dense
from .._validation.arrays import Array, as_bounds, as_mask, as_observations
from .._validation.scalars import validate_integer, validate_real, validate_thread_count
from .arguments import Ordered, RecoveryOptions
from .options import PEAK_MEMORY_FACTOR

type StageReporter = Callable[[str, float], None]

_TYPICAL_STAGE_COUNT = 5  # after which the progress bar is half full


class Stage(NamedTuple):
    """The argument of a `progress` callback, which is called before each stage of an estimate."""

    name: str
    """A description of the stage."""
    fraction: float
    """The approximate fraction of the work that is complete, from 0 to 1."""


@dataclass(kw_only=True)
class ProgressReporter:
    """Counts the stages of a call, and reports them."""

    stage_reporter: StageReporter
    _stage_count: int = 0

    def report_progress(self, name: str) -> None:
        """Report the start of a stage. Their number is unknown, so the fraction approaches 1."""
        self.stage_reporter(name, self._stage_count / (self._stage_count + _TYPICAL_STAGE_COUNT))
        self._stage_count += 1


@dataclass
class RecoveryContext(ProgressReporter):
    """The validated arguments of a recovery call on a dense tensor."""

    data: Array
    """The data, with NaN at the missing entries."""
    has_missing: bool
    excluded_mask: Array | None
    """True for the entries outside `domain`, if that argument was given."""
    ordered: Ordered
    bounds: tuple[Array, Array] | None
    sigma: Array | None
    modes: tuple[int, ...]
    """The modes in which the signal has low rank."""
    noise_mode: int | None
    norm: Norm | None
    lam: float | None
    refine: bool
    seed: int
    n_threads: int | None
    notes: list[str] = field(default_factory=list)
    """The sentences of `Estimate.summary`."""

    def mask_excluded(self, tensor: Array) -> Array:
        """Return `tensor` with NaN outside `domain`. The result may alias `tensor`."""
        return (
            tensor if self.excluded_mask is None else np.where(self.excluded_mask, np.nan, tensor)
        )

    def restore_excluded(self, tensor: Array) -> None:
        """Write the data into the entries of `tensor` that are outside `domain`."""
        if self.excluded_mask is not None:
            np.copyto(tensor, self.data, where=self.excluded_mask)

    @property
    def thread_count(self) -> int:
        """The thread count as the core takes it."""
        return validate_thread_count(self.n_threads)

    @property
    def mode_flags(self) -> list[bool]:
        """For each mode, whether it is one of `modes`."""
        return [k in self.modes for k in range(self.data.ndim)]

    def finalize_tensor(self, tensor: Array) -> Array:
        """Return `tensor` in the dtype of the data and within `bounds`, never aliasing the data."""
        tensor = tensor.astype(self.data.dtype, copy=tensor is self.data)
        return tensor if self.bounds is None else np.clip(tensor, *self.bounds)


@contextlib.contextmanager
def open_stage_reporter(progress: Progress, call_name: str) -> Iterator[StageReporter]:
    """Yield a function that reports a stage's name and fraction. Report "done" on success."""

    def format_stage(stage: Stage) -> tuple[float, str]:
        return stage.fraction, stage.name

    with open_progress_reporter(progress, call_name, Stage, format_stage) as (callback, _):

        def report_progress(name: str, fraction: float) -> None:
            if callback:
                callback((name, fraction))

        yield report_progress
        report_progress("done", 1)


@contextlib.contextmanager
def create_context(
    call_name: str, data: ArrayLike | SparseTensor, options: RecoveryOptions
) -> Iterator[RecoveryContext]:
    """Validate the arguments of a call, and check that its memory is available."""
    array, observed_mask = as_observations(as_dense(data, call_name), options.mask)
    require_memory(
        PEAK_MEMORY_FACTOR * 8 * array.size, f"{call_name} on a tensor of shape {array.shape}"
    )
    domain_mask = None if options.domain is None else as_mask(options.domain, array.shape, "domain")
    problem = DenseProblem(Overlapped(), n_threads=options.n_threads)
    masks = [mask for mask in (observed_mask, domain_mask) if mask is not None]
    # This rejects infinite entries, and masks that leave no entry.
    problem.set_data(array, functools.reduce(np.logical_and, masks) if masks else None)
    if observed_mask is not None and domain_mask is not None:
        observed_mask = observed_mask | ~domain_mask
    with hold_blas_limit(), open_stage_reporter(options.progress, call_name) as report_progress:
        yield RecoveryContext(
            data=array if observed_mask is None else np.where(observed_mask, array, np.nan),
            has_missing=problem.count_observed() < array.size,
            excluded_mask=None if domain_mask is None else ~domain_mask,
            ordered=options.ordered,
            bounds=None if options.bounds is None else as_bounds(options.bounds, array),
            sigma=options.validate_sigma(array.shape),
            modes=options.validate_modes(array.ndim),
            noise_mode=options.validate_noise_mode(array.ndim),
            norm=None if options.norm is None else as_norm(options.norm),
            lam=None if options.lam is None else validate_real(options.lam, "lam"),
            refine=bool(options.refine),
            seed=validate_integer(options.seed, "seed", minimum=0),
            n_threads=options.n_threads,
            stage_reporter=report_progress,
        )
