"""The compiled core. It does not validate its arguments: the Python package does.

An `Array` may have any strides, and may be a DistributedArray in the dense solvers. `n_threads` is
0 for the default count. The classes declared as NamedTuple are struct sequences.
"""

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypedDict

from ._validation.arrays import Array
from .distributed._process_group import ProcessGroup

# Runtime

def link_lapack(addresses: Mapping[str, int], /) -> None: ...
def set_blas_hooks(
    limit_threads: Callable[[], None], restore_threads: Callable[[], None], /
) -> None: ...
def set_distributed_array_factory(
    factory: Callable[[Array, int, int, Communicator], object], /
) -> None: ...
def set_default_thread_limit(limit: int, /) -> None: ...
def get_default_thread_count() -> int: ...

class Communicator:
    """The processes of `group`. Process p stores the slices ``offsets[p]:offsets[p + 1]``."""

    group: ProcessGroup
    def __init__(
        self, group: ProcessGroup, process_index: int, offsets: Sequence[int], /
    ) -> None: ...
    def get_local_slice(self, length: int, /) -> slice: ...

class ExchangeBuffer(NamedTuple):
    """One side of an all-to-all exchange, with a count and an offset for each process."""

    values: Array
    counts: list[int]
    offsets: list[int]

# Linear algebra

def compute_mode_product(x: Array, matrix: Array, mode: int, n_threads: int, /) -> Array: ...
def project_out_subspace(x: Array, basis: Array, mode: int, n_threads: int, /) -> Array: ...
def compute_gram_matrix(x: Array, mode: int, n_threads: int, /) -> Array: ...
def compute_inner_product(x: Array, y: Array, n_threads: int, /) -> float: ...
def compute_frobenius_norm(x: Array, n_threads: int, /) -> float: ...
def create_random_signs(like: Array, seed: int, n_threads: int, /) -> Array: ...
def estimate_svd_bytes(shape: Sequence[int], mode: int, is_complex: bool = False) -> float: ...
def compute_leading_vectors(x: Array, mode: int, count: int, n_threads: int, /) -> Array: ...
def compute_singular_values(
    x: Array, mode: int, tolerance: float, n_threads: int, /
) -> list[float]: ...
def solve_nonnegative_least_squares(hessian: Array, rhs: Array, /) -> Array: ...
def compute_singular_values_by_mode(
    x: Array, modes: Sequence[int], tolerance: float, n_threads: int, /
) -> list[Array]: ...

class SvdMethod(enum.Enum):
    auto = ...
    truncated = ...
    gram = ...
    double_gram = ...
    accurate = ...

class SingularValueThresholder:
    rank: int
    method: SvdMethod
    def __init__(self, method: SvdMethod, tolerance: float, /) -> None: ...
    def __call__(self, x: Array, mode: int, threshold: float, n_threads: int, /) -> Array: ...

# Dense convex solvers

class TransformKind(enum.Enum):
    dct = ...
    fft = ...

class TubalNorm:
    def __init__(
        self, transform: TransformKind, modes: Sequence[int], differences: Sequence[int]
    ) -> None: ...

class Norm:
    def __init__(
        self,
        is_latent: bool,
        p: float,
        q: float,
        weights: Sequence[float],
        tubal: TubalNorm | None = None,
    ) -> None: ...
    def estimate_evaluation_bytes(self, x: Array, /) -> float: ...

class BlockRole:
    """The function of one item of `Certificate.blocks`."""

    mode: int  # whose unfolding the block acts on
    is_constraint: bool  # whether it enforces alpha; otherwise it is a term of the norm
    is_active: bool  # False for an excluded mode, whose blocks `Solution.dual_blocks` omits

def validate_mode_weights(weights: Sequence[float], is_latent: bool, /) -> None: ...
def list_block_roles(norm: Norm, alpha: float, /) -> list[BlockRole]: ...
def evaluate_norm(x: Array, norm: Norm, is_dual: bool, n_threads: int, /) -> float: ...

