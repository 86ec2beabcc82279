"""Compares two single-threaded MPI processes with one single-threaded process.

The data are a 300x300x300 float64 tensor of rank 10 plus noise. The peak memory is that of one
process, with its slab and without the interpreter. It requires Linux and the mpi extra.
"""

import json
import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
import schatten as st

from . import measurement
from .inputs import compute_noise_lam, limit_to_tiny, make_noisy_tucker

SHAPE, RANK = (300, 300, 300), 10


def build_solve_call(norm, lam_scale=1):
    return lambda api, data: api.solve(data, norm, lam_scale * compute_noise_lam(data.shape, norm))


# Each call takes `schatten` or `schatten.distributed`, and the data.
CALLS = {
    "latent": build_solve_call("latent"),
    "overlapped": build_solve_call("overlapped"),
    "latent-missing": build_solve_call("latent", 0.7),
    "overlapped-missing": build_solve_call("overlapped", 0.7),
    "denoise": lambda api, data: api.denoise(data),
    "tucker": lambda api, data: api.tucker(data, RANK),
    "cp": lambda api, data: api.cp(data, RANK, max_iter=20, tol=0),
}


def measure_speedup(call_name, path):
    """Return the time on process 0 alone divided by that on all processes. Runs under mpiexec."""
    from mpi4py import MPI

    call, world = CALLS[call_name], MPI.COMM_WORLD
    global_data, mapped = np.load(path), st.distributed.load(path)
    data = mapped.with_local(np.array(mapped.local))

    def run_on_first_process():
        if world.rank == 0:
            call(st, global_data)
        request = world.Ibarrier()
        while not request.Test():  # a blocking wait would occupy a core
            time.sleep(0.001)

    return world.bcast(
        measurement.measure_time_ratio(
            run_on_first_process, lambda: call(st.distributed, data), repeats=4
        )
    )


def measure_peak_bytes(call_name, path):
    """Return the increase in peak memory, which includes the mapped slab. Runs under mpiexec."""
    data = st.distributed.load(path)
    initial_bytes = measurement.read_memory_bytes("VmHWM")
    CALLS[call_name](st.distributed, data)
    return measurement.read_memory_bytes("VmHWM") - initial_bytes


def run_under_mpi(process_count, function, *args):
    """Return the maximum of `function(*args)` over `process_count` single-threaded processes."""
    directory = measurement.PROJECT_DIRECTORY
    run_mpi = runpy.run_path(directory / "tests/support/mpi_launcher.py")["run_mpi"]
    command = measurement.build_worker_command(function, *args)
    result = run_mpi(process_count, "env", "OMP_NUM_THREADS=1", *command, cwd=directory)
    if result.returncode:
        raise RuntimeError(f"mpiexec exited with status {result.returncode}:\n{result.stderr}")
    return max(map(json.loads, result.stdout.splitlines()))


class ProcessScaling:
    params = list(CALLS)
    param_names = ("call",)

    def setup(self, call_name, shape=SHAPE):
        self.directory = tempfile.TemporaryDirectory()
        self.path = Path(self.directory.name, "data.npy")
        data = make_noisy_tucker(shape, RANK)
        np.save(self.path, st.datasets.hide(data, 0.5) if "missing" in call_name else data)

    def teardown(self, _):
        self.directory.cleanup()

    def track_speedup(self, call_name):
        return run_under_mpi(2, measure_speedup, call_name, self.path)

    track_speedup.unit = "speedup of two processes"

    def track_memory_ratio(self, call_name):
        peaks = [run_under_mpi(count, measure_peak_bytes, call_name, self.path) for count in (2, 1)]
        return peaks[0] / peaks[1]

    track_memory_ratio.unit = "peak of each of two processes / peak of one"


def main():
    arguments = measurement.create_parser(__doc__, CALLS).parse_args()
    measurement.print_environment(arguments.tiny)
    suite = ProcessScaling()
    for name in arguments.sections:
        suite.setup(name, limit_to_tiny(SHAPE) if arguments.tiny else SHAPE)
        speedup, memory_ratio = suite.track_speedup(name), suite.track_memory_ratio(name)
        suite.teardown(name)
        measurement.print_case(name, f"{speedup:5.2f}x, peak memory ratio {memory_ratio:.2f}")


if __name__ == "__main__":
    main()
