import contextlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import schatten as st
import tensorly
from numpy.testing import assert_allclose
from support.copy_functions import parametrize_copy_functions
from support.factor_samples import compute_observed_error, make_cp_sample, to_sparse_tensor

MODES = ("a", "b", "c")
GROUPS = np.array([0, 0, 0, 1, 1, -1, 3, 3, 3, 3, 0, 1])  # group 2 is empty
PARENTS = [14] * 6 + [15] * 8 + [16, 16, -1]
NODE_WEIGHTS = np.linspace(0, 1, 17)


def compute_objective(terms, factors, ridge):
    """Evaluate the documented objective with explicit loops."""
    total = ridge * sum(np.sum(factor**2) for factor in factors.values())
    for term in terms:
        if isinstance(term, st.DataTerm):
            model = tensorly.cp_to_tensor((None, [factors[name] for name in term.factors]))
            data = term.data.to_dense() if isinstance(term.data, st.SparseTensor) else term.data
            total += term.weight * np.nansum((data - model) ** 2)
        elif isinstance(term, st.HierarchyTerm):
            for node, row in enumerate(factors[term.factor]):
                while node >= 0:
                    total += term.weights[node] * row @ row
                    node = term.parents[node]
        else:
            for group in set(term.groups) - {-1}:
                mean = factors[term.factor][term.groups == group].mean(axis=0)
                total += term.weight * np.sum((factors[term.means][group] - mean) ** 2)
    return total / 2


@pytest.mark.parametrize("nonnegative", [(), ("b", "s")])
@pytest.mark.parametrize("missing_rate", [0, 0.4])
def test_fit_is_stationary_for_the_documented_objective(missing_rate, nonnegative):
    rng, data = (
        np.random.default_rng(0),
        3 * make_cp_sample(sigma=0.1, missing_rate=missing_rate)[0],
    )
    terms = [
        st.DataTerm(np.asfortranarray(data), MODES),
        st.DataTerm(to_sparse_tensor(rng.poisson(0.7, (4, 7)), "zero"), ("s", "t"), 2),
        st.DataTerm(st.datasets.hide(5 * rng.random((7, 14)), missing_rate), ("t", "a"), 0.5),
        st.HierarchyTerm("a", PARENTS, NODE_WEIGHTS),
        st.GroupMeanTerm("s", "b", GROUPS, 3),
    ]
    model = st.coupled_cp(terms, 3, ridge=0.3, nonnegative=nonnegative, tol=1e-14, max_iter=10**4)
    factors = {name: model[name] for name in model.names}
    assert model.objective == pytest.approx(compute_objective(terms, factors, 0.3))
    assert model.relative_error == pytest.approx(compute_observed_error(model.tensor, data))
    for name, factor in factors.items():
        assert name not in nonnegative or factor.min() >= 0
        step = 1e-5 * rng.standard_normal(factor.shape) * (factor != 0)
        forward_value, backward_value = (
            compute_objective(terms, factors | {name: factor + s}, 0.3) for s in (step, -step)
        )
        assert abs(forward_value - backward_value) < 1e-8


def test_single_data_term_matches_cp():
    data = make_cp_sample(sigma=0.1)[0].astype(np.float32)
    model = st.coupled_cp([st.DataTerm(data, MODES)], 3, ridge=0.5, n_starts=2)
    assert model.tensor.dtype == np.float32
    assert_allclose(model.tensor, st.cp(data, 3, ridge=0.5).tensor, atol=1e-3)
    assert "a 14, b 12, c 10" in repr(model)


@pytest.mark.parametrize("observed_count", [0, 2])
def test_side_matrix_improves_slices_with_few_observations(observed_count):
    rng, (truth, (_, factors)) = np.random.default_rng(1), make_cp_sample((30, 12, 10))
    side = st.datasets.add_noise(factors[0] @ rng.standard_normal((3, 8)), 0.1)
    mask = np.ones(truth.shape, bool)
    slice_masks = np.tile(np.arange(120) < observed_count, (8, 1))
    mask[:8] = rng.permuted(slice_masks, axis=1).reshape(8, 12, 10)
    terms = [
        st.DataTerm(st.datasets.add_noise(truth, 0.1), MODES, mask=mask),
        st.DataTerm(side, ("a", "t")),
    ]
    coupled = st.coupled_cp(terms, 3, ridge=0.1)
    with contextlib.nullcontext() if observed_count else pytest.warns(st.EmptySliceWarning):
        uncoupled = st.coupled_cp(terms[:1], 3, ridge=0.1)
    errors = [compute_observed_error(model.tensor[:8], truth[:8]) for model in (uncoupled, coupled)]
    assert errors[1] < 0.1 and errors[0] > 0.3
    assert_allclose(coupled.predict([[3, 5]], term=1), coupled["a"][3] @ coupled["t"][5])