class SolverMethod(enum.Enum):
    auto = ...
    admm = ...
    newton = ...

class SolverStatus(enum.Enum):
    converged = ...
    iteration_limit = ...
    stalled = ...

class SolverOptions:
    def __init__(
        self,
        tol: float,
        max_iter: int,
        method: SolverMethod,
        keep_certificate: bool,
        keep_state: bool,
    ) -> None: ...

class LinearOperator:
    """A matrix, or two functions that write the map and its adjoint to their second argument."""

    def __init__(
        self,
        shape: Sequence[int],
        is_complex: bool,
        matrix: Array | None = None,
        apply: Callable[[Array, Array], None] | None = None,
        apply_adjoint: Callable[[Array, Array], None] | None = None,
        multiplication_count: float = 0,
        has_intercept: bool = False,
    ) -> None: ...

class Problem:
    def __init__(
        self,
        data: Array,
        mask: Array | None,
        entry_weights: Array | None,
        lower: Array | None,
        upper: Array | None,
        norm: Norm,
        loss_name: str,
        loss_parameter: float,
        alpha: float,
        linear_operator: LinearOperator | None,
    ) -> None: ...
    def estimate_workspace_bytes(self, has_certificate: bool, /) -> float: ...

class InitialPoint:
    """The primal point and, optionally, the dual state of an earlier solve at `lam`."""

    def __init__(
        self,
        components: Sequence[Array],
        dual_blocks: Sequence[Array] = (),
        lam: float = 0,
        step_sizes: Sequence[float] = (),
        dual_point: Array | None = None,
    ) -> None: ...

class IterationRecord(NamedTuple):
    iteration: int
    objective: float
    lower_bound: float
    gap: float
    estimated_gap: float

class Solution:
    tensor: Array
    intercept: float
    ranks: list[int]
    objective: float
    gap: float
    status: SolverStatus
    method: SolverMethod
    history: list[IterationRecord]
    step_sizes: list[float]
    dual_point: Array  # requires keep_certificate
    dual_blocks: list[Array]
    def build_component(self, mode: int, n_threads: int, /) -> Array: ...

class Solver:
    observed_count: int
    def __init__(self, options: SolverOptions, /) -> None: ...
    def set_problem(self, problem: Problem, n_threads: int, /) -> None: ...
    def get_empty_slices(self) -> list[tuple[int, int]]: ...
    def compute_lambda_max(self, n_threads: int, /) -> float: ...
    def solve(
        self,
        lam: float,
        start: InitialPoint | None,
        on_iteration: Callable[[IterationRecord], object] | None,
        min_interval: float,
        n_threads: int,
        /,
    ) -> Solution: ...

class ContinuationSchedule:
    def __init__(self, first_threshold: float, last_threshold: float, n_iter: int) -> None: ...

def run_continuation(
    data: Array,
    start: Array,
    weights: Sequence[float],
    schedule: ContinuationSchedule,
    n_threads: int,
    /,
) -> Array: ...

# Sparse convex solver

class FibreIndex:
    """The CSC pattern of an unfolding. `entry_indices` locates each entry in the value arrays."""

    def __init__(self, length: int, starts: Array, rows: Array, entry_indices: Array) -> None: ...

class LatentProblem:
    def __init__(
        self,
        modes: Sequence[FibreIndex],
        values: Array,
        thresholds: Sequence[float],
        objective_scale_factor: float,
    ) -> None: ...

class LatentComponents(NamedTuple):
    factors: list[Array]
    sources: list[Array]

class LatentSolution(NamedTuple):
    components: LatentComponents
    summary: Solution  # only objective, gap, status and history are set
    gap_is_estimate: bool
    dual_values: Array

