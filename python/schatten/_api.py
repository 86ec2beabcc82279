"""The public functions, wrapped to accept labelled arrays and other libraries' arrays."""

from . import _recovery
from ._convex import solve as solve_module
from ._factor import coupled, diagnostics
from ._factor import cp as cp_module
from ._factor import mttkrp as mttkrp_module
from ._factor import parafac2 as parafac2_module
from ._factor import tucker as tucker_module
from ._interop.argument_conversion import (
    align_all_axes,
    align_columns,
    convert_coupled_terms,
    convert_model_pair,
    convert_slices,
)
from ._interop.array_api_wrapper import wrap_array_function, wrap_product, wrap_with_conversion
from ._recovery.complex_data import extend_to_complex
from ._tensor import algebra, spectral

denoise = wrap_array_function(extend_to_complex(_recovery.denoise), accepts_sparse=True)
complete = wrap_array_function(extend_to_complex(_recovery.complete), accepts_sparse=True)
robust_pca = wrap_array_function(extend_to_complex(_recovery.robust_pca), accepts_sparse=True)
solve = wrap_array_function(solve_module.solve, accepts_sparse=True)
path = wrap_array_function(solve_module.path, accepts_sparse=True)
cp = wrap_array_function(cp_module.cp, accepts_sparse=True)
tucker = wrap_array_function(tucker_module.tucker, accepts_sparse=True)
svt = wrap_array_function(spectral.svt)
mode_product = wrap_array_function(algebra.mode_product)

# The results of the remaining functions do not have the modes of the data, so they are unlabelled.
unfold = wrap_array_function(algebra.unfold, labels_result=False)
mttkrp = wrap_array_function(mttkrp_module.mttkrp, labels_result=False, accepts_sparse=True)
singular_values = wrap_array_function(spectral.singular_values, labels_result=False)
schatten_norm = wrap_array_function(spectral.schatten_norm, labels_result=False)
tucker_rank = wrap_array_function(spectral.tucker_rank, labels_result=False)
vanishing_point = wrap_array_function(
    solve_module.vanishing_point, labels_result=False, accepts_sparse=True
)
core_consistency = wrap_array_function(diagnostics.core_consistency, labels_result=False)

coupled_cp = wrap_with_conversion(coupled.coupled_cp, convert_coupled_terms)
parafac2 = wrap_with_conversion(parafac2_module.parafac2, convert_slices)
factor_match_score = wrap_with_conversion(diagnostics.factor_match_score, convert_model_pair)

hadamard = wrap_product(algebra.hadamard, align_all_axes)
khatri_rao = wrap_product(algebra.khatri_rao, align_columns)
kronecker = wrap_product(algebra.kronecker)
outer = wrap_product(algebra.outer)
