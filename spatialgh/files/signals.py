"""What signals do while a file is being written. Every handler is put back afterwards."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

FATAL = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT", "SIGXCPU")]


@contextmanager
def before_dying(tidy: Callable[[], None]) -> Iterator[None]:
    """Call `tidy` if a signal is about to end the process, which then ends by that signal as it would have.

    A signal that the program ignores or handles is left to it. If its handler raises, as that of Ctrl-C does, the
    caller's `finally` tidies.
    """

    def die(number: int, _: object) -> None:
        tidy()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # a container's first process survives its own signal

    with _handled([number for number in FATAL if signal.getsignal(number) == signal.SIG_DFL], die):
        yield


@contextmanager
def postponed() -> Iterator[None]:
    """Hold signals back during a few quick steps that must not be parted."""
    received: list[int] = []
    restorable = [number for number in FATAL if signal.getsignal(number) is not None]
    try:
        with _handled(restorable, lambda number, _: received.append(number)):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


@contextmanager
def _handled(numbers: Sequence[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