def solve_sparse_latent(
    problem: LatentProblem,
    initial_factors: Sequence[Array],
    options: SolverOptions,
    *,
    allow_ranks: Callable[[list[int], float], bool],
    on_iteration: Callable[[IterationRecord], object] | None,
    min_interval: float,
    n_threads: int,
) -> LatentSolution: ...
def refit_sparse_latent(
    problem: LatentProblem,
    initial_factors: Sequence[Array],
    tol: float,
    max_iter: int,
    n_threads: int,
    /,
) -> LatentComponents: ...
def compute_sparse_spectral_norm(
    fibres: FibreIndex, values: Array, tolerance: float, n_threads: int, /
) -> float: ...
def compute_sparse_leading_vectors(
    fibres: FibreIndex, values: Array, count: int, n_threads: int, /
) -> Array: ...

# Factor models. CP factors have shape (rank, length), and Tucker factors (length, rank).

class FactorData:
    scale_factor: float
    weight_scale: float
    squared_norm: float
    observed_count: int
    has_missing: bool
    @staticmethod
    def from_array(array: Array, mask: Array | None, n_threads: int, /) -> FactorData: ...
    @staticmethod
    def from_entries(
        shape: Sequence[int], coords: Array, values: Array, absent_is_zero: bool, n_threads: int, /
    ) -> FactorData: ...
    def set_dense_weights(self, weights: Array, n_threads: int, /) -> None: ...
    def set_sparse_weights(self, coords: Array, weights: Array, n_threads: int, /) -> None: ...
    def find_empty_slices(self) -> list[tuple[int, int]]: ...

class SweepRecord(NamedTuple):
    iteration: int
    relative_error: float

class StoppingCriteria:
    def __init__(
        self,
        max_iter: int,
        tol: float,
        on_sweep: Callable[[SweepRecord], object] | None = None,
        min_interval: float = 0,
    ) -> None: ...

class Factor:
    def __init__(self, rows: Array, ridge: Array, is_nonnegative: bool, is_fixed: bool) -> None: ...

class CpLoss(enum.Enum):
    squared = ...
    poisson = ...
    logistic = ...

class RidgeRule:
    def __init__(self, error_ratio: float, max_ridge: float) -> None: ...

class TensorFitSpec:
    def __init__(
        self,
        data: FactorData,
        factor_indices: Sequence[int],
        weight: float,
        scale_factor: float,
        loss: CpLoss,
    ) -> None: ...

class GroupMeanSpec:
    def __init__(
        self,
        mean_factor_index: int,
        grouped_factor_index: int,
        groups: Sequence[int],
        weight: float,
    ) -> None: ...

class AlsResult(NamedTuple):
    factors: list[Array]
    squared_errors: list[float]
    objective: float
    relative_error: float
    ridge: float
    n_iter: int
    converged: bool

def fit_cp(
    fit_terms: Sequence[TensorFitSpec],
    group_mean_terms: Sequence[GroupMeanSpec],
    factors: Sequence[Factor],
    stopping: StoppingCriteria,
    is_cold_start: bool,
    ridge_rule: RidgeRule,
    n_threads: int,
    /,
) -> AlsResult: ...
def compute_mttkrp(
    data: FactorData, factors: Sequence[Array], mode: int, n_threads: int, /
) -> Array: ...
def solve_nonnegative_rows(
    hessian: Array, right_hand_side: Array, rows: Array, n_threads: int, /
) -> Array: ...
def compute_spectral_initialization(
    data: FactorData, rank: int, seed: int, n_threads: int, /
) -> list[Array]: ...

class PriorSweepSpec:
    def __init__(self, sigma: float, sweep_count: int) -> None: ...

def run_prior_sweeps(
    data: FactorData, factors: Sequence[Array], spec: PriorSweepSpec, n_threads: int, /
) -> list[Array]: ...

class Posterior:
    means: list[Array]
    variances: list[Array]
    noise_variance: float
    def __init__(
        self, means: Sequence[Array], variances: Sequence[Array], noise_variance: float
    ) -> None: ...

def refine_posterior(
    data: FactorData, posterior: Posterior, variance_weights: Sequence[float], n_threads: int, /
) -> Posterior: ...

class TuckerResult(NamedTuple):
    core: Array
    factors: list[Array]
    relative_error: float
    n_iter: int
    converged: bool

