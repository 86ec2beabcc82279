"""Each verb reads a file, calls its function and writes the result."""

import json
import subprocess
import sys

import nibabel
import numpy as np
import pandas as pd
import pytest
import schatten as st
import scipy.io
from schatten._cli.main import main
from support.operator_samples import make_regression
from support.recovery_images import make_noise_map, make_phantom
from support.samples import make_noisy_tensor
from support.table_samples import make_labelled_array, make_long_tables

TABLE_OPTIONS = "--keys site,day --values x,y,z"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Return a function of a command line that gives (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    st.save("in.npy", make_noisy_tensor(missing_rate=0.1))
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.mark.parametrize(
    ("verb", "call"),
    [
        ("denoise --modes 0,1", lambda x: st.denoise(x, modes=[0, 1])),
        ("complete --seed 3", lambda x: st.complete(x, seed=3)),
        ("denoise --noise gaussian", lambda x: st.denoise(x, noise="gaussian")),
        ("robust-pca", st.robust_pca),
        ("robust-pca --threshold 2", lambda x: st.robust_pca(x, threshold=2)),
        (
            "solve --norm latent --lam 2 --upper 1",
            lambda x: st.solve(x, "latent", 2, bounds=(None, 1)),
        ),
        (
            "solve --norm tubal --lam 2 --transform fft --modes 0,2 --differences 1",
            lambda x: st.solve(x, st.Tubal("fft", (0, 2), (1,)), 2),
        ),
        ("cp --rank 1", lambda x: st.cp(x, 1)),
        ("tucker --ranks 2,2,2", lambda x: st.tucker(x, 2)),
    ],
)
def test_each_verb_writes_what_its_function_returns(run_command, verb, call):
    status, out, _ = run_command(f"{verb} in.npy -o out.h5 --result all.npz --plot plot.png --json")
    expected = call(make_noisy_tensor(missing_rate=0.1))
    assert status == 0
    np.testing.assert_array_equal(st.load("out.h5"), expected.tensor)
    np.testing.assert_array_equal(st.load("all.npz").tensor, expected.tensor)
    assert st.load("plot.png").std() > 10
    summary = json.loads(out)
    assert (summary["shape"], summary["wrote"]) == ([12, 10, 8], ["out.h5", "all.npz", "plot.png"])
    assert expected.__class__.__name__ in run_command("info all.npz")[1]


@pytest.mark.parametrize("verb", ["denoise", "complete", "robust-pca"])
def test_recovery_options_reach_the_function(run_command, verb):
    st.save("in.nc", make_labelled_array(missing_rate=0.1))
    options = "--modes site,time --ordered time --noise-mode depth --norm overlapped --lam 0.5"
    _, out, _ = run_command(f"{verb} in.nc -o out.nc {options} --lower -9 --no-refine --json")
    assert list(json.loads(out)["sigma"]) == list(map(str, make_labelled_array().depth.values))
    assert st.load("out.nc").time.equals(make_labelled_array().time)


def test_csv_changes_only_in_missing_cells(run_command, tmp_path):
    table, truth = make_long_tables()
    table = table.replace({"a": "007", "b": "NA", "c": "=1+1"}).assign(note='a;"b"\nc', other=None)
    body = table.to_csv(sep=";", decimal=",", na_rep="NA", index=False, lineterminator="\r\n")
    text = "\ufeffA title\r\n\r\n" + body.replace("site;day", " Site ;DAY").replace(
        "\n007;", '\n"007";'
    )
    (tmp_path / "in.csv").write_bytes(text.encode())
    assert run_command(f"complete in.csv -o out.csv {TABLE_OPTIONS}")[::2] == (0, "")
    written = (tmp_path / "out.csv").read_bytes().decode()
    pairs = zip(text.split(";"), written.split(";"), strict=True)
    assert [old for old, new in pairs if old != new] == ["NA"] * table[
        list("xyz")
    ].isna().sum().sum()
    completed = pd.read_csv("out.csv", sep=";", decimal=",", skiprows=2)
    assert np.median(np.abs(completed.x.values - truth.x)[table.x.isna()]) < 0.1


@pytest.mark.parametrize("output_suffix", ["csv", "parquet"])
@pytest.mark.parametrize("input_suffix", ["csv", "parquet"])
def test_table_keeps_its_rows_in_either_format(run_command, input_suffix, output_suffix):
    table = make_long_tables()[0].reset_index(drop=True)
    table = pd.concat([table, table.dropna()[:1].assign(x=0.5)], ignore_index=True)
    st.save(f"in.{input_suffix}", table)
    assert (
        "repeated"
        in run_command(f"complete in.{input_suffix} -o out.{output_suffix} {TABLE_OPTIONS}")[2]
    )
    assert (
        run_command(
            f"complete in.{input_suffix} -o out.{output_suffix} {TABLE_OPTIONS} --aggregate mean"
        )[0]
        == 0
    )
    if output_suffix == "csv":
        completed = pd.read_csv("out.csv", parse_dates=["day"])
    else:
        completed = pd.read_parquet("out.parquet")
    assert completed.notna().all(axis=None)
    pd.testing.assert_frame_equal(completed.where(table.notna()), table, check_dtype=False)


def test_zero_marks_missing_entries_and_variable_keeps_its_name(run_command):
    truth = np.einsum("i,j,k", *(np.arange(5, 5 + n) for n in (9, 8, 7)))
    counts = np.where(np.isnan(st.datasets.hide(truth, 0.2)), 0, truth).astype(np.uint16)
    scipy.io.savemat("in.mat", {"counts": counts})
    assert f"missing {np.sum(counts == 0)}" in " ".join(
        run_command("info in.mat --missing 0")[1].split()
    )
    assert run_command("complete in.mat -o out.mat --missing 0")[0] == 0
    np.testing.assert_allclose(scipy.io.loadmat("out.mat")["counts"], truth, rtol=0.05)


def test_completes_and_factors_sparse_entries(run_command):
    x = make_noisy_tensor(missing_rate=0.3, sigma=0.01)
    np.savetxt("in.tns", np.column_stack([np.argwhere(x == x) + 1, x[x == x]]))
    assert run_command("complete in.tns -o out.npy")[0] == 0
    np.testing.assert_allclose(st.load("out.npy"), make_noisy_tensor(sigma=0), atol=0.2)
    assert json.loads(run_command("cp in.tns -o model.npz --rank 1 --json")[1])["absent"] == "zero"
    assert isinstance(st.load("model.npz"), st.CPModel)


def test_noise_map_keeps_the_geometry_of_a_scan(run_command):
    signal, affine = make_phantom((32, 32, 8), 12), np.diag([2.0, 2, 3, 1])
    sigmas = make_noise_map(signal.shape, 0.04)
    real, imaginary = sigmas * np.random.default_rng(0).standard_normal((2, *signal.shape))
    nibabel.Nifti1Image(np.hypot(signal + real, imaginary), affine).to_filename("scan.nii")
    line = "denoise scan.nii -o out.nii --noise rician --json --noise-map"
    assert "would round" in run_command(f"{line} sigma.png")[2]
    summary = json.loads(run_command(f"{line} sigma.nii")[1])
    image = nibabel.load("sigma.nii")
    np.testing.assert_array_equal(image.affine, affine)
    assert image.shape == signal.shape and np.abs(np.log(image.get_fdata() / sigmas)).mean() < 0.15
    assert summary["sigma"]["max"] == pytest.approx(image.get_fdata().max())
    assert run_command("denoise in.npy -o out.npy --sigma 0.5 --noise-map sigma.npy")[0] == 0
    assert (st.load("sigma.npy") == 0.5).all()


def test_outliers_require_a_signed_format(run_command):
    x = st.datasets.add_outliers(make_noisy_tensor(sigma=0.01), 0.02, 10)
    st.save("corrupted.npy", x)
    assert (
        "no negative values"
        in run_command("robust-pca corrupted.npy -o out.npy --outliers outliers.png")[2]
    )
    assert run_command("robust-pca corrupted.npy -o out.npy --outliers outliers.tif")[0] == 0
    np.testing.assert_allclose(st.load("outliers.tif"), x - make_noisy_tensor(sigma=0), atol=0.1)


def test_info_lists_the_columns_of_a_table(run_command):
    st.save("in.csv", make_long_tables()[0])
    assert json.loads(run_command("info in.csv --json")[1])["columns"] == [
        "site",
        "day",
        *"xyz",
        "note",
    ]


def test_info_describes_a_plain_matrix(run_command):
    np.savetxt("in.txt", np.eye(3))
    assert json.loads(run_command("info in.txt --json")[1])["shape"] == [3, 3]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.npy -o out.npy", "absent.npy: No such file"),
        ("corrupt.mat -o out.npy", "cannot read corrupt.mat"),
        ("in.npy -o corrupt.mat", "corrupt.mat exists; choose another name, or pass --overwrite"),
        ("in.npy -o in.npy --overwrite", "is also the input"),
        ("in.npy -o out.png --plot out.png", "is also --output"),
        ("in.npy -o out.docx", "must end in one of"),
        ("in.npy -o out.mnc", "read-only"),
        ("in.npy -o no/out.npy", "directory no does not exist"),
        ("in.npy -o out.npy --ranks 99,1,1", "99"),
    ],
)
def test_error_gives_one_line_and_writes_nothing(run_command, tmp_path, arguments, cause):
    (tmp_path / "corrupt.mat").write_text("not a MATLAB file\n" * 20)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, err = run_command(f"tucker {arguments}")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_progress_bar_and_warnings_go_to_stderr(run_command):
    line = "solve in.npy -o out.npy --norm overlapped --lam 1 --max-iter 2 --progress --json"
    process = subprocess.run(
        [sys.executable, "-m", "schatten", *line.split()],
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(process.stdout)["converged"] is False
    assert "solve:" in process.stderr
    assert "schatten: warning: the solver stopped" in process.stderr


def test_domain_file_excludes_entries_and_is_never_replaced(run_command):
    data = st.load("in.npy")
    domain = np.arange(data.shape[-1]) > 0
    st.save("domain.npy", domain[None])
    assert run_command("complete in.npy -o out.npy --domain domain.npy")[0] == 0
    np.testing.assert_array_equal(st.load("out.npy"), st.complete(data, domain=domain).tensor)
    assert np.isnan(st.load("out.npy")[..., 0]).any()
    assert run_command("complete in.npy -o domain.npy --domain domain.npy --overwrite")[0] == 1


@pytest.mark.parametrize("operator_name", ["operator.npy", "operator.tns"])
def test_solve_reads_an_operator(run_command, operator_name):
    matrix, targets = make_regression((4, 3, 3), 30)
    is_dense = operator_name.endswith("npy")
    sparse = st.SparseTensor(np.argwhere(matrix), matrix[matrix != 0], matrix.shape, absent="zero")
    st.save(operator_name, matrix if is_dense else sparse)
    np.save("targets.npy", targets)
    line = f"solve targets.npy --lam 0.1 --operator {operator_name} --shape 4,3,3 --norm latent"
    assert run_command(f"{line} -o out.npy")[0] == 0
    expected = st.solve(targets, "latent", 0.1, operator=matrix, shape=(4, 3, 3))
    np.testing.assert_allclose(np.load("out.npy"), expected.tensor, atol=1e-3)
    assert "is also the input" in run_command(f"{line} -o {operator_name} --overwrite")[2]
    assert "excludes --operator" in run_command(f"{line} -o new.npy --plot plot.png")[2]
    assert "requires --norm tubal" in run_command(f"{line} -o new.npy --differences 0")[2]
