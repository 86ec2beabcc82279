import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
import schatten as st
from support.samples import make_noisy_tensor
from support.table_samples import make_labelled_array


@pytest.fixture(autouse=True)
def draw_every_figure():
    plt.switch_backend("agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).savefig(io.BytesIO(), dpi=30)
    plt.close("all")


def test_spectra_counts_values_above_noise_edge():
    x = make_noisy_tensor((30, 20, 10), rank=3)
    axes = st.plot.spectra(x).axes[1]
    values, edge = (line.get_ydata() for line in axes.lines)
    np.testing.assert_array_equal(values, st.singular_values(x, 1))
    assert edge[0] == pytest.approx(0.2 * (np.sqrt(20) + np.sqrt(300)), rel=0.05)
    assert st.plot.spectra(x, 0.21).axes[1].get_title() == "mode 1: 3 above the edge"


def test_convergence_ends_at_final_duality_gap():
    solution = st.solve(make_labelled_array(missing_rate=0.2), "overlapped", 1)
    certified = st.plot.convergence(solution).axes[0].lines[1]
    assert tuple(certified.get_xydata()[-1]) == pytest.approx((solution.n_iter, solution.gap))
    with pytest.raises(TypeError, match="Solution"):
        st.plot.convergence(st.cp(make_noisy_tensor(), 1))


def test_path_marks_minimum_validation_error():
    training = make_labelled_array(missing_rate=0.3)
    validation = make_labelled_array().where(training.isnull())
    solutions = list(st.path(training, "overlapped", n_lams=5))
    errors = [float(((s.tensor - validation) ** 2).mean()) ** 0.5 for s in solutions]
    curve, best = st.plot.path(iter(solutions), validation.T).axes[1].lines
    np.testing.assert_allclose(curve.get_ydata(), errors)
    assert best.get_xdata() == [solutions[np.argmin(errors)].lam]


def test_factors_uses_coordinates_and_escapes_labels():
    data = make_labelled_array().rename(site=r"$\oops$")
    model = st.tucker(data, 2)
    line = st.plot.factors(model).axes[2].lines[1]
    np.testing.assert_array_equal(line.get_xydata().T, [data.depth, model.factors[2][:, 1]])


def test_slices_shows_before_after_and_difference():
    data = make_labelled_array(missing_rate=0.2)
    model = st.tucker(data, 2)
    figure = st.plot.slices(data, model, modes=["depth", "site"], at={"time": 3})
    before, after, difference = (
        axes.images[0].get_array().filled(np.nan) for axes in figure.axes[:3]
    )
    np.testing.assert_array_equal(before, data[:, 3].T)
    np.testing.assert_array_equal(after, model.tensor[:, 3].T)
    np.testing.assert_array_equal(difference, before - after)
    with pytest.raises(ValueError, match=r"at\['depth'\]=8: it must be less than 8"):
        st.plot.slices(data, model, at={"depth": 8})


def test_tick_labels_have_only_distinguishing_decimals():
    data = make_labelled_array().assign_coords(depth=np.arange(1, 9) / 3)
    axes = st.plot.slices(data, data, modes=["site", "depth"]).axes[0]
    assert axes.xaxis.get_major_formatter()(1) == "0.67"


def test_slices_selects_variable_with_most_missing_entries():
    data = make_labelled_array().rename(site="variable")
    data[2, 0] = np.nan
    assert st.plot.slices(data, data.fillna(0)).get_suptitle() == "variable = s2"


def test_plots_zero_tensor():
    zeros = np.zeros((4, 3, 2))
    assert st.plot.spectra(zeros).axes[0].get_title() == "mode 0: 0 above the edge"
    assert [axes.get_title() for axes in st.plot.slices(zeros, zeros).axes] == [
        "before",
        "after",
        "",
    ]
    assert "gap 0" in st.plot.convergence(st.solve(zeros, "latent", 1)).axes[0].get_title()


def test_slices_aligns_data_frames():
    frame = make_labelled_array()[..., 0].to_pandas()
    before, after = st.plot.slices(frame, frame.iloc[::-1]).axes[:2]
    np.testing.assert_array_equal(after.images[0].get_array(), before.images[0].get_array())
