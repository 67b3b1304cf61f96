"""What the benchmark command knows of a feature. Heavy imports belong inside its functions, where they are timed."""

from collections.abc import Callable
from typing import NamedTuple


class Feature(NamedTuple):
    tools: dict[str, Callable]  # "Python", or a peer's package: a function of the inputs, which may return an accuracy
    command: str = ""
    inputs: Callable = lambda size, seed: None  # untimed, in the timed process
    prepare: Callable = lambda size, seed: None  # writes files, in a process of its own
    large: bool = False
    scales: bool = True
