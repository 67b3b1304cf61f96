"""Progress bars. They show on a terminal and in a notebook, and leave logs clean."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

_showing = ContextVar("showing", default=False)


@contextmanager
def working(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Show a bar, unless an outer one is showing. The value is the function that advances it."""
    console = Console(stderr=True)
    if _showing.get() or total == 1 or not (console.is_terminal or console.is_jupyter):
        yield lambda: None
        return
    with Progress(*Progress.get_default_columns(), TimeElapsedColumn(), console=console, transient=True) as bars:
        task = bars.add_task(description, total=total)
        token = _showing.set(True)
        try:
            yield lambda: bars.advance(task)
        finally:
            _showing.reset(token)


def each[Item](items: Sequence[Item], description: str) -> Iterator[Item]:
    with working(description, len(items)) as advance:
        for item in items:
            yield item
            advance()
