"""Random problems for Hypothesis. `choose(options)` draws one and shrinks to the first."""

import math
import os
from dataclasses import dataclass, replace

import numpy as np
import schatten as st
from hypothesis import HealthCheck, given, settings, strategies
from schatten.datasets import add_noise, add_outliers, random_mixture, random_tucker
from support.samples import LOSSES, make_layouts

LAYOUTS = ["C", *make_layouts(np.ones((1, 1)))]
MAX_LENGTH_BY_ORDER = {2: 40, 3: 14, 4: 7, 5: 4}
# These shapes trigger the compression of a long mode, or iterations in float32.
SPECIAL_SHAPES = [(150, 3, 4), (2, 90, 5), (3, 200), (24, 20, 18), (10, 9, 11, 9), (110, 80)]


def given_problems(draw_problem, example_count):
    """Decorate a test to run on `example_count` fixed results of `draw_problem(choose)`.

    The environment variable SCHATTEN_EXAMPLES multiplies `example_count`.
    """
    problems = strategies.composite(
        lambda draw: draw_problem(lambda options: draw(strategies.sampled_from(options)))
    )
    deterministic_settings = settings(
        max_examples=example_count * int(os.environ.get("SCHATTEN_EXAMPLES", 1)),
        derandomize=True,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    return lambda test: deterministic_settings(given(problem=problems())(test))


@dataclass(frozen=True)
class Problem:
    data: np.ndarray
    """NaN marks a missing entry."""
    options: dict
    order: tuple[int, ...]
    """A permutation of the modes, for equivariance tests."""
    scale_factor: float
    """A power of two for scaling tests; multiplying by it is exact."""

    @property
    def scaled(self):
        return self.data * self.data.dtype.type(self.scale_factor)


def _draw_shape(choose):
    if choose([False] * 7 + [True]):
        return choose(SPECIAL_SHAPES)
    order = choose([3, 3, 3, 2, 4, 5])
    return tuple(choose(range(1, MAX_LENGTH_BY_ORDER[order] + 1)) for _ in range(order))


def _draw_signal(choose, shape, rng):
    ranks = [min(choose([1, 2, 3]), length) for length in shape]
    match choose(["tucker"] * 4 + ["mixture", "noise", "constant", "few values"]):
        case "tucker":
            x = random_tucker(shape, ranks, rms=1, seed=rng)
        case "mixture":
            x = random_mixture(shape, ranks, seed=rng)[0]
        case "noise":
            x = rng.standard_normal(shape)
        case "constant":
            x = np.ones(shape)
        case "few values":
            x = rng.poisson(0.3, shape).astype(float)
    x = add_noise(x, choose([0.1, 0, 1e-4, 1]), seed=rng)
    return add_outliers(x, choose([0, 0, 0, 0.05]), 10, seed=rng)


def _draw_missing_entries(choose, x, rng):
    rate = choose([0, 0, 0.05, 0.3, 0.7])
    fibre_mode = choose([None, None, None, 0, x.ndim - 1])  # The mode of the missing fibres.
    draws = rng.random([1 if k == fibre_mode else n for k, n in enumerate(x.shape)])
    return np.where((draws < rate) & (draws < draws.max()), np.nan, x)


def _create_problem(choose, rng, x, dtype, options):
    x = _draw_missing_entries(choose, x, rng).astype(dtype)
    exponents = [-20, 20] if dtype == np.float32 else [-20, 20, -300, 300]
    data = make_layouts(x).get(choose(LAYOUTS), x)
    return Problem(data, options, tuple(rng.permutation(x.ndim).tolist()), 2.0 ** choose(exponents))


def _draw_offset_and_scale(choose, x, dtype):
    """Return `(x + offset) * scale`, and `scale`."""
    is_float32 = dtype == np.float32
    scale = choose([1, 1, 1e-6, 1e6] + ([] if is_float32 else [1e-50, 1e50]))
    return (x + choose([0, 0, 0, 3, 100 if is_float32 else 1e5])) * scale, scale


def _draw_rng_signal_and_dtype(choose):
    rng = np.random.default_rng(choose(range(1000)))
    return (
        rng,
        _draw_signal(choose, _draw_shape(choose), rng),
        choose([np.float64, np.float64, np.float32]),
    )


def draw_data_problem(choose, **options):
    rng, x, dtype = _draw_rng_signal_and_dtype(choose)
    return _create_problem(choose, rng, _draw_offset_and_scale(choose, x, dtype)[0], dtype, options)


def draw_factor_problem(choose):
    problem = draw_data_problem(choose)
    return replace(problem, options={"rank": choose([1, 2, 3])})


def _draw_norm(choose, order, rng):
    family = choose([st.Overlapped, st.Latent])
    p, q = choose([(1, 1)] * 8 + [(1, 2), (1.5, 1), (2, 3), (1, math.inf), (math.inf, 1)])
    random_weights = np.exp(rng.standard_normal(order))
    weights_excluding_one_mode = np.where(
        np.arange(order) == rng.integers(order), family.EXCLUDED_WEIGHT, 1
    )
    return family(p, q, choose([None, None, "scaled", random_weights, weights_excluding_one_mode]))


def draw_convex_problem(choose, losses=("squared", "squared", *LOSSES)):
    """Draw data and keyword arguments of `solve`, with lam below the vanishing point."""
    rng, x, dtype = _draw_rng_signal_and_dtype(choose)
    loss, scale = choose(losses), 1
    if loss == "logistic":
        x = (rng.logistic(size=x.shape) < 2 * x).astype(float)
    elif loss == "poisson":
        x = rng.poisson(np.exp(np.minimum(x, 4))).astype(float)
    else:
        x, scale = _draw_offset_and_scale(choose, x, dtype)
    if isinstance(loss, st.losses.Huber):
        loss = st.losses.Huber(loss.delta * scale)
    options = {"norm": _draw_norm(choose, x.ndim, rng), "loss": loss}
    if choose([False] * 5 + [True]):
        options["entry_weights"] = np.exp(rng.standard_normal(x.shape))
    problem = _create_problem(choose, rng, x, dtype, options)

    has_natural_parameter = loss in ("logistic", "poisson")
    fraction = choose([0.3, 0.9, 0.1, 0.01] + ([] if has_natural_parameter else [1e-4, 0]))
    options["lam"] = fraction * (st.vanishing_point(problem.data, **options) or 1)
    options["tol"] = choose([1e-4, 1e-4, 1e-2] + ([] if dtype == np.float32 else [1e-6]))
    magnitude = 2 if has_natural_parameter else float(np.nanmax(np.abs(problem.data))) or 1
    if fraction and choose([False] * 5 + [True]):
        options["bounds"] = choose([(0, None), (-0.3 * magnitude, 0.5 * magnitude)])
    if fraction and isinstance(options["norm"], st.Latent) and choose([False] * 5 + [True]):
        options["alpha"] = choose([0.1, 0.5]) * magnitude * math.sqrt(x.size)
    return problem
