import threading
from concurrent.futures import ThreadPoolExecutor

from schatten._runtime import blas_threads
from threadpoolctl import MKLController


class FakeMKL(MKLController):
    """Has MKL's semantics: a thread-local count, where 0 selects the global count of 8."""

    def __init__(self):
        self.local = threading.local()

    def get_num_threads(self):
        return getattr(self.local, "count", 0) or 8

    def set_num_threads(self, num_threads):
        previous, self.local.count = getattr(self.local, "count", 0), num_threads
        return previous


def test_overlapping_calls_restore_each_threads_mkl_count(monkeypatch):
    library = FakeMKL()
    monkeypatch.setattr(blas_threads, "_find_libraries", lambda: [library])
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:

        def get_counts():
            return [thread.submit(library.get_num_threads).result() for thread in (first, second)]

        second.submit(library.set_num_threads, 3).result()
        for thread in (first, second):
            thread.submit(blas_threads.limit_blas_threads).result()
        assert get_counts() == [1, 1]
        first.submit(blas_threads.restore_blas_threads).result()
        assert get_counts() == [8, 1]
        second.submit(blas_threads.restore_blas_threads).result()
        assert get_counts() == [8, 3]
