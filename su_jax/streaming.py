"""Doing file work on threads, a bounded distance ahead of its consumer."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from su_jax.hardware import usable_cores

THREADS = min(16, usable_cores())


def map_ahead[T, U](function: Callable[[T], U], inputs: Iterable[T], ahead: int = 0) -> Iterator[U]:
    """Like `map`, on threads. `ahead` more results than there are threads may wait in memory."""
    with ThreadPoolExecutor(THREADS) as pool:
        pending: deque[Future[U]] = deque()
        for value in inputs:
            pending.append(pool.submit(function, value))
            if len(pending) > ahead + THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
