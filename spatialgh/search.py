"""The search over networks' sizes and training, by Optuna."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from spatialgh.errors import ConvergenceError, InputError
from spatialgh.model import Model
from spatialgh.neural.schedule import Training
from spatialgh.progress import each
from spatialgh.results.fit import Fit
from spatialgh.tables import Data


def search_networks(
    build: Callable[..., Model],
    data: Data,
    trials: int = 50,
    *,
    layers: tuple[int, int] = (2, 6),
    widths: tuple[int, int] = (16, 1024),
    training: Training | None = None,
    seed: int = 0,
) -> tuple[Fit, pd.DataFrame]:
    """Search for networks' settings. Return the fit with the best, and a table of the trials, the best first.

    The search covers the layers' number and width, batch normalisation, batch sizes from 256 to 4,096 and learning
    rates from 1e-5 to 0.1. Each trial trains one member, and all are judged on the same validation rows.

    Parameters
    ----------
    build
        A function that gives the model from the keywords `hidden` and `batch_norm`, which it passes to `sg.Neural`.
    data
        As for `Model.fit`.
    trials
        The number of settings to try.
    layers, widths
        The least and the most hidden layers, and units in each.
    training
        The other settings. The default is 50 epochs.
    seed
        The seed of the search and of each fit.

    Examples
    --------
    >>> def build(**settings):
    ...     return sg.Model(y=sg.Observed(dist.Normal, loc=sg.Neural("x", **settings), scale=0.1))
    >>> data, brief = {"x": np.arange(50), "y": np.sin(np.arange(50) / 9)}, sg.Training(members=1, epochs=2)
    >>> fit, trials = sg.search_networks(build, data, 1, layers=(1, 1), widths=(8, 8), training=brief)
    >>> trials[["layers", "width"]].to_numpy().tolist()
    [[1, 8]]
    """
    try:
        import optuna
    except ImportError as error:
        raise InputError("The search needs Optuna: pip install 'spatialgh[optuna]'.") from error
    base, tried = training or Training(epochs=50), []
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))

    def fitted(row: Any, members: int) -> Fit:
        model = build(hidden=(int(row["width"]),) * int(row["layers"]), batch_norm=bool(row["batch_norm"]))
        settings = replace(base, members=members, batch_size=int(row["batch_size"]), learning_rate=row["learning_rate"])
        return model.fit(data, seed=seed, training=settings)

    for _ in each(range(trials), "Searching"):
        trial = study.ask()
        row = {
            "layers": trial.suggest_int("layers", *layers),
            "width": 2 ** trial.suggest_int("log width", *(round(np.log2(width)) for width in widths)),
            "batch_norm": trial.suggest_categorical("batch_norm", [False, True]),
            "batch_size": 2 ** trial.suggest_int("log batch size", 8, 12),
            "learning_rate": trial.suggest_float("learning_rate", 1e-5, 0.1, log=True),
        }
        try:
            loss = fitted(row, 1).history["validation_loss"].min()
        except ConvergenceError:
            loss = np.inf
        if np.isnan(loss):
            raise InputError("The model has no sg.Neural term, so there is nothing to search over.")
        study.tell(trial, loss)
        tried.append(row | {"validation_loss": loss})
    if not tried:
        raise InputError(f"A search needs at least one trial, not {trials}.")
    table = pd.DataFrame(tried).rename_axis("trial").sort_values("validation_loss")
    return fitted(table.iloc[0], base.members), table
