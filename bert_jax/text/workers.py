"""Spreads batches of text over every core. It takes processes, because most of the work holds Python's lock."""

import collections
import signal
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

import loky  # unlike multiprocessing, it neither forks a process that runs JAX nor runs the user's script again

Batch = TypeVar("Batch")
Result = TypeVar("Result")

BATCHES_FOR_A_WORKER = 8  # fewer are done before a process has started

_work: Callable[[Any], Any]


def map_batches(work: Callable[[Batch], Result], batches: Iterable[Batch], count: int) -> Generator[Result, None, None]:
    """In order, with only a few of the `count` batches in memory at once. Each process keeps one copy of `work`."""
    workers = min(loky.cpu_count(), count // BATCHES_FOR_A_WORKER)
    if workers < 2:
        yield from map(work, batches)
        return
    pending: collections.deque[Future[Result]] = collections.deque()
    # With a timeout, workers leave by themselves if this process is killed.
    options = {"timeout": 60, "env": {"TOKENIZERS_PARALLELISM": "false"}}
    with loky.ProcessPoolExecutor(workers, initializer=_start, initargs=(work,), **options) as pool:
        for batch in batches:
            pending.append(pool.submit(_work_on, batch))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _start(work: Callable[[Any], Any]) -> None:
    global _work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    _work = work


def _work_on(batch: Any) -> Any:
    return _work(batch)
