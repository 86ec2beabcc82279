"""Low-rank structure in noisy, incomplete or corrupted tensors, with certified convex solvers.

Automatic recovery: `denoise`, `complete` and `robust_pca`. NaN marks a missing entry.
Convex problems with a duality-gap certificate: `solve`, `path` and `Prox`.
Factor models: `cp`, `tucker` and `coupled_cp`.
Files and tables: `load`, `save`, `from_table` and `to_table`.
The modules `plot`, `estimators` and `distributed` each require an extra, and load on first use.
"""

import importlib
from typing import TYPE_CHECKING

from . import datasets, losses, theory
from ._api import (
    complete,
    core_consistency,
    coupled_cp,
    cp,
    denoise,
    factor_match_score,
    hadamard,
    khatri_rao,
    kronecker,
    mode_product,
    mttkrp,
    outer,
    parafac2,
    path,
    robust_pca,
    schatten_norm,
    singular_values,
    solve,
    svt,
    tucker,
    tucker_rank,
    unfold,
    vanishing_point,
)
from ._convex.norms import Latent, Overlapped
from ._convex.prox import Prox
from ._convex.solution import Certificate, Record, Solution
from ._convex.sparse_solution import SparseSolution
from ._convex.tubal import Tubal
from ._factor.coupled_model import CoupledModel
from ._factor.coupled_terms import DataTerm, GroupMeanTerm, HierarchyTerm
from ._factor.cp_model import CPModel
from ._factor.parafac2_model import Parafac2Model
from ._factor.stopping import Sweep
from ._factor.tucker_model import TuckerModel
from ._interop.tables import from_table, to_table
from ._io.registry import load, save
from ._recovery import Estimate, SparseEstimate
from ._recovery.complex_estimate import ComplexEstimate
from ._runtime.warnings import ConvergenceWarning, EmptySliceWarning
from ._tensor.algebra import fold
from ._tensor.sparse_tensor import SparseTensor
from ._tensor.spectral import Thresholder
from ._tensor.tensor_result import FoldedInModel
from ._version import __version__ as __version__

__all__ = [
    "CPModel",
    "Certificate",
    "ComplexEstimate",
    "ConvergenceWarning",
    "CoupledModel",
    "DataTerm",
    "EmptySliceWarning",
    "Estimate",
    "FoldedInModel",
    "GroupMeanTerm",
    "HierarchyTerm",
    "Latent",
    "Overlapped",
    "Parafac2Model",
    "Prox",
    "Record",
    "Solution",
    "SparseEstimate",
    "SparseSolution",
    "SparseTensor",
    "Sweep",
    "Thresholder",
    "Tubal",
    "TuckerModel",
    "complete",
    "core_consistency",
    "coupled_cp",
    "cp",
    "datasets",
    "denoise",
    "factor_match_score",
    "fold",
    "from_table",
    "hadamard",
    "khatri_rao",
    "kronecker",
    "load",
    "losses",
    "mode_product",
    "mttkrp",
    "outer",
    "parafac2",
    "path",
    "robust_pca",
    "save",
    "schatten_norm",
    "singular_values",
    "solve",
    "svt",
    "theory",
    "to_table",
    "tucker",
    "tucker_rank",
    "unfold",
    "vanishing_point",
]

if TYPE_CHECKING:
    from . import distributed as distributed
    from . import estimators as estimators
    from . import plot as plot
else:

    def __getattr__(name: str) -> object:
        """Import the submodules that require an extra on first access, because they load slowly."""
        if name in ("distributed", "estimators", "plot"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
