"""Spreading work over the user's Dask cluster, or over threads. Without a client, Dask is never imported."""

import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from spatialgh.progress import each


def spread[Item, Result](
    work: Callable[[Item], Iterable[Result]], items: Sequence[Item], description: str, threads: int = 1
) -> Iterator[Result]:
    """All that `work` yields for each item, in order. Only a few items' results are held at a time.

    Without a cluster it takes up to `threads` threads.
    """
    client, threads = _client(), min(threads, os.cpu_count() or 1)
    if len(items) < 2 or (client is None and threads == 1):
        for item in each(items, description):
            yield from work(item)
    elif client is None:
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
            # The context tells the threads that a progress bar is showing already.
            yield from _in_order(
                lambda item: pool.submit(copy_context().run, _run, work, item), items, threads + 1, description
            )
    else:
        import cloudpickle

        # As a task, unlike scattered data, the scheduler can bring it back after a worker dies.
        shared = client.submit(bytes, cloudpickle.dumps(work), pure=False)
        submit = partial(client.submit, _run_pickled, shared, pure=False)
        yield from _in_order(submit, items, 2 * max(sum(client.nthreads().values()), 1), description)


def _in_order[Item](
    submit: Callable[[Item], Any], items: Sequence[Item], ahead: int, description: str
) -> Iterator[Any]:
    pending, waiting = deque(items), deque[Any]()
    for _ in each(items, description):
        while pending and len(waiting) < ahead:
            waiting.append(submit(pending.popleft()))
        yield from waiting.popleft().result()


def _run[Item, Result](work: Callable[[Item], Iterable[Result]], item: Item) -> list[Result]:
    import jax

    with jax.enable_x64(True):
        return list(work(item))


def _run_pickled(work: bytes, item: Any) -> list[Any]:
    return _run(pickle.loads(work), item)


def _client() -> Any:
    try:
        return sys.modules["distributed"].default_client()
    except KeyError, ValueError:
        return None
