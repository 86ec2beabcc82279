"""Repeated calls, Python threads, forks, signals and failing callbacks."""

import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.entry_point_adapter import assert_close, get_output_and_diagnostics
from support.entry_points import parametrize_entry_points
from support.factor_samples import make_factor_data
from threadpoolctl import threadpool_info

MULTITHREADED_SHAPE = (40, 32, 30)  # large enough for the core to use its threads


def make_inputs(entry_point, count):
    """Return `count` tensors. Every second one has missing entries if the call accepts them."""
    shape = (14, 12, 10) if entry_point.has_trait("slow") else MULTITHREADED_SHAPE
    missing_rates = [0.3 * (entry_point.has_trait("missing") and seed % 2) for seed in range(count)]
    return [make_factor_data(missing_rates[seed], shape, seed) for seed in range(count)]


@parametrize_entry_points()
def test_concurrent_calls_equal_serial_calls_bitwise(entry_point):
    options = {"n_threads": 3} if entry_point.has_trait("threads") else {}
    initial_pools, input_arrays = threadpool_info(), make_inputs(entry_point, 4)
    expected = [get_output_and_diagnostics(entry_point(data, **options)) for data in input_arrays]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(
            lambda data: get_output_and_diagnostics(entry_point(data, **options)), input_arrays
        )
        np.testing.assert_equal(list(results), expected)
    assert threadpool_info()[: len(initial_pools)] == initial_pools
    if options:
        single_thread_output = entry_point.compute_output(input_arrays[0], n_threads=1)
        assert_close(
            entry_point, single_thread_output, expected[0][0], max(entry_point.tolerance, 1e-7)
        )


@parametrize_entry_points("threads")
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_call_in_forked_process_matches_parent(entry_point):
    (data,), context = make_inputs(entry_point, 1), multiprocessing.get_context("fork")
    expected, queue = entry_point.compute_output(data), context.Queue()
    worker = context.Process(
        target=lambda: queue.put(entry_point.compute_output(data)), daemon=True
    )
    worker.start()
    assert_close(entry_point, queue.get(timeout=60), expected, max(entry_point.tolerance, 1e-7))
    worker.join()


@parametrize_entry_points("progress")
def test_callback_exception_propagates(entry_point):
    data = make_inputs(entry_point, 2)[1]
    expected, initial_pools = entry_point.compute_output(data), threadpool_info()
    with pytest.raises(ZeroDivisionError):
        entry_point(data, progress=lambda _: 1 / 0)
    assert threadpool_info() == initial_pools
    np.testing.assert_array_equal(entry_point.compute_output(data), expected)


@pytest.fixture
def alarm_signals():
    """Yield a list with one item for each SIGALRM. The handler raises KeyboardInterrupt."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("needs an interval timer")
    received_signals = []

    def raise_interrupt(*_):
        received_signals.append(True)
        raise KeyboardInterrupt

    handler = signal.signal(signal.SIGALRM, raise_interrupt)
    yield received_signals
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, handler)


@parametrize_entry_points("threads")
def test_keyboard_interrupt_propagates(entry_point, alarm_signals):
    data = make_inputs(entry_point, 2)[1]
    expected, initial_pools = entry_point.compute_output(data), threadpool_info()
    for delay in (0.002, 0.005, 0.011):
        alarm_signals.clear()
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, delay)
            while not alarm_signals:
                entry_point(data)
    assert threadpool_info() == initial_pools
    np.testing.assert_array_equal(entry_point.compute_output(data), expected)


@parametrize_entry_points("factors")
@pytest.mark.usefixtures("alarm_signals")
def test_keyboard_interrupt_stops_nonterminating_fit(entry_point):
    data, initial_pools = make_inputs(entry_point, 2)[1], threadpool_info()
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        entry_point(data, tol=0, max_iter=10**9)
    assert threadpool_info() == initial_pools and entry_point(data).converged


DAEMON_THREAD_SCRIPT = """
import sys, threading, time, numpy as np, schatten as st
shape = [int(length) for length in sys.argv[1:]]
data = st.datasets.hide(np.random.default_rng(0).standard_normal(shape), 0.3)
def solve_forever(progress):
    while True:
        st.solve(data, "overlapped", 1, progress=progress)
for progress in (False, False, lambda _: time.sleep(1e-4)):
    threading.Thread(target=solve_forever, args=[progress], daemon=True).start()
time.sleep(0.2)
"""


@pytest.mark.parametrize("shape", ["8 8 8", "40 40 40", "700 700 2"])
def test_interpreter_exits_while_daemon_threads_are_in_calls(shape):
    command = [sys.executable, "-c", DAEMON_THREAD_SCRIPT, *shape.split()]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (process.returncode, process.stderr) == (0, "")
