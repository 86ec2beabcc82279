import re
import subprocess
import sys
from pathlib import Path

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


def run_example(name, *arguments):
    return subprocess.check_output(
        [sys.executable, EXAMPLES_DIRECTORY / name, *arguments], text=True
    )


def find_numbers(pattern, text):
    return [float(match) for match in re.findall(pattern, text)]


def test_demo_reduces_error():
    output = run_example("demo.py")
    noisy_error, overlapped, latent, mean_error, imputed_error = find_numbers(
        r"error\D*([\d.]+)", output
    )
    assert max(overlapped, latent) < 0.6 * noisy_error
    assert imputed_error < 0.1 * mean_error
    assert max(find_numbers(r"gap (\S+)", output)) <= 1e-4


def test_tensor_estimators_are_more_accurate_than_ridge():
    output = run_example("tensor_regression.py")
    ridge_error, tensor_error = find_numbers(r"error (\S+)", output)
    ridge_accuracy, tensor_accuracy = find_numbers(r"accuracy (\S+)", output)
    assert tensor_error < 0.1 * ridge_error
    assert tensor_accuracy > ridge_accuracy + 0.05


def test_scaled_latent_norm_has_lowest_multitask_error():
    ridge, _, overlapped, _, latent, latent_without_samples = find_numbers(
        r"error (\S+)", run_example("multitask_regression.py")
    )
    assert latent < overlapped < ridge
    assert latent_without_samples < 0.5


def test_kspace_reconstruction_has_lower_error_than_zero_filling():
    output = run_example("kspace_reconstruction.py")
    zero_filled, overlapped, tubal = find_numbers(r"error ([\d.]+)", output)
    assert tubal < overlapped < zero_filled and tubal < 0.7 * zero_filled
    assert max(find_numbers(r"gap (\S+)", output)) <= 1e-2


def test_paper_figures_are_written(tmp_path):
    output = run_example("paper_figures.py", tmp_path, "--repeats=1", "--triples=3")
    assert len(find_numbers(r"a line (\S+)", output)) == 12
    assert sorted(path.name for path in tmp_path.iterdir()) == ["figure-2.png", "figure-3.png"]


def test_completion_thresholds_match_published_values(tmp_path):
    overlapped, latent = find_numbers(
        r"(\d+)%", run_example("completion_thresholds.py", tmp_path, "--repeats=1")
    )
    assert 30 <= overlapped <= 40
    assert 60 <= latent <= 80
