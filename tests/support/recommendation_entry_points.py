"""The entry points that rank and fold in by label."""

import numpy as np
import pandas as pd
import schatten as st
from support.entry_point_adapter import EntryPoint
from support.entry_point_arguments import identity, select_rank, to_coo_tensor
from support.factor_samples import make_factor_data


def _convert_through_table(x):
    """Return the labelled SparseTensor of a table of `x`, in which index i has the id "id{i}"."""
    entries = to_coo_tensor(x)
    coords = np.argwhere(np.ones(entries.shape))
    keys = {f"key{k}": np.char.add("id", column.astype(str)) for k, column in enumerate(coords.T)}
    table = pd.DataFrame(keys | {"value": entries.to_dense().ravel()})
    return st.from_table(table, list(keys), "value", sparse=True)


def _rank_every_fibre(x, _, **options):
    """Rebuild the tensor of a CP model from the rankings of its fibres along mode 0."""
    data = _convert_through_table(x)
    model = st.cp(data, select_rank(x), **options)
    output = np.full(data.shape, np.nan, model.weights.dtype)
    for index in np.ndindex(data.shape[1:]):
        ids, values = model.top_k((None, *(f"id{i}" for i in index)), data.shape[0] + 1)
        output[data.labels["key0"].get_indexer(ids), *index] = values
    return output


def _fold_in_own_slices(x, _, **options):
    return st.cp(x, select_rank(x), **options).fold_in(x, 0)


RECOMMENDATION_ENTRY_POINTS = [
    EntryPoint(
        "top_k",
        (st.from_table,),
        _rank_every_fibre,
        identity,
        "missing float32 sparse slow",
        make_sample=make_factor_data,
    ),
    EntryPoint(
        "fold_in",
        (),
        _fold_in_own_slices,
        identity,
        "missing float32 slow",
        make_sample=make_factor_data,
    ),
]
