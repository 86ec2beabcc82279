"""asv suite that detects memory leaks over many calls."""

import contextlib
import gc
import itertools
import threading

import numpy as np
import psutil
import schatten as st

from .inputs import make_noisy_tucker

CALL_COUNT = 10_000
DENSE_DATA = make_noisy_tucker((6, 5, 4), 1, sigma=0.1)
INCOMPLETE_DATA = st.datasets.hide(DENSE_DATA, 0.1)
SPARSE_DATA = st.SparseTensor(
    np.argwhere(np.ones(DENSE_DATA.shape)), INCOMPLETE_DATA.ravel(), DENSE_DATA.shape
)
MULTITHREADED_DATA = make_noisy_tucker((40, 30, 30))


def build_prox_call():
    prox, lams = st.Prox("overlapped", DENSE_DATA.shape), itertools.cycle([0.5, 1])
    return lambda: prox(DENSE_DATA, next(lams))


def build_thread_count_call():
    thread_counts = itertools.cycle([2, 3])
    return lambda: st.svt(MULTITHREADED_DATA, 5, n_threads=next(thread_counts))


def run_on_new_thread():
    thread = threading.Thread(target=st.svt, args=[MULTITHREADED_DATA, 5])
    thread.start()
    thread.join()


def run_failing_solves():
    with contextlib.suppress(ZeroDivisionError):
        st.solve(INCOMPLETE_DATA, "latent", 1, progress=lambda _: 1 / 0)
    with contextlib.suppress(ValueError):
        st.solve(DENSE_DATA, "latent", 1, loss="poisson")


CALLS = {
    "ADMM": lambda: st.solve(INCOMPLETE_DATA, "overlapped", 1, certificate=True),
    "Newton": lambda: list(st.solve(DENSE_DATA, "latent", 1).components),
    "path": lambda: list(st.path(INCOMPLETE_DATA, "latent", [2, 1])),
    "sparse solve": lambda: st.solve(SPARSE_DATA, "latent", 3),
    "reused Prox": build_prox_call(),
    "cp": lambda: st.cp(INCOMPLETE_DATA, 1).tensor,
    "tucker": lambda: st.tucker(INCOMPLETE_DATA, 1).tensor,
    "denoise": lambda: st.denoise(DENSE_DATA),
    "complete": lambda: st.complete(INCOMPLETE_DATA),
    "robust_pca": lambda: st.robust_pca(DENSE_DATA),
    "alternating thread counts": build_thread_count_call(),
    "new threads": run_on_new_thread,
    "exceptions": run_failing_solves,
}


class Leaks:
    """Growth of resident memory over 10,000 calls, after 1,000 warm-up calls."""

    params = list(CALLS)
    param_names = ["call"]
    unit = "bytes per call"
    timeout = 600

    def track_growth(self, name):
        def measure_resident_bytes(call_count):
            for _ in range(call_count):
                CALLS[name]()
            gc.collect()
            return psutil.Process().memory_info().rss

        initial_bytes = measure_resident_bytes(CALL_COUNT // 10)
        return (measure_resident_bytes(CALL_COUNT) - initial_bytes) / CALL_COUNT
