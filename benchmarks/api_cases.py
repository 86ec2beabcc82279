"""Cases of `api_speedup`. Each maps `Inputs` to the schatten call, followed by its references."""

from functools import partial, reduce

import numpy as np
import pandas as pd
import pyttb
import schatten as st
import scipy.io
import tensorly as tl
from tensorly import decomposition, metrics, tenalg

from . import reference_methods as reference
from .api_inputs import (
    TABLE_KEYS,
    build_command_calls,
    build_load_calls,
    build_masked_call,
    build_masked_cp_calls,
    build_path_calls,
    build_prox_calls,
    build_save_calls,
    build_solve_calls,
    pivot_table,
)

SWEEP_COUNT = 10

CASES = {
    "unfold": lambda inputs: (
        partial(st.unfold, inputs.data, 1),
        partial(tl.unfold, inputs.data, 1),
    ),
    "unfold, order F": lambda inputs: (
        partial(st.unfold, inputs.data, 1, "F"),
        partial(inputs.pyttb_data.to_tenmat, np.array([1])),
    ),
    "fold": lambda inputs: (
        partial(st.fold, inputs.matrix, 1, inputs.shape),
        partial(tl.fold, inputs.matrix, 1, inputs.shape),
    ),
    "mode_product": lambda inputs: (
        partial(st.mode_product, inputs.data, inputs.factors[1].T, 1),
        partial(tenalg.mode_dot, inputs.data, inputs.factors[1].T, 1),
        partial(inputs.pyttb_data.ttm, inputs.factors[1].T, 1),
    ),
    "kronecker": lambda inputs: (
        partial(st.kronecker, inputs.matrix_pair),
        partial(tenalg.kronecker, inputs.matrix_pair),
    ),
    "khatri_rao": lambda inputs: (
        partial(st.khatri_rao, inputs.khatri_rao_factors),
        partial(tenalg.khatri_rao, inputs.khatri_rao_factors),
        partial(pyttb.khatrirao, *inputs.khatri_rao_factors),
    ),
    "hadamard": lambda inputs: (
        partial(st.hadamard, [inputs.data] * 3),
        partial(reduce, np.multiply, [inputs.data] * 3),
    ),
    "outer": lambda inputs: (
        partial(st.outer, [factor[:, 0] for factor in inputs.factors]),
        partial(tenalg.outer, [factor[:, 0] for factor in inputs.factors]),
    ),
    "mttkrp": lambda inputs: (
        partial(st.mttkrp, inputs.data, inputs.factors, 0),
        partial(tenalg.unfolding_dot_khatri_rao, inputs.data, (None, inputs.factors), 0),
        partial(inputs.pyttb_data.mttkrp, inputs.factors, 0),
    ),
    "singular_values": lambda inputs: (
        partial(st.singular_values, inputs.data, 1),
        partial(reference.compute_singular_values, inputs.data, 1),
    ),
    "tucker_rank": lambda inputs: (
        partial(st.tucker_rank, inputs.data),
        lambda: [np.linalg.matrix_rank(tl.unfold(inputs.data, k).T) for k in range(3)],
    ),
    "schatten_norm": lambda inputs: (
        partial(st.schatten_norm, inputs.data, 1),
        lambda: reference.compute_gram_spectrum(inputs.data.astype(float, copy=False), 1).sum(),
    ),
    "schatten_norm, p=2": lambda inputs: (
        partial(st.schatten_norm, inputs.data, 1, 2),
        partial(tl.norm, inputs.data),
        inputs.pyttb_data.norm,
    ),
    "Overlapped": lambda inputs: (
        partial(st.Overlapped(), inputs.data),
        partial(reference.compute_overlapped_norm, inputs.data),
    ),
    "vanishing_point": lambda inputs: (
        partial(st.vanishing_point, inputs.data, "latent"),
        lambda: max(reference.compute_gram_spectrum(inputs.data, k)[-1] for k in range(3)),
    ),
    "svt": lambda inputs: (
        partial(st.svt, inputs.data, inputs.threshold, 1),
        partial(reference.threshold_unfolding, inputs.data, inputs.threshold, 1),
    ),
    "solve, overlapped": lambda inputs: build_solve_calls(inputs.data, "overlapped"),
    "solve, latent": lambda inputs: build_solve_calls(inputs.data, "latent"),
    "solve, overlapped, missing entries": lambda inputs: build_solve_calls(
        inputs.incomplete_data, "overlapped", 0.7
    ),
    "solve, latent, missing entries": lambda inputs: build_solve_calls(
        inputs.incomplete_data, "latent", 0.7
    ),
    "solve, absolute loss": lambda inputs: build_solve_calls(
        inputs.corrupted_data, "overlapped", 1.5, "absolute"
    ),
    "path, overlapped": lambda inputs: build_path_calls(inputs.data, "overlapped"),
    "path, latent": lambda inputs: build_path_calls(inputs.data, "latent"),
    "Prox, overlapped": lambda inputs: build_prox_calls(inputs.data, "overlapped"),
    "Prox, latent": lambda inputs: build_prox_calls(inputs.data, "latent"),
    "denoise": lambda inputs: (
        partial(st.denoise, inputs.data),
        partial(reference.denoise_by_tucker, inputs.data),
    ),
    "complete": lambda inputs: (
        partial(st.complete, inputs.incomplete_data),
        partial(reference.complete_by_tucker, inputs.incomplete_data),
    ),
    "robust_pca": lambda inputs: (
        partial(st.robust_pca, inputs.corrupted_data),
        partial(
            decomposition.robust_pca,
            inputs.corrupted_data,
            reg_E=3 * inputs.data.size ** (-1 / 3),
            verbose=0,
        ),
    ),
    "cp": lambda inputs: (
        partial(st.cp, inputs.data, inputs.rank, init="random", max_iter=SWEEP_COUNT, tol=0),
        partial(decomposition.parafac, inputs.data, inputs.rank, SWEEP_COUNT, "random", tol=0),
        partial(pyttb.cp_als, inputs.pyttb_data, inputs.rank, 0, SWEEP_COUNT, printitn=0),
    ),
    "cp, missing entries": build_masked_cp_calls,
    "cp, nonnegative": lambda inputs: (
        partial(
            st.cp,
            abs(inputs.data),
            inputs.rank,
            init="random",
            nonnegative=True,
            max_iter=SWEEP_COUNT,
            tol=0,
        ),
        partial(
            decomposition.non_negative_parafac_hals,
            abs(inputs.data),
            inputs.rank,
            SWEEP_COUNT,
            "random",
            tol=0,
        ),
    ),
    "coupled_cp": lambda inputs: (
        partial(
            st.coupled_cp,
            [st.DataTerm(inputs.data, "abc"), st.DataTerm(inputs.matrix_pair[0], "ad")],
            inputs.rank,
            max_iter=SWEEP_COUNT,
            tol=0,
        ),
        partial(
            reference.fit_coupled_cp, inputs.data, inputs.matrix_pair[0], inputs.rank, SWEEP_COUNT
        ),
    ),
    "tucker": lambda inputs: (
        partial(st.tucker, inputs.data, inputs.rank),
        partial(decomposition.tucker, inputs.data, [inputs.rank] * 3),
        partial(pyttb.tucker_als, inputs.pyttb_data, inputs.rank, printitn=0),
    ),
    "tucker, missing entries": lambda inputs: (
        partial(st.tucker, inputs.incomplete_data, inputs.rank),
        build_masked_call(decomposition.tucker, inputs.incomplete_data, [inputs.rank] * 3),
    ),
    "CP tensor": lambda inputs: (
        lambda: st.CPModel(*inputs.cp).tensor,
        partial(tl.cp_to_tensor, inputs.cp),
    ),
    "Tucker tensor": lambda inputs: (
        lambda: st.TuckerModel(*inputs.tucker).tensor,
        partial(tl.tucker_to_tensor, inputs.tucker),
    ),
    "CP predict": lambda inputs: (
        partial(st.CPModel(*inputs.cp).predict, inputs.coords),
        partial(reference.predict_cp, *inputs.cp, inputs.coords),
    ),
    "Tucker predict": lambda inputs: (
        partial(st.TuckerModel(*inputs.tucker).predict, inputs.coords),
        partial(reference.predict_tucker, *inputs.tucker, inputs.coords),
    ),
    "Solution predict": lambda inputs: (
        partial(st.solve(inputs.data, "latent", inputs.threshold).predict, inputs.coords),
        lambda: inputs.data[tuple(inputs.coords.T)],
    ),
    "core_consistency": lambda inputs: (
        partial(st.core_consistency, inputs.data, inputs.cp),
        lambda: tenalg.multi_mode_dot(
            inputs.data, [np.linalg.pinv(factor) for factor in inputs.factors]
        ),
    ),
    "factor_match_score": lambda inputs: (
        partial(st.factor_match_score, inputs.cp, inputs.cp),
        partial(metrics.congruence_coefficient, inputs.factors, inputs.factors),
    ),
    "incoherence": lambda inputs: (
        partial(st.theory.incoherence, [inputs.data] * 3),
        lambda: max(
            reference.compute_gram_spectrum(inputs.data.astype(float, copy=False), k % 3)[-1]
            for k in range(6)
        ),
    ),
    "identifiability": lambda inputs: (
        partial(st.theory.identifiability, [inputs.data] * 3),
        lambda: [reference.compute_singular_values(inputs.data, k) for k in range(3)],
    ),
    "random_tucker": lambda inputs: (
        partial(st.datasets.random_tucker, inputs.shape, inputs.rank),
        partial(
            tl.random.random_tucker, inputs.shape, [inputs.rank] * 3, full=True, orthogonal=True
        ),
    ),
    "from_table": lambda inputs: (
        partial(st.from_table, inputs.table, TABLE_KEYS, "value"),
        partial(pivot_table, inputs.table),
    ),
    "to_table": lambda inputs: (
        partial(st.to_table, array := pivot_table(inputs.table)),
        lambda: array.to_dataframe().reset_index(),
    ),
    "save npy": lambda inputs: build_save_calls(inputs, "npy", np.save, inputs.data),
    "save npz": lambda inputs: build_save_calls(inputs, "npz", np.savez, inputs.data),
    "save mat": lambda inputs: build_save_calls(
        inputs, "mat", scipy.io.savemat, {"data": inputs.data}
    ),
    "save csv": lambda inputs: build_save_calls(
        inputs, "csv", partial(inputs.table.to_csv, index=False)
    ),
    "load npy": lambda inputs: build_load_calls(inputs, "npy", np.load),
    "load npz": lambda inputs: build_load_calls(
        inputs, "npz", lambda path: next(iter(np.load(path).values()))
    ),
    "load mat": lambda inputs: build_load_calls(
        inputs, "mat", lambda path: [*scipy.io.loadmat(path).values()][-1]
    ),
    "load csv": lambda inputs: build_load_calls(
        inputs, "csv", lambda path: pivot_table(pd.read_csv(path)), keys=TABLE_KEYS, values="value"
    ),
    "command": build_command_calls,
}
