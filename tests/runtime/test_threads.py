"""Reproducibility, interruption, thread counts, Python threads and forks."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import schatten as st
from support.samples import NORMS, make_noisy_tensor
from threadpoolctl import threadpool_info
from verifier import compute_relative_error

SHAPE = (60, 50, 40)


def get_blas_thread_counts():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def solve(seed, norm="overlapped", missing_fraction=0.3, **options):
    return st.solve(
        make_noisy_tensor(SHAPE, missing_rate=missing_fraction, seed=seed), norm, 10, **options
    ).tensor


@pytest.mark.parametrize("missing_fraction", [0, 0.3])
@pytest.mark.parametrize("norm", NORMS)
def test_repeated_call_is_bitwise_identical(norm, missing_fraction):
    serial_result = solve(0, norm, missing_fraction, n_threads=1)
    for n_threads in (2, 5):
        first = solve(0, norm, missing_fraction, n_threads=n_threads)
        np.testing.assert_array_equal(solve(0, norm, missing_fraction, n_threads=n_threads), first)
        assert compute_relative_error(first, serial_result) < 1e-2


def test_blas_is_limited_during_a_call_unless_n_threads_is_one():
    before, thread_counts = get_blas_thread_counts(), {}
    for n in (1, 2):
        solve(
            0,
            n_threads=n,
            progress=lambda _, n=n: thread_counts.setdefault(n, get_blas_thread_counts()),
        )
    assert thread_counts[1] == before == get_blas_thread_counts()
    assert 1 in thread_counts[2]


def test_an_exception_in_the_callback_propagates():
    def raise_key_error(record):
        raise KeyError(record.iteration)

    before, expected = get_blas_thread_counts(), solve(0)
    with pytest.raises(KeyError, match="1"):
        solve(0, progress=raise_key_error)
    assert get_blas_thread_counts() == before
    np.testing.assert_array_equal(solve(0), expected)


INTERRUPT_SCRIPT = """
import signal, numpy as np, schatten as st
from threadpoolctl import threadpool_info
signal.signal(signal.SIGALRM, signal.default_int_handler)
data = st.datasets.hide(np.random.default_rng(0).standard_normal((200, 200, 100)), 0.5)
before = threadpool_info()
signal.setitimer(signal.ITIMER_REAL, 0.3)
try:
    solution = st.solve(data, "latent", 0, tol=0, max_iter=10**6)
except KeyboardInterrupt:
    print("solution" in dir(), threadpool_info() == before)
    print(st.solve(data[:9, :9], "latent", 1).converged)
"""


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_ctrl_c_interrupts_a_long_solve():
    output = subprocess.check_output(
        [sys.executable, "-c", INTERRUPT_SCRIPT], text=True, timeout=60
    )
    assert output.split() == ["False", "True", "True"]


def test_calls_from_four_python_threads():
    def fit(data):
        return st.solve(data, "overlapped", 10).tensor

    inputs = [make_noisy_tensor(SHAPE, missing_rate=0.3, seed=seed) for seed in range(8)]
    before, expected = get_blas_thread_counts(), list(map(fit, inputs))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(fit, inputs)), expected)
    assert get_blas_thread_counts() == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_call_in_a_forked_worker():
    expected, context = solve(0), multiprocessing.get_context("fork")
    queue = context.Queue()
    worker = context.Process(target=lambda: queue.put(solve(0)), daemon=True)
    worker.start()
    assert compute_relative_error(queue.get(timeout=60), expected) < 1e-2
    worker.join()


requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self")
requires_two_cpus = pytest.mark.skipif(
    sys.platform != "linux" or os.process_cpu_count() < 2, reason="needs an affinity of two CPUs"
)


def run_script(script, **variables):
    """Return the output lines of `script`, run with only the given OpenMP variables."""
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    return subprocess.check_output(
        [sys.executable, "-c", script], env=environment | variables, text=True, timeout=120
    ).splitlines()


THREAD_LIMIT_SCRIPT = """
import os, resource, numpy as np, schatten as st
x = np.random.default_rng(0).random((60, 200, 200))
expected = st.svt(x, 1, n_threads=2)
with open("/proc/self/statm") as file:
    address_space = int(file.read().split()[0]) * resource.getpagesize()
hard_limit = resource.getrlimit(resource.RLIMIT_AS)[1]
resource.setrlimit(resource.RLIMIT_AS, (address_space + 2**30, hard_limit))
for _ in range(2):
    try:
        st.svt(x, 1, n_threads=int(os.environ["THREAD_COUNT"]))
    except RuntimeError as error:
        print(error)
print(np.array_equal(st.svt(x, 1, n_threads=2), expected))
"""


@requires_linux
@pytest.mark.parametrize(
    ("thread_count", "variables"), [(1024, {}), (16, {"OMP_STACKSIZE": "128M"})]
)
def test_failure_to_start_threads_raises_and_later_calls_succeed(thread_count, variables):
    *messages, is_equal = run_script(
        THREAD_LIMIT_SCRIPT, THREAD_COUNT=str(thread_count), **variables
    )
    assert [message.split(":")[0] for message in messages] == [f"n_threads={thread_count}"] * 2
    assert is_equal == "True"


FORK_SCRIPT = """
import os, numpy as np, schatten as st
x = np.random.default_rng(0).random((50, 50, 50))
expected = st.svt(x, 1, n_threads=2)
if os.fork() == 0:
    for n_threads in (None, 2):
        result = st.svt(x, 1, n_threads=n_threads)
        print(len(os.listdir("/proc/self/task")) > 1, flush=True)
    print(np.array_equal(result, expected), flush=True)
    os._exit(0)
os.wait()
"""


@requires_linux
def test_forked_child_starts_threads_only_for_an_explicit_n_threads():
    assert run_script(FORK_SCRIPT, OPENBLAS_NUM_THREADS="1") == ["False", "True", "True"]


AFFINITY_SCRIPT = """
import os
cpus = os.sched_getaffinity(0)
from schatten._core import get_default_thread_count
print(get_default_thread_count())
os.sched_setaffinity(0, {min(cpus)})
print(get_default_thread_count())
os.sched_setaffinity(0, cpus)
print(get_default_thread_count())
"""


@requires_two_cpus
def test_default_thread_count_follows_the_current_affinity():
    initial_count, pinned_count, restored_count = map(int, run_script(AFFINITY_SCRIPT))
    assert pinned_count == 1
    assert restored_count == initial_count


@requires_two_cpus
def test_omp_num_threads_overrides_the_affinity():
    assert run_script(AFFINITY_SCRIPT, OMP_NUM_THREADS="5") == ["5"] * 3


@requires_two_cpus
def test_omp_proc_bind_does_not_lower_the_default_thread_count():
    assert run_script(AFFINITY_SCRIPT, OMP_PROC_BIND="true")[0] == run_script(AFFINITY_SCRIPT)[0]