def decompose_tucker_at_ranks(
    data: FactorData, ranks: Sequence[int], stopping: StoppingCriteria, n_threads: int, /
) -> TuckerResult: ...
def decompose_tucker_to_error(
    data: FactorData, max_relative_error: float, stopping: StoppingCriteria, n_threads: int, /
) -> TuckerResult: ...
def decompose_tucker_from_model(
    data: FactorData,
    core: Array | None,
    factors: Sequence[Array],
    stopping: StoppingCriteria,
    n_threads: int,
    /,
) -> TuckerResult: ...

# The stationary Gaussian model. `tiles` is a C-contiguous float32 array with the axes
# (tile, *channels, *ordered), and the other arrays but `components` broadcast to its shape.

class _StationaryProblem(TypedDict):
    components: Sequence[Array]
    missing_mask: Array
    precisions: Array
    levels: Sequence[object]  # with the arrays `window` and `gains` as attributes
    max_iterations: int
    squared_change_threshold: float

def transform_tiles(
    tiles: Array, components: Sequence[Array], is_inverse: bool, thread_count: int, /
) -> Array: ...
def filter_tiles(
    tiles: Array, components: Sequence[Array], gains: Array, thread_count: int, /
) -> Array: ...

# Overwrites the missing entries of `tiles`, and returns the number of iterations.
def solve_stationary_problem(
    problem: _StationaryProblem, tiles: Array, thread_count: int, /
) -> int: ...

# Patch groups. `channels` is a C-contiguous float32 array with a channel axis and four ordered
# axes. The other arrays broadcast to it. A geometry has the fields of `PatchGeometry`.

def denoise_patches(
    channels: Array,
    variances: Array | None,
    geometry: object,
    joint_geometry: object | None,
    thread_count: int,
    /,
) -> Array: ...

# Overwrites the missing entries of `channels`.
def complete_patches(
    channels: Array,
    missing_mask: Array,
    geometry: object,
    initial_deviation: float,
    final_deviation: float,
    iteration_count: int,
    thread_count: int,
    /,
) -> None: ...

class RidgeRoundSpec:
    def __init__(
        self,
        max_rounds: int,
        sweeps_per_round: int,
        sigma: float | None = None,
        tol: float = 0.0,
        min_sigma: float = 0.0,
    ) -> None: ...

def decompose_tucker_with_ridge(
    data: FactorData, core: Array, factors: Sequence[Array], spec: RidgeRoundSpec, n_threads: int, /
) -> TuckerResult: ...
def estimate_tucker_imputation_error(
    data: FactorData, core: Array, factors: Sequence[Array], sigma: float, n_threads: int, /
) -> float: ...

class MixtureSpec:
    def __init__(self, ranks: Sequence[int], max_sweeps: int, tol: float) -> None: ...

class MixtureResult(NamedTuple):
    tensor: Array
    bases: dict[int, Array]

def fit_mixture(
    data: FactorData, start: Array, bases: dict[int, Array], spec: MixtureSpec, n_threads: int, /
) -> MixtureResult: ...

# Gaussian models

class _KrigingProblem(TypedDict):
    start: Array
    missing_mask: Array
    fibre_mask: Array | None
    fibre_mode: int | None
    correlated: Sequence[bool]
    sigma: float
    holdout_indices: Array
    holdout_values: Array

class _KrigingState(TypedDict):
    bases: list[Array]
    variances: list[Array]
    noise_variance: float
    scale: float
    floor_ratio: float
    white_variance: float

class _KrigingResult(TypedDict):
    signal: Array
    state: _KrigingState

def apply_wiener_filter(
    data: Array, correlated: Sequence[bool], sigma: float, thread_count: int, /
) -> _KrigingResult: ...

# `options` has the fields of `KrigingOptions` in cpp/gaussian/kriging.hpp as attributes.
def run_kriging(
    problem: _KrigingProblem, options: object, state: _KrigingState | None, thread_count: int, /
) -> _KrigingResult: ...
