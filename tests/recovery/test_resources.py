"""The memory of the recovery calls, their work on scratches, and their progress reports."""

import tracemalloc

import numpy as np
import pytest
import schatten as st
from schatten.datasets import add_noise, hide
from support.recovery_fields import make_photo, make_smooth_field
from support.sparse_samples import make_sparse_sample

FIELD = add_noise(make_smooth_field((20, 18, 12), 2), 0.1)


def test_arrays_of_a_completion_leave_room_for_the_workspace_of_the_core():
    data = hide(add_noise(make_smooth_field((700, 600), 3), 0.05), 0.3)
    st.complete(hide(FIELD, 0.3))  # imports the modules
    tracemalloc.start()
    st.complete(data)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 7 * data.nbytes


def test_scratches_are_imputed_by_local_models_alone():
    truth = add_noise(make_photo(400), 0.01)
    data, stages, columns = truth.copy(), [], np.arange(100, 300)
    for row in (60, 61, 62, 250, 251):
        data[row + columns // 3, columns] = np.nan
    estimate = st.complete(data, progress=stages.append)
    names = [stage.name for stage in stages]
    full_size_names = names[len(names) - names[::-1].index("fitting slice means") :]
    assert "fitting stationary kriging" in full_size_names
    assert not any(word in " ".join(full_size_names) for word in ("Kronecker", "Tucker", "CP"))
    assert np.std((estimate.tensor - truth)[np.isnan(data)]) < 0.3 * truth.std()


@pytest.mark.parametrize(
    ("call", "data"),
    [
        (st.complete, hide(FIELD, 0.3)),
        (st.complete, make_sparse_sample((60, 50, 6), 1500).data),
        (st.denoise, FIELD),
        (st.robust_pca, FIELD),
    ],
    ids=["complete", "sparse complete", "denoise", "robust_pca"],
)
def test_progress_increases_and_every_stage_can_be_interrupted(call, data):
    stages = []
    call(data, progress=stages.append)
    assert (np.diff([stage.fraction for stage in stages]) >= 0).all()
    assert stages[-1] == ("done", 1)
    for name in {stage.name for stage in stages}:

        def interrupt_stage(stage, name=name):
            if stage.name == name:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            call(data, progress=interrupt_stage)
