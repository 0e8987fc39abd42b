"""Threads: several for jobs on long arrays, and one for BLAS, where more would only wait."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Protocol, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_MOST_THREADS = 4

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limit = ExitStack()
_fits = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the first fit to start sets it and the last lifts it."""
    global _fits
    with _lock:
        if not _fits:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _fits += 1
    try:
        yield
    finally:
        with _lock:
            _fits -= 1
            if not _fits:
                _limit.close()


class Start(Protocol):
    def __call__(self, job: Callable[[int], T], number: int, /) -> Callable[[], T]: ...


@contextmanager
def starting_jobs(*, threaded: bool, spare: int = 0) -> Iterator[Start]:
    """Yield `start(job, number)`, which returns a call that waits for `job(number)`.

    Jobs begin in the order of their start, so one may wait for an earlier one. A `spare` thread
    beyond the cores keeps them all busy when the jobs are few and long.
    """
    if not (threaded and threading.main_thread().is_alive()):  # Python starts none after its end
        yield lambda job, number: cache(partial(job, number))
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(min((os.cpu_count() or 1) + spare, _MOST_THREADS))
    try:
        with one_blas_thread():
            yield lambda job, number: pool.submit(job, number).result
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # an interrupt does not wait for a long job


def each_block(job: Callable[[slice], object], length: int, size: int, *, fewest: int = 2) -> None:
    """Call `job` on each block of range(length): in threads, from `fewest` blocks on."""
    firsts = range(0, length, size)
    with starting_jobs(threaded=len(firsts) >= fewest) as start:
        for wait in [start(lambda at: job(slice(at, at + size)), first) for first in firsts]:
            wait()
