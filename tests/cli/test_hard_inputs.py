"""Each verb of the command handles degenerate and invalid data as its function does."""

import warnings

import numpy as np
import pytest
import schatten as st
from schatten._cli.main import main
from support.factor_samples import make_factor_data

VERBS = {
    "denoise": st.denoise,
    "complete": st.complete,
    "robust-pca": st.robust_pca,
    "solve --norm latent --lam 0.5": lambda x: st.solve(x, "latent", 0.5),
    "cp --rank 1": lambda x: st.cp(x, 1),
    "tucker": st.tucker,
}
BASE_DATA = make_factor_data(shape=(6, 5, 4))


def replace_entries(index, value):
    data = BASE_DATA.copy()
    data[index] = value
    return data


ACCEPTED_INPUTS = {
    "missing entries": replace_entries(BASE_DATA > 1, np.nan),
    "empty slice": replace_entries(2, np.nan),
    "zeros among the data": replace_entries(BASE_DATA > 1, 0),
    "tiny": BASE_DATA * 1e-150,
    "huge": BASE_DATA * 1e150,
    "offset": BASE_DATA + 1e5,
    "bytes": (40 * BASE_DATA + 128).astype(np.uint8),
    "bool": BASE_DATA > 0,
    "float16": BASE_DATA.astype(np.float16),
    "big-endian float32": BASE_DATA.astype(">f4"),
    "Fortran order": np.asfortranarray(BASE_DATA),
    "all zeros": 0 * BASE_DATA,
    "all ones": np.ones_like(BASE_DATA),
    "a matrix": BASE_DATA[0],
    "modes of length 1": BASE_DATA[:1, :, None],
    "8 modes": make_factor_data(shape=(2,) * 8),
}
REJECTED_INPUTS = {
    r"inf at index (1, 2, 3)": replace_entries((1, 2, 3), np.inf),
    "no observed entry": replace_entries(..., np.nan),
    "real numbers": BASE_DATA.astype(str),
    "object": BASE_DATA.astype(object),
    "shape (4,)": BASE_DATA[0, 0],
    "shape ()": BASE_DATA[0, 0, 0],
    "shape (0, 5, 4)": BASE_DATA[:0],
}


@pytest.fixture(params=VERBS)
def verb(request):
    return request.param


@pytest.fixture
def run_verb(verb, tmp_path, monkeypatch, capsys):
    """Return a function of the data that gives (status, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run_verb(data):
        np.save("in.npy", data)
        return main(f"{verb} in.npy -o out.npy --json".split()), capsys.readouterr().err

    return run_verb


@pytest.mark.parametrize("name", ACCEPTED_INPUTS)
def test_result_and_warnings_match_the_function(verb, run_verb, name):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        expected = VERBS[verb](ACCEPTED_INPUTS[name]).tensor
        expected_stderr = "".join(f"schatten: warning: {warning.message}\n" for warning in caught)
        assert {w.category for w in caught} <= {st.EmptySliceWarning, st.ConvergenceWarning}
        assert run_verb(ACCEPTED_INPUTS[name]) == (0, expected_stderr)
    np.testing.assert_array_equal(np.load("out.npy"), expected, strict=True)


@pytest.mark.parametrize("cause", REJECTED_INPUTS)
def test_rejection_is_one_line_with_the_cause(run_verb, tmp_path, cause):
    status, errors = run_verb(REJECTED_INPUTS[cause])
    assert (status, errors.count("\n")) == (1, 1)
    assert cause in errors
    assert not (tmp_path / "out.npy").exists()
