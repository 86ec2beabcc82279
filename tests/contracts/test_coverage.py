"""Every public callable is covered by the contract tests, or is excluded with a reason."""

import importlib
import pkgutil

import schatten as st
from support.entry_points import ENTRY_POINTS

EXCLUDED_NAMES_BY_REASON = {
    "It is a result, or a record or warning that comes with one.": """
        CPModel Certificate ComplexEstimate ConvergenceWarning CoupledModel EmptySliceWarning
        Estimate FoldedInModel Parafac2Model Record Solution SparseEstimate SparseSolution Sweep
        TuckerModel theory.Identifiability""",
    "It takes shapes, numbers or indices, and no tensor.": """
        GroupMeanTerm HierarchyTerm datasets.random_mixture datasets.random_tucker
        losses.Absolute losses.Huber losses.Logistic losses.Loss losses.Poisson losses.Squared
        theory.component_error_bound theory.component_mse_bound theory.error_bound theory.lam
        theory.latent_mse_bound theory.lr_complexity theory.overlapped_mse_bound
        theory.tr_complexity""",
    "It takes samples with targets, by scikit-learn's conventions: see tests/estimators.": """
        estimators.TensorClassifier estimators.TensorRegressor""",
    "It takes models, and no tensor.": "factor_match_score",
    "Its inputs are files and tables: see tests/files and tests/interop.": """
        load save to_table""",
    "It returns a figure: see tests/plot.": "plot",
    "It needs several processes: see tests/distributed.": "distributed",
}


def test_every_public_callable_is_covered_or_excluded():
    excluded = {name for names in EXCLUDED_NAMES_BY_REASON.values() for name in names.split()}
    public = {name: getattr(st, name) for name in st.__all__}
    for _, name, _ in pkgutil.iter_modules(st.__path__):
        if not name.startswith("_") and name not in excluded:
            module = importlib.import_module(f"schatten.{name}")
            items = getattr(module, "__all__", ())
            assert items or name == "cython_api", f"{name} must list its names in __all__"
            public |= {f"{name}.{item}": getattr(module, item) for item in items}

    covered = [function for entry_point in ENTRY_POINTS for function in entry_point.covers]
    uncovered = {name for name, value in public.items() if callable(value) and value not in covered}
    assert uncovered == excluded & public.keys()
