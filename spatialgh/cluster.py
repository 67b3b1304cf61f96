"""Spreading work over the user's Dask cluster, or over threads. Without a client, Dask is never imported."""

import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import ContextVar, copy_context
from functools import partial, wraps
from itertools import chain
from typing import Any

from threadpoolctl import threadpool_limits

from spatialgh.progress import each

MOST_THREADS = 2  # Each holds a task's arrays, and they share the interpreter's lock.
_in_thread = ContextVar("in_thread", default=False)


def cores() -> int:
    """Return the number of threads to work on: two, unless the process may use only one core."""
    return min(MOST_THREADS, os.process_cpu_count() or 1)


def beside_others() -> bool:
    """Say whether this thread is one of several that share some work."""
    return _in_thread.get()


def on_own_threads[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a function with BLAS on one thread. Its threads would compete with ours, and their number moves its sums."""

    @wraps(function)
    def wrapped(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with threadpool_limits(1, "blas"):
            return function(*arguments, **keywords)

    return wrapped


def in_threads[Item, Result](work: Callable[[Item], Iterable[Result]], items: Iterable[Item]) -> Iterator[Result]:
    """Yield all that `work` yields for each item, in order. Only a few items and their results are held at a time."""
    return chain.from_iterable(_on_threads(work, items))


def together(*tasks: Callable[[], object]) -> None:
    """Do some tasks side by side. XLA compiles without the interpreter's lock, so it pairs well with Python."""
    list(_on_threads(lambda task: [task()], tasks, len(tasks)))


def spread[Item, Result](
    work: Callable[[Item], Iterable[Result]], items: Sequence[Item], description: str, threaded: bool = False
) -> Iterator[Result]:
    """Do as `in_threads` does on a cluster, with a progress bar. Without one it takes threads only if `threaded`."""
    if len(items) > 1 and (client := _client()):
        found = _on_cluster(client, work, items)
    else:
        found = _on_threads(work, items) if threaded and len(items) > 1 else map(work, items)
    for _, results in zip(each(items, description), found, strict=True):
        yield from results


def _on_threads(
    work: Callable[[Any], Iterable[Any]], items: Iterable[Any], ahead: int = MOST_THREADS + 1
) -> Iterator[Iterable[Any]]:
    if beside_others() or cores() == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(cores()) as pool:
        # The context tells the threads that a progress bar is showing already.
        yield from _in_order(lambda item: pool.submit(copy_context().run, _run, work, item), items, ahead)


def _on_cluster(client: Any, work: Callable[[Any], Iterable[Any]], items: Iterable[Any]) -> Iterator[Iterable[Any]]:
    import cloudpickle

    # As a task, unlike scattered data, the scheduler can bring it back after a worker dies.
    shared = client.submit(bytes, cloudpickle.dumps(work), pure=False)
    submit = partial(client.submit, _run_pickled, shared, pure=False)
    return _in_order(submit, items, 2 * max(sum(client.nthreads().values()), 1))


def _in_order(submit: Callable[[Any], Any], items: Iterable[Any], ahead: int) -> Iterator[Iterable[Any]]:
    waiting = deque[Any]()
    for item in items:
        waiting.append(submit(item))
        if len(waiting) == ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def _run[Item, Result](work: Callable[[Item], Iterable[Result]], item: Item) -> list[Result]:
    jax = sys.modules.get("jax")  # Reading needs none, and it is slow to import.
    with jax.enable_x64(True) if jax else nullcontext(), _in_thread.set(True):
        return list(work(item))


def _run_pickled(work: bytes, item: Any) -> list[Any]:
    return _run(pickle.loads(work), item)


def _client() -> Any:
    try:
        return sys.modules["distributed"].default_client()
    except KeyError, ValueError:
        return None
