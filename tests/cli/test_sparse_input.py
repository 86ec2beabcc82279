"""The command on files whose tensor is too large to be dense."""

import json

import numpy as np
import pandas as pd
import pytest
import schatten as st
from schatten._cli.main import main
from support.sparse_samples import (
    compute_rms,
    dilate_coordinates,
    make_cp_evaluator,
    make_sparse_sample,
)

pytestmark = pytest.mark.filterwarnings("ignore::schatten.EmptySliceWarning")

SAMPLE = dilate_coordinates(make_sparse_sample((100, 80, 6), 5000, make_cp_evaluator(2)))
COORDS = np.vstack([SAMPLE.data.coords, SAMPLE.coords])
VALUES = np.r_[SAMPLE.data.values, np.full(len(SAMPLE.coords), np.nan)]
TABLE_OPTIONS = "--keys user,item,month,visit --values score"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Return a function of a command line that gives (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    np.savetxt("in.tns", np.column_stack([COORDS + 1, VALUES]))
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.fixture
def table(run_command):
    """Write a table in which a fourth key, without effect on the values, makes the tensor large."""
    frame = pd.DataFrame(COORDS, columns=["user", "item", "month"])
    frame["user"] = "user " + frame["user"].astype(str)
    frame["visit"] = np.random.default_rng(0).integers(2000, size=len(frame))
    frame["note"], frame["score"] = "kept", VALUES
    frame.to_csv("in.csv", index=False)
    frame.to_parquet("in.parquet")
    return frame


def test_complete_imputes_entries_stored_as_nan(run_command):
    status, out, _ = run_command("complete in.tns -o out.tns --json")
    assert (status, json.loads(out)["ranks"]) == (0, [2, 2, 2])
    written = st.load("out.tns")
    values = dict(zip(map(tuple, written.coords.tolist()), written.values, strict=True))
    predicted = np.array([values[tuple(index)] for index in COORDS.tolist()])
    assert len(values) == len(COORDS)
    np.testing.assert_array_equal(predicted[:5000], SAMPLE.data.values)
    assert compute_rms(predicted[5000:] - SAMPLE.truth) < 0.05


def test_complete_imputes_entries_with_missing_marker(run_command):
    np.savetxt("marked.tns", np.column_stack([COORDS + 1, np.nan_to_num(VALUES, nan=-99)]))
    assert run_command("complete marked.tns -o out.tns --missing -99")[0] == 0
    assert st.load("out.tns").nnz == len(COORDS)
    assert st.load("out.tns").values.min() > -20


@pytest.mark.parametrize("verb", ["complete", "solve --norm latent --lam 5 --absent missing"])
def test_npz_receives_the_factored_result(run_command, verb):
    assert run_command(f"{verb} in.tns -o model.npz")[0] == 0
    data = st.load("in.tns", absent="missing")
    expected = st.complete(data) if verb == "complete" else st.solve(data, "latent", 5)
    np.testing.assert_array_equal(st.load("model.npz").predict(COORDS), expected.predict(COORDS))
    assert "Sparse" in run_command("info model.npz")[1]
    assert "too large to expand" in run_command("denoise model.npz -o out.npy")[2]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_complete_imputes_table_and_keeps_its_rows(run_command, table, suffix):
    status, out, _ = run_command(
        f"complete in.{suffix} -o out.csv {TABLE_OPTIONS} --modes user,item --json"
    )
    assert (status, json.loads(out)["entries"]) == (0, 5000)
    completed = pd.read_csv("out.csv")
    pd.testing.assert_frame_equal(completed[:5000], table[:5000])
    assert compute_rms(completed["score"][5000:] - SAMPLE.truth) < 0.15


def test_solve_rewrites_every_row_of_several_columns(run_command, table):
    table.assign(other=2 * table["score"]).to_csv("two.csv", index=False)
    assert (
        run_command(f"solve two.csv -o out.csv {TABLE_OPTIONS},other --norm latent --lam 1")[0] == 0
    )
    fit = pd.read_csv("out.csv")[:5000]
    np.testing.assert_allclose(fit["other"], 2 * fit["score"], atol=1e-2)
    assert 0 < compute_rms(fit["score"] - table["score"][:5000]) < 0.1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("complete in.tns -o out.npy", "use .tns for the stored entries, or .npz"),
        (f"complete in.csv -o out.nc {TABLE_OPTIONS}", "use .csv or .parquet"),
        ("complete in.tns -o out.npz --plot out.png", "too large"),
        ("complete observed.tns -o out.tns", "list those with the value nan"),
        ("complete in.tns -o out.npz --norm overlapped", "GiB"),
        (f"complete in.csv -o out.csv {TABLE_OPTIONS} --modes shop", "one of the dims"),
        ("solve observed.tns -o out.npz --norm latent --lam 1 --absent zero", "absent='zero'"),
        ("denoise observed.tns -o out.npy", "denoise needs the dense tensor"),
        ("tucker observed.tns -o out.npz", "tucker needs the dense tensor"),
    ],
)
def test_rejects_options_that_require_the_dense_tensor(run_command, table, tmp_path, line, message):
    np.savetxt("observed.tns", np.column_stack([SAMPLE.data.coords + 1, SAMPLE.data.values]))
    status, _, errors = run_command(line)
    assert status == 1
    assert message in errors
    assert not list(tmp_path.glob("out.*"))


def test_large_sparse_tensor_is_saved_as_one_row_per_entry(tmp_path):
    st.save(tmp_path / "list.parquet", SAMPLE.data)
    expected = np.column_stack([SAMPLE.data.coords, SAMPLE.data.values])
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "list.parquet"), expected)
