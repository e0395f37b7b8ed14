"""Processes that carry out one job after another, so that the libraries are loaded only once.

Snakemake runs each job in one of its threads. These cannot do the work themselves: they share
the interpreter's lock, Matplotlib's settings and the record of warnings.
"""

import atexit
import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


class EndedError(Exception):
    """A worker's process ended during its job. The argument is its exit code."""


class Workers:
    """A pool. A job goes to the worker that finished last, or to a new one if none is idle."""

    def __init__(self) -> None:
        self._pipes: list[Connection] = []
        self._idle: list[tuple[Any, Connection]] = []
        atexit.register(self._close)

    def fork(self, count: int) -> None:
        """Start workers that share this process's libraries, if those survive a fork.

        They do on Linux, except Dask, which would wait for ever on its pools' lost threads.
        Call this before any job starts, or the workers would hold that job's locks and pipes.
        """
        if sys.platform == "linux" and "dask" not in sys.modules:
            gc.freeze()  # A search for cycles would copy every page that the processes share.
            self._idle += [self._start("fork") for _ in range(count)]

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            process, pipe = self._idle.pop()
        except IndexError:
            process, pipe = self._start("spawn")
        try:
            pipe.send((function, arguments))
            answer = pipe.recv()
        except (EOFError, ConnectionError):
            process.join()
            raise EndedError(process.exitcode) from None
        self._idle.append((process, pipe))
        return answer

    def _close(self) -> None:
        """Each worker ends when its pipe does, and so also if this process is killed."""
        for pipe in self._pipes:
            pipe.close()

    def _start(self, method: str) -> tuple[Any, Connection]:
        context: Any = multiprocessing.get_context(method)
        ours, theirs = context.Pipe()
        self._pipes.append(ours)
        inherited = self._pipes if method == "fork" else []
        process = context.Process(target=_serve, args=(theirs, inherited))
        process.start()
        theirs.close()
        return process, ours


def _serve(pipe: Connection, inherited: list[Connection]) -> None:
    for other in inherited:
        other.close()
    for interruption in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interruption, signal.SIG_DFL)
    # scikit-learn loads later, and would take every core whatever its job was given.
    os.environ["OMP_NUM_THREADS"] = "1"
    try:
        while True:
            function, arguments = pipe.recv()
            pipe.send(function(*arguments))
    except (EOFError, ConnectionError):
        return
