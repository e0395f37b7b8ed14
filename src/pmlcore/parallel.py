"""Run kernels on threads, while the calling thread stays free to answer Ctrl-C."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, Protocol, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from pmlcore import cgroups, progress


class Cancellable(Protocol):
    """Work that counts its steps, and that another thread can stop."""

    @property
    def done(self) -> int: ...

    def cancel(self) -> None: ...


T = TypeVar("T")
R = TypeVar("R")
K = TypeVar("K", bound=Cancellable)

_blas_lock = Lock()
_blas_limits: list[Any] = []


def usable_cores() -> int:
    """Count the cores that this process may use, and that its quota of time can keep busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cgroups.cpu_limit()))


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread: its own would compete with ours, and change the rounding.

    Most builds have one setting for the process, so it is restored when the last of all threads'
    blocks ends. OpenMP and MKL builds have one for each thread, so every worker needs a block.
    """
    with _blas_lock:
        _blas_limits.append(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()


def map_threads(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Apply `work` to each item. Each must be short, since Ctrl-C is answered between them.

    The calling thread takes its share, so that its core is not left idle while others wake.
    """
    waiting = deque(range(len(items)))
    results: dict[int, R] = {}

    def serve(after_each: Callable[[float], None]) -> None:
        try:
            while (index := _take(waiting)) is not None:
                results[index] = work(items[index])
                after_each(len(results) / len(items))
        finally:
            waiting.clear()  # One failure stops every thread.

    helpers = min(threads, len(items)) - 1
    if helpers < 1:
        serve(progress.advance)
    else:
        with ThreadPoolExecutor(helpers) as pool:
            try:
                futures = [
                    pool.submit(serial_blas()(serve), lambda _: None) for _ in range(helpers)
                ]
                serve(progress.advance)
            finally:
                waiting.clear()
        for future in futures:
            future.result()
    return [results[index] for index in range(len(items))]


def sum_threads(work: Callable[[T], R], items: Sequence[T], threads: int) -> R:
    """The sum of `work` over the items, in their order. A term is added as soon as its turn comes.

    So memory holds about one term for each thread, however many items there are.
    """
    early: dict[int, R] = {}
    total: Any = None
    added, lock = 0, Lock()

    def contribute(index: int) -> None:
        nonlocal total, added
        term = work(items[index])
        with lock:
            early[index] = term
            while added in early:
                total, added = add(total, early.pop(added)), added + 1

    map_threads(contribute, range(len(items)), threads)
    return total


def add(first: Any, second: Any = None) -> Any:
    """The sum of two summaries. Tuples and dicts add entry by entry, and None is no rows."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, tuple):
        return tuple(map(add, first, second))
    if isinstance(first, dict):
        return {key: add(first.get(key), second.get(key)) for key in first | second}
    return first + second


def run_tasks(work: Callable[[K], R], tasks: Sequence[K], threads: int, steps: int) -> list[R]:
    """Apply `work`, which takes `steps` steps, to kernels that Ctrl-C can cancel midway."""
    before = sum(task.done for task in tasks)
    with ThreadPoolExecutor(threads) as pool:
        try:
            futures = [pool.submit(serial_blas()(work), task) for task in tasks]
            pending = set(futures)
            while pending:
                finished, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                progress.advance((sum(task.done for task in tasks) - before) / steps / len(tasks))
        except BaseException:
            for task in tasks:
                task.cancel()
            raise
    return [future.result() for future in futures]


def _take(waiting: deque[int]) -> int | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
