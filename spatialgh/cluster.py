"""Spreading work over the user's Dask cluster, if there is a client. Without one, Dask is never imported."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from spatialgh.progress import each

Item = TypeVar("Item")
Result = TypeVar("Result")


def spread(work: Callable[[Item], Iterable[Result]], items: Sequence[Item], description: str) -> Iterator[Result]:
    """All that `work` yields for each item, in order. Only a few items' results are held at a time."""
    if (client := _client()) is None or len(items) < 2:
        for item in each(items, description):
            yield from work(item)
        return
    import cloudpickle

    # As a task, unlike scattered data, the scheduler can bring it back after a worker dies.
    shared, waiting = client.submit(bytes, cloudpickle.dumps(work), pure=False), deque[Any]()
    ahead, pending = 2 * max(sum(client.nthreads().values()), 1), deque(items)
    for _ in each(items, description):
        while pending and len(waiting) < ahead:
            waiting.append(client.submit(_run, shared, pending.popleft(), pure=False))
        yield from waiting.popleft().result()


def _run(work: bytes, item: Any) -> list[Any]:
    import cloudpickle
    import jax

    with jax.enable_x64(True):
        return list(cloudpickle.loads(work)(item))


def _client() -> Any:
    try:
        return sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return None
