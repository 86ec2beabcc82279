"""Measures time and memory, and reports the results of the benchmark commands.

asv collects every function whose name starts with ``time_`` or ``track_``, so the timers here start
with ``measure_``.
"""

import argparse
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import schatten as st
from threadpoolctl import threadpool_info

PROJECT_DIRECTORY = Path(__file__).parents[1]
# OpenBLAS threads spin after a call, and would take a core from the next one.
BLAS_SPIN_SECONDS = 0.3


def measure_once(call):
    """Return the wall time of `call()` in seconds, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def measure_after_idle(call, budget_seconds=3.0, max_repeats=7):
    """Return the minimum time of 2 to `max_repeats` calls after BLAS is idle, and the result."""
    time.sleep(BLAS_SPIN_SECONDS)
    times = []
    while len(times) < 2 or (len(times) < max_repeats and sum(times) < budget_seconds):
        seconds, result = measure_once(call)
        times.append(seconds)
    return min(times), result


def measure_min_time(call, min_total_seconds=0.06):
    """Return the minimum time of calls that together take at least `min_total_seconds`.

    That lets the spinning threads of an earlier call go to sleep. A call runs at least twice
    unless it takes more than ten times `min_total_seconds`.
    """
    times, total_seconds = [], 0
    while total_seconds < min_total_seconds * (1 if len(times) > 1 else 10):
        times.append(measure_once(call)[0])
        total_seconds += times[-1]
    return min(times)


def measure_time_ratio(numerator_call, denominator_call, repeats=3):
    """Return the ratio of the minimum times. The calls alternate, so load changes affect both."""
    times = [
        (measure_once(numerator_call)[0], measure_once(denominator_call)[0]) for _ in range(repeats)
    ]
    return float(np.divide(*np.min(times, axis=0)))


def measure_iteration_times(solver, *args, **kwargs):
    """Return the seconds between consecutive `progress` callbacks of `solver`."""
    timestamps = []
    with warnings.catch_warnings(action="ignore", category=st.ConvergenceWarning):
        solver(*args, **kwargs, progress=lambda _: timestamps.append(time.perf_counter()))
    return np.diff(timestamps)


def read_memory_bytes(field):
    """Return the resident size ("VmRSS") or its peak ("VmHWM") of this Linux process.

    `resource.getrusage` is not used, because its peak includes that of the parent process.
    """
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])


def build_worker_command(function, *args):
    """Return a command, to run in `PROJECT_DIRECTORY`, that prints `function(*args)` as JSON."""
    module_name = sys.modules[function.__module__].__spec__.name  # never "__main__"
    code = (
        f"import json, sys; from {module_name} import {function.__name__} as function; "
        "sys.stdout.write(json.dumps(function(*json.loads(sys.argv[1]))) + '\\n')"
    )
    return [sys.executable, "-c", code, json.dumps(args, default=str)]


def run_in_subprocess(function, *args):
    """Return `function(*args)` from a new process, whose peak memory is due to that call only."""
    command = build_worker_command(function, *args)
    return json.loads(subprocess.check_output(command, cwd=PROJECT_DIRECTORY))


def create_parser(description, section_names=None):
    """Return a parser with `--tiny`, and with a `sections` list if `section_names` is given."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--tiny", action="store_true", help="run on tiny inputs, only to check that it works"
    )
    if section_names:
        section_names = list(section_names)
        parser.add_argument(
            "sections", nargs="*", choices=section_names, default=section_names, help="default: all"
        )
    return parser


def read_processor_name():
    cpu_info = Path("/proc/cpuinfo")
    match = cpu_info.exists() and re.search(r"model name\s*: (.*)", cpu_info.read_text())
    return match[1] if match else platform.machine()


def print_environment(is_tiny):
    """Print the processor, the BLAS kernels and the versions on which the figures depend."""
    blas_descriptions = {
        f"{pool['internal_api']} {pool.get('architecture', '')} on {pool['num_threads']} threads"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    print(f"Processor: {read_processor_name()}, {os.process_cpu_count()} cores")
    print(f"BLAS: {'; '.join(sorted(blas_descriptions))}")
    print(f"schatten {st.__version__}, NumPy {np.__version__}, Python {platform.python_version()}")
    if is_tiny:
        print("Tiny inputs: the figures below are not benchmark results.")


def print_case(name, text):
    print(f"  {name:36}{text}", flush=True)


def print_summary(name, ratios):
    print_case(
        name,
        f"geometric mean {statistics.geometric_mean(ratios):.3g}, "
        f"median {statistics.median(ratios):.3g}, "
        f"minimum {min(ratios):.3g}, maximum {max(ratios):.3g}",
    )


def compute_rms(values):
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


def compute_relative_error(estimate, expected):
    return float(np.linalg.norm(estimate - expected) / np.linalg.norm(expected))
