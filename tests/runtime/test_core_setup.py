"""The initialisation of the core when the package loads."""

import os
import subprocess
import sys

import pytest
import schatten as st
from schatten._core import IterationRecord, SweepRecord


def run_script(script):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_rejects_an_ilp64_scipy_before_loading_its_routines():
    result = run_script("""
import sys, scipy
scipy.show_config("dicts")["Build Dependencies"]["blas"]["cython blas ilp64"] = True
try:
    import schatten
finally:
    print("schatten._scipy_lapack" in sys.modules)
""")
    message = result.stderr.splitlines()[-1]
    assert message.startswith("ImportError: schatten requires a SciPy with 32-bit BLAS integers")
    assert result.stdout.split() == ["False"]


@pytest.mark.parametrize("module", ["_core", "cython_api"])
def test_core_is_initialised_whichever_module_is_imported_first(module):
    result = run_script(f"""
import schatten.{module}, numpy as np
from schatten._core import compute_singular_values
print(compute_singular_values(3 * np.eye(40), 0, 0, 2)[0])
""")
    assert float(result.stdout) == pytest.approx(3)


# The quota is read during the import, so the script replaces the module that reads it.
QUOTA_SCRIPT = """
import sys, unittest.mock
sys.modules["schatten._runtime.cgroups"] = unittest.mock.Mock(get_cpu_quota=lambda: float("{}"))
from schatten._core import get_default_thread_count, set_default_thread_limit
print(get_default_thread_count())
set_default_thread_limit(0)
print(get_default_thread_count())
"""


@pytest.mark.skipif(os.process_cpu_count() < 2, reason="needs two CPUs")
@pytest.mark.parametrize(("quota", "limit"), [(0.5, 1), (1.2, 2), ("inf", sys.maxsize)])
def test_default_thread_count_is_limited_to_the_rounded_up_cpu_quota(quota, limit):
    count, unlimited_count = map(int, run_script(QUOTA_SCRIPT.format(quota)).stdout.split())
    assert unlimited_count >= 2
    assert count == min(limit, unlimited_count)


def test_core_records_have_the_fields_of_the_public_records():
    assert IterationRecord.__match_args__ == st.Record._fields
    assert SweepRecord.__match_args__ == st.Sweep._fields


INTERRUPT_SCRIPT = """
import signal, threading
from schatten._runtime.blas_threads import limit_blas_threads, restore_blas_threads
from threadpoolctl import threadpool_info
signal.signal(signal.SIGALRM, signal.default_int_handler)
initial_pools = threadpool_info()
limit_blas_threads()
for index in range(3000):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-6 * (20 + index % 50))
        while True:
            restore_blas_threads()
            limit_blas_threads()
    except KeyboardInterrupt:
        restore_blas_threads()
thread = threading.Thread(target=restore_blas_threads, daemon=True)
thread.start()
thread.join(30)
print(thread.is_alive(), threadpool_info() == initial_pools)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
def test_interrupted_blas_hooks_release_their_locks_and_restore_the_thread_count():
    assert run_script(INTERRUPT_SCRIPT).stdout.split() == ["False", "True"]
