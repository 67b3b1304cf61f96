"""The settings of training, its learning rate in each round, and when it stops."""

from dataclasses import dataclass

import numpy as np

from spatialgh.errors import ConvergenceError, InputError, check_count

MOST_ROUNDS = 3000
CUTS, CUT = 3, 0.3  # of the learning rate, before a plateau ends training
LEAST_GAIN = 1e-4  # in the mean validation loss


@dataclass(frozen=True, kw_only=True)
class Training:
    """How a model's networks are trained.

    Parameters
    ----------
    members
        The size of the ensemble. Its spread stands for the uncertainty in the weights.
    validation
        The share of the rows that is held out to stop training, or a column that is true in those rows.
    epochs
        By default the learning rate is cut whenever the validation loss stalls, and training ends when that no
        longer helps. With a number, it falls along a cosine over that many epochs. The best weights are kept.
    batch_size, learning_rate, weight_decay
        AdamW's rows in each step, its first learning rate, and its decay of the weights.

    Examples
    --------
    >>> model = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Neural("x", hidden=(8,)), scale=0.1))
    >>> data = {"x": np.arange(50), "y": np.sin(np.arange(50) / 9)}
    >>> model.fit(data, training=sg.Training(members=1, epochs=2)).history.shape
    (2, 2)
    """

    members: int = 5
    validation: float | str = 0.1
    epochs: int | None = None
    batch_size: int = 256
    learning_rate: float = 3e-3
    weight_decay: float = 1e-2

    def __post_init__(self) -> None:
        check_count("members", self.members, most=100)
        check_count("batch_size", self.batch_size)
        check_count("epochs", 1 if self.epochs is None else self.epochs)
        share = 0.1 if isinstance(self.validation, str) else self.validation
        if not (0 < share < 1 and 0 < self.learning_rate < np.inf and 0 <= self.weight_decay < np.inf):
            raise InputError(f"validation is a share or a column, and the learning rate is positive, in {self}.")

    @property
    def columns(self) -> list[str]:
        return [self.validation] if isinstance(self.validation, str) else []


@dataclass
class Schedule:
    """The learning rate follows a cosine over `rounds` of `steps` each, or without `rounds` is cut at plateaus."""

    first_rate: float
    steps: int
    rounds: int | None
    done: int = 0
    best: float = np.inf
    stalled: int = 0
    cuts: int = 0

    @property
    def rate(self) -> float:
        share = CUT**self.cuts if self.rounds is None else (1 + np.cos(np.pi * self.done / self.rounds)) / 2
        return self.first_rate * share

    @property
    def rates(self) -> np.ndarray:
        """The rate in each step of the round. The first round warms up."""
        return self.rate * (np.ones(self.steps) if self.done else np.linspace(0.05, 1, self.steps))

    @property
    def finished(self) -> bool:
        return self.cuts > CUTS if self.rounds is None else self.done > self.rounds

    def record(self, loss: float) -> bool:
        """Take a round's validation loss, and say whether it is the best so far."""
        improved, patience = loss < self.best or not self.done, np.clip(400 // self.steps, 3, 12)
        self.stalled = 0 if loss < self.best - LEAST_GAIN else self.stalled + 1
        if improved:
            self.best = np.nan_to_num(loss, nan=np.inf)
        self.done += 1
        if self.stalled >= patience:
            self.stalled, self.cuts = 0, self.cuts + 1
        if self.rounds is None and self.done > MOST_ROUNDS:
            raise ConvergenceError(
                f"The validation loss still falls after {MOST_ROUNDS:,} rounds. Give sg.Training(epochs=)."
            )
        return improved
