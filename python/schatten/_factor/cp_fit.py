"""One CP fit at a given rank, from validated options."""

from dataclasses import dataclass

import numpy as np

from .._runtime.memory import require_memory
from .als import AlsObjective, AlsResult, TensorFitTerm
from .cp_model import CPModel, normalize_cp_factors
from .cp_ridge import RidgeSchedule, compute_log_ridge_ratio, rescale_ridge, select_default_ridge
from .cp_start import InitialModel, StartGenerator
from .data import FactorData
from .stopping import StoppingCriteria


@dataclass(frozen=True)
class CPOptions:
    """The validated options of `cp`. A `ridge` of None selects the default."""

    criteria: StoppingCriteria
    init: str | InitialModel = "svd"
    start_count: int = 1
    ridge: float | None = 0
    nonnegative_modes: frozenset[int] = frozenset()
    fixed_modes: frozenset[int] = frozenset()
    loss: str = "squared"

    def validate_for_data(self, data: FactorData, rank: int | str) -> None:
        """Raise ValueError if the options conflict with `data` or with `rank`."""
        shape, fixed_modes = data.shape, sorted(self.fixed_modes)
        if data.is_complex and self.nonnegative_modes:
            raise ValueError(
                f"nonnegative={sorted(self.nonnegative_modes)} requires real data, but data has "
                f"dtype {data.dtype}"
            )
        if len(fixed_modes) == len(shape):
            raise ValueError(f"fixed_modes={fixed_modes} leaves no mode to fit")
        if isinstance(self.init, str):
            if fixed_modes:
                raise ValueError(
                    f"fixed_modes={fixed_modes} needs a model as init, but init={self.init!r}"
                )
            return
        weights, factors = self.init.weights, self.init.factors
        if rank != len(weights):
            raise ValueError(f"rank={rank!r}: it must be the rank of init, {len(weights)}")
        if self.loss == "poisson" and any(np.min(array.real) < 0 for array in (weights, *factors)):
            raise ValueError(
                "init has a negative entry; with loss='poisson' it must be nonnegative"
            )
        init_shape = tuple(len(factor) for factor in factors)
        if len(init_shape) != len(shape) or any(
            init_shape[k] != shape[k] for k in fixed_modes or range(len(shape))
        ):
            suffix = f" in fixed_modes={fixed_modes}" if fixed_modes else ""
            raise ValueError(
                f"init has shape {init_shape}; it must match data.shape={shape}{suffix}"
            )


def fit_cp(
    data: FactorData, rank: int, options: CPOptions, rng: np.random.Generator, min_tol: float = 0
) -> CPModel:
    """Fit a CP model to a tolerance of at least `min_tol`, without a convergence warning."""
    require_memory(data.estimate_cp_bytes(rank), f"a CP fit of rank {rank} to shape {data.shape}")
    # The logistic loss is not homogeneous, so it is fitted to unscaled data.
    model_scale = 1 if options.loss == "logistic" else data.scale_factor
    log_ridge_ratio = compute_log_ridge_ratio(data, model_scale, options.loss)
    schedule = _schedule_ridge(data, rank, options, log_ridge_ratio)
    term = TensorFitTerm(
        data, range(len(data.shape)), 1, data.scale_factor / model_scale, options.loss
    )
    objective = AlsObjective(
        fit_terms=[term],
        group_mean_terms=[],
        ridges=[np.full(length, schedule.initial) for length in data.shape],
        nonnegative_indices=options.nonnegative_modes,
        fixed_indices=options.fixed_modes,
        thread_count=data.thread_count,
        ridge_error_ratio=schedule.error_ratio,
        max_ridge=schedule.maximum,
    )
    starts = StartGenerator(
        data, rank, options.init, options.fixed_modes, options.loss, model_scale, rng
    )
    result = objective.minimize(
        starts.create_start,
        options.init if isinstance(options.init, str) else "model",
        options.start_count,
        options.criteria,
        min_tol,
    )
    ridge = (
        rescale_ridge(result.ridge, -log_ridge_ratio) if options.ridge is None else options.ridge
    )
    return _create_model(data, result, options, model_scale, ridge)


def _schedule_ridge(
    data: FactorData, rank: int, options: CPOptions, log_ratio: float
) -> RidgeSchedule:
    """Return the ridge in the units of the core. By default, fixed modes keep that of `init`."""
    if options.ridge is not None:
        return RidgeSchedule(rescale_ridge(options.ridge, log_ratio))
    schedule = select_default_ridge(data, rank, options.loss)
    if isinstance(options.init, str):
        return schedule
    inherited = rescale_ridge(options.init.ridge, log_ratio)
    if options.fixed_modes:
        return RidgeSchedule(inherited)
    return schedule._replace(initial=inherited) if schedule.error_ratio and inherited else schedule


def _create_model(
    data: FactorData, result: AlsResult, options: CPOptions, model_scale: float, ridge: float
) -> CPModel:
    """Convert `result` to the normal form, the units and the dtype of the data."""
    factors, order, init = list(result.factors), len(data.shape), options.init
    filled_modes = data.fill_empty_rows(factors, set(range(order)) - options.fixed_modes)
    weights, factors, components = normalize_cp_factors(
        factors, options.nonnegative_modes, options.fixed_modes
    )
    ridge_norms = None
    if isinstance(init, InitialModel) and options.fixed_modes:
        ridge_norms = init.ridge_norms
        for k in options.fixed_modes:
            factors[k], weights = (
                init.factors[k],
                weights * init.compute_fixed_multipliers(k, model_scale),
            )
    elif filled_modes:
        ridge_norms = np.linalg.norm(result.factors[0], axis=0)[components] * model_scale ** (
            1 / order
        )
    return CPModel(
        (model_scale * weights).astype(np.finfo(data.dtype).dtype),
        [factor.astype(data.dtype, order="C") for factor in factors],
        result.relative_error,
        result.converged,
        result.n_iter,
        ridge,
        ridge_norms if ridge else None,
    )
