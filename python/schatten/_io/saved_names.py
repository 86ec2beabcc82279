"""The class and field names that saved results use, and the Python names that they stand for.

The saved names are part of result format 1 and never change. To rename a class or a field, change
only its Python side here. A file can name no other class, so it cannot choose code to run.
"""

from dataclasses import dataclass
from typing import Any

from .._convex.norms import Latent, Overlapped
from .._convex.solution import Certificate, Record, Solution
from .._convex.sparse_solution import SparseSolution
from .._convex.tubal import Tubal
from .._factor.coupled_model import CoupledModel
from .._factor.cp_model import CPModel
from .._factor.parafac2_model import Parafac2Model
from .._factor.tucker_model import TuckerModel
from .._model_selection.error_tables import Calibration, ErrorTable, SliceObservationCounts
from .._model_selection.standardization import SparseStandardizer
from .._recovery.complex_estimate import ComplexEstimate
from .._recovery.estimate import Estimate
from .._recovery.sparse.estimate import SparseEstimate
from .._recovery.sparse.model import OffsetCP, SparseModel
from .._tensor.sparse_tensor import SparseTensor
from .._tensor.sparse_unfolding import SparseComponent
from .._tensor.tensor_result import FoldedInModel


@dataclass(frozen=True)
class SavedClass:
    """A class of the result format. `attributes` maps each saved field to its Python attribute."""

    name: str
    python_type: type[Any]
    attributes: dict[str, str]


def _define_class(name: str, python_type: type[Any], fields: str, **renamed: str) -> SavedClass:
    """`fields` lists the saved field names, and `renamed` the attributes that differ from them."""
    return SavedClass(name, python_type, {f: renamed.get(f, f) for f in fields.split()})


_SOLUTION = "ranks objective gap converged history certificate norm lam solver"
_ESTIMATE = "ranks sigma summary solution expected_error outliers calibration"
_FIT = "relative_error converged n_iter"

SAVED_CLASSES = (
    _define_class("Overlapped", Overlapped, "p q weights"),
    _define_class("Latent", Latent, "p q weights"),
    _define_class("Tubal", Tubal, "transform modes differences"),
    _define_class("Record", Record, "iteration objective lower_bound gap estimated_gap"),
    _define_class("Certificate", Certificate, "point blocks steps"),
    _define_class("Solution", Solution, f"tensor components {_SOLUTION}"),
    _define_class("CPModel", CPModel, f"weights factors {_FIT} ridge ridge_norms"),
    _define_class("Parafac2Model", Parafac2Model, f"weights factors projections {_FIT}"),
    _define_class("TuckerModel", TuckerModel, f"core factors {_FIT}"),
    _define_class(
        "CoupledModel",
        CoupledModel,
        "names factors members relative_errors objective converged n_iter",
    ),
    _define_class("FoldedInModel", FoldedInModel, "base mode slices coefficients"),
    _define_class("SparseTensor", SparseTensor, "coords values shape absent"),
    _define_class(
        "SparseComponent", SparseComponent, "shape mode factor source slices fibres starts rows"
    ),
    _define_class(
        "SparseSolution", SparseSolution, f"{_SOLUTION} shape dtype factored gap_is_estimate"
    ),
    _define_class("Calibration", Calibration, "groups quantiles lower upper", groups="row_indices"),
    _define_class("Estimate", Estimate, f"tensor unsupported outlier_scores {_ESTIMATE}"),
    _define_class(
        "ComplexEstimate",
        ComplexEstimate,
        "tensor ranks sigma summary unsupported expected_error outliers outlier_scores parts "
        "parts_mode",
    ),
    _define_class("OffsetCP", OffsetCP, "slices factors"),
    _define_class("SliceFrame", SparseStandardizer, "mode centres scales", centres="centers"),
    _define_class("Support", SliceObservationCounts, "slices counts"),
    _define_class(
        "ErrorTable",
        ErrorTable,
        "support_edges level_edges quantiles",
        support_edges="count_edges",
        level_edges="key_edges",
    ),
    _define_class("SparseModel", SparseModel, "frame terms lower upper", frame="standardizer"),
    _define_class("SparseEstimate", SparseEstimate, f"{_ESTIMATE} observed model support errors"),
)
