"""Measures the peak memory of a call beyond its input, as a multiple of the input size.

The peak includes the result. Each case runs in a new process. It requires Linux.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import schatten as st

from . import measurement
from .inputs import compute_noise_lam, limit_to_tiny, make_noisy_tucker
from .reference_data import mask_entries

SIGMA = 1
WARM_UP_LENGTH = 40


@dataclass(frozen=True)
class MemoryCase:
    norm: str | None  # None runs `complete` instead of `solve`
    shape: tuple[int, ...] = (256, 256, 256)
    rank: int = 10
    dtype: str = "float64"
    order: str = "C"
    missing_rate: float = 0


SECTIONS = {
    "solve": {
        "latent denoising": MemoryCase("latent"),
        "latent denoising, float32": MemoryCase("latent", dtype="float32"),
        "overlapped denoising, F order": MemoryCase("overlapped", order="F"),
        "overlapped completion": MemoryCase("overlapped", missing_rate=0.5),
    },
    "solve-large": {
        f"{norm} denoising, float32": MemoryCase(norm, (500, 500, 400), 20, "float32")
        for norm in ("latent", "overlapped")
    },
    "complete": {"30% missing": MemoryCase(None, (128, 128, 128), missing_rate=0.3)},
}


def run_call(data, norm):
    if norm is None:
        return st.complete(data).tensor
    observed_fraction = np.isfinite(data[0]).mean()  # one slice, to allocate no mask of full size
    lam = compute_noise_lam(data.shape, norm, SIGMA) * np.sqrt(observed_fraction)
    return st.solve(data, norm, lam).tensor


def measure_saved_input(path, norm):
    """Return the seconds and the relative peak memory of the call on the .npy file `path`."""
    data = np.load(path)
    # The first call loads libraries and starts threads, which is not part of the workspace.
    run_call(data[(slice(WARM_UP_LENGTH),) * data.ndim].copy(), norm)
    initial_bytes = measurement.read_memory_bytes("VmRSS")
    seconds, _ = measurement.measure_once(lambda: run_call(data, norm))
    return seconds, (measurement.read_memory_bytes("VmHWM") - initial_bytes) / data.nbytes


def save_input(path, case, is_tiny):
    """Write the input of `case` to `path`, and return its shape."""
    shape, rank = (limit_to_tiny(case.shape), 2) if is_tiny else (case.shape, case.rank)
    data = make_noisy_tucker(shape, rank, SIGMA, case.dtype)
    if case.missing_rate:
        data = mask_entries(data, case.missing_rate)
    np.save(path, np.asarray(data, order=case.order))
    return shape


def main():
    arguments = measurement.create_parser(__doc__, SECTIONS).parse_args()
    measurement.print_environment(arguments.tiny)
    for section in arguments.sections:
        print(section)
        for name, case in SECTIONS[section].items():
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, "data.npy")
                shape = save_input(path, case, arguments.tiny)
                seconds, peak = measurement.run_in_subprocess(measure_saved_input, path, case.norm)
            measurement.print_case(name, f"{shape!s:18}{peak:6.1f} input sizes {seconds:7.2f} s")


if __name__ == "__main__":
    main()