@pytest.mark.parametrize(
    ("term", "options", "error", "message"),
    [
        (st.DataTerm(np.ones((3, 3)), ("a", "t")), {}, ValueError, "14 rows in one term and 3"),
        (st.DataTerm(np.ones((3, 3)), ("t", "t")), {}, ValueError, "a different factor"),
        (st.DataTerm(np.ones((3, 3)), ("s", "t"), -1), {}, ValueError, "weight=-1"),
        (st.DataTerm(np.full((3, 3), 1e150), ("s", "t")), {}, ValueError, "rescale"),
        (st.HierarchyTerm("a", PARENTS), {"ridge": 0}, ValueError, "ridge=0"),
        (st.HierarchyTerm("z", PARENTS), {}, ValueError, "factor='z'"),
        (st.HierarchyTerm("a", [-1]), {}, ValueError, "parents has 1 nodes"),
        (st.HierarchyTerm("a", [*PARENTS[:-1], 14]), {}, ValueError, "cycle"),
        (st.HierarchyTerm("a", PARENTS, -1), {}, ValueError, "weights=-1"),
        (st.GroupMeanTerm("c", "a", GROUPS), {}, ValueError, "groups has 12 items"),
        (st.GroupMeanTerm("c", "b", GROUPS + 7), {}, ValueError, "from -1 to 9"),
        (st.GroupMeanTerm("c", "b", GROUPS), {"nonnegative": "z"}, ValueError, "nonnegative='z'"),
        (np.ones((3, 3)), {}, TypeError, "sequence of DataTerm"),
    ],
)
def test_rejects_invalid_terms(term, options, error, message):
    with pytest.raises(error, match=message):
        st.coupled_cp([st.DataTerm(make_cp_sample()[0], MODES), term], 2, **{"ridge": 1} | options)


def test_example_has_lower_cold_start_error_with_side_matrices():
    script = Path(__file__).parents[2] / "examples" / "expert_recommendation.py"
    output = subprocess.check_output([sys.executable, script], text=True)
    uncoupled, coupled = np.array(re.findall(r"([\d.]+) +([\d.]+) +(\d+)%", output), float)
    assert coupled[0] < uncoupled[0] / 5 and coupled[2] > uncoupled[2]


@pytest.mark.parametrize("scale_factor", [2.0**-498, 2.0**498])
def test_terms_of_different_orders_are_equivariant_at_extreme_scales(scale_factor):
    data, (_, factors) = make_cp_sample(sigma=0.1)
    side = st.datasets.add_noise(factors[0] @ np.ones((3, 8)), 0.1)

    def fit_model(factor_scale):
        terms = [
            st.DataTerm(data * factor_scale**3, MODES),
            st.DataTerm(side * factor_scale**2, ("a", "t"), factor_scale**2),
        ]
        return st.coupled_cp(terms, 3, ridge=0.1 * factor_scale**4)

    unscaled, scaled = fit_model(1), fit_model(scale_factor ** (1 / 3))
    assert_allclose(scaled.tensor / scale_factor, unscaled.tensor, atol=1e-8)
    assert scaled.objective / scale_factor**2 == pytest.approx(unscaled.objective)
    assert scaled.relative_errors == pytest.approx(unscaled.relative_errors)


@parametrize_copy_functions
def test_copied_terms_give_same_fit(copy_function):
    terms = [
        st.DataTerm(make_cp_sample(sigma=0.1)[0], MODES, 2),
        st.HierarchyTerm("a", PARENTS, NODE_WEIGHTS),
        st.GroupMeanTerm("c", "b", GROUPS, 3),
    ]
    options = {"rank": 2, "ridge": 0.3, "max_iter": 5, "tol": 0}
    expected = st.coupled_cp(terms, **options)
    assert st.coupled_cp(copy_function(terms), **options).objective == expected.objective
