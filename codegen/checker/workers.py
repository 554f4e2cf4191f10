"""Shares the calls of a pure function among the processor's cores, in forked processes."""

from __future__ import annotations

import gc
import os
import pickle
import random
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import BinaryIO, Generic, NoReturn, TypeVar

from codegen.support.threads import has_other_threads

Task = TypeVar("Task")
Result = TypeVar("Result")

_ENDING = (signal.SIGINT, signal.SIGTERM)
_WATCH_SECONDS = 0.2


class WorkerDied(Exception):
    pass


def usable_cores() -> int:
    """A fork is safe only on Linux, and only while no other thread might hold a lock."""
    if sys.platform != "linux" or has_other_threads():
        return 1
    return len(os.sched_getaffinity(0))


def in_workers(
    work: Callable[[Task], Result], tasks: Iterable[Task], count: int
) -> Generator[tuple[Task, Result | None], None, None]:
    """Yields each task, in order, with its result. Closing the generator ends the workers.

    The result is None if the caller must do the task itself: `work` has raised an exception, or
    there is no worker for it. Each process goes through its own copy of `tasks`.
    """
    shares = _shares(tasks, count)
    with ExitStack() as stack:
        workers: dict[int, _Worker[Result]] = {}
        with suppress(OSError):  # The system has no room for another process.
            for k in range(count if count > 1 else 0):
                workers[k] = _Worker(_results(work, shares, k), stack)
        for task, share in shares:
            yield task, workers[share].receive() if share in workers else None


def _shares(tasks: Iterable[Task], count: int) -> Iterator[tuple[Task, int]]:
    """Tasks go round in a new order each time, so that no worker gets all the long ones."""
    rng, turns = random.Random(0), list[int]()
    for task in tasks:
        turns = turns or rng.sample(range(count), count)
        yield task, turns.pop()


def _results(
    work: Callable[[Task], Result], shares: Iterator[tuple[Task, int]], own: int
) -> Iterator[Result | None]:
    for task in (task for task, share in shares if share == own):
        result = None
        with suppress(Exception):
            result = work(task)
        yield result


class _Worker(Generic[Result]):
    def __init__(self, results: Iterator[Result | None], stack: ExitStack) -> None:
        """The process goes through `results`, and lives at most as long as the stack."""
        parent, (ours, theirs) = os.getpid(), os.pipe()
        self._pipe = stack.enter_context(os.fdopen(ours, "rb"))
        self._status: int | None = None
        with os.fdopen(theirs, "wb") as pipe, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # It is about the progress thread.
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING)
            try:
                self._pid = os.fork()
                if not self._pid:
                    _serve(results, pipe, parent)
                stack.callback(self._end)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def receive(self) -> Result | None:
        try:
            result: Result | None = pickle.load(self._pipe)
        except (EOFError, pickle.UnpicklingError):
            code = self._end()
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            raise WorkerDied(cause) from None
        return result

    def _end(self) -> int:
        if self._status is None:
            self._status = 0
            with suppress(OSError):  # The user's program may reap its children itself.
                os.kill(self._pid, signal.SIGKILL)
                self._status = os.waitpid(self._pid, 0)[1]
        return os.waitstatus_to_exitcode(self._status)


def _serve(results: Iterator[object], pipe: BinaryIO, parent: int) -> NoReturn:
    """The parent's finalizers, exit functions and handlers of `_ENDING` never run here."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
        os._exit(1)

    try:
        gc.freeze()
        threading.Thread(target=watch, daemon=True).start()
        for result in results:
            pickle.dump(result, pipe)
            pipe.flush()
        os._exit(0)
    finally:
        os._exit(1)
