"""The model: observed columns, fitted, simulated and cross-validated."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, get_args

import numpy as np

from spatialgh.compiled import in_float64
from spatialgh.compiler.form import realise
from spatialgh.compiler.likelihood import as_recorded, form_of
from spatialgh.compiler.prior_draws import prior_draws
from spatialgh.compiler.resolution import resolve
from spatialgh.compiler.resolved import ResolvedModel, check_covariates, training_table
from spatialgh.errors import ConvergenceError, InputError, check_choice, check_count
from spatialgh.inference.doubts import should_be_sampled
from spatialgh.inference.fitting import Method, Start, infer
from spatialgh.inference.mcmc import nuts
from spatialgh.inference.starts import best_start
from spatialgh.language.observed import Observed, PointProcess
from spatialgh.neural.schedule import Training
from spatialgh.neural.training import trained
from spatialgh.progress import working
from spatialgh.results.cross_validation import cross_validate
from spatialgh.results.fit import Fit
from spatialgh.results.folds import assign_folds
from spatialgh.results.scores import Scores
from spatialgh.sparse.blas import one_thread
from spatialgh.tables import ByRow, Data, Table


class Model:
    """A latent Gaussian model of one or more observed columns.

    Parameters
    ----------
    **observed
        An `Observed` or a `PointProcess` for each column, under that column's name. Columns may share terms, and
        each may be missing in some rows.

    Examples
    --------
    >>> data = pd.DataFrame({"x": np.arange(40) / 10})
    >>> data["y"] = 1 + 2 * data["x"] + np.random.default_rng(0).normal(0, 0.1, 40)
    >>> model = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Constant() + sg.Linear("x", name="slope")))
    >>> print(model.fit(data).summary().loc["slope", "mean"].round(1))
    2.0
    >>> model.simulate(data, count=3)["y"].shape
    (3, 40)
    >>> print(model.cross_validate(data, folds=2).summary().loc["y", "rmse"].round(1))
    0.1
    """

    def __init__(self, **observed: Observed) -> None:
        if not observed or not all(isinstance(value, Observed) for value in observed.values()):
            raise InputError("A model names its observed columns: sg.Model(y=sg.Observed(dist.Normal, loc=...)).")
        self.observed = observed

    def __repr__(self) -> str:
        return "Model(" + ", ".join(f"{name} ~ {observed!r}" for name, observed in self.observed.items()) + ")"

    @in_float64
    def fit(
        self,
        data: Data,
        method: Method = "laplace",
        *,
        seed: int = 0,
        start: Fit | None = None,
        chains: int = 4,
        draws: int = 500,
        training: Training | None = None,
        engine: Literal["numba", "cholmod"] = "numba",
    ) -> Fit:
        """Fit the model. A fit that does not converge raises `ConvergenceError`.

        Parameters
        ----------
        data
            A DataFrame, a mapping of columns, or a Dataset, whose cells are the rows.
        method
            "laplace" averages over the outer parameters, and takes a better route where it doubts itself. "map" holds
            them at their marginal mode. "nuts" samples the posterior, guided by the Laplace fit.
        seed
            The seed of the chains and of the networks' training, and the default seed of the fit's draws.
        start
            An earlier fit to start from. Parameters are matched by name.
        chains, draws
            For "nuts": the number of chains, and of draws kept from each.
        training
            How any networks are trained. `method` then applies to the rest of the model, given them.
        engine
            The sparse Cholesky factorisation. "cholmod" needs the extra of that name.
        """
        check_choice("method", method, get_args(Method.__value__))
        nuts.check_lengths(chains, draws)
        training, history = training or Training(), None
        with one_thread():  # idle BLAS threads spin, and take a core from JAX and the factor
            resolved = ResolvedModel.of(self.observed, training_table(self.observed, data, training.columns), engine)
            if resolved.layout.networks:
                resolved, history = trained(resolved, training, seed)
            with working("Fitting"):
                posterior = infer(
                    resolved, method, Start.like(start.posterior, resolved) if start else best_start(resolved)
                )
            sample = nuts.sample(posterior, chains, draws, seed) if method == "nuts" else None
            if method == "laplace" and should_be_sampled(posterior):
                with suppress(ConvergenceError, np.linalg.LinAlgError):  # `check` then reports the doubt
                    sample = nuts.sample(posterior, chains, draws, seed, nuts.THINNINGS[:1])
        return Fit(posterior, method, seed, sample, history)

    @in_float64
    def simulate(self, data: Data, count: int = 1, seed: int = 0) -> dict[str, ByRow]:
        """Draw each observed column from the prior, and each of its parameters under a name such as "y.loc".

        Parameters
        ----------
        data
            The rows. Default priors take their scale from an observed column if it is there, and otherwise from 1.
        count, seed
            The number of draws, which lie along a first axis, and their seed.
        """
        if any(isinstance(observed, PointProcess) for observed in self.observed.values()):
            raise InputError("To simulate a point process, use dist.Poisson with exposure= on its integration points.")
        check_count("count", count)
        table = Table.of(data, [c for observed in self.observed.values() for c in observed.columns()], self.observed)
        for observed in self.observed.values():
            check_covariates(observed, table)
        layout = resolve(self.observed, dict.fromkeys(self.observed, table))
        if layout.networks:
            raise InputError("A network has no prior to draw from. Fit the model, and use the fit's simulate.")
        rng = np.random.default_rng(seed)
        layout, latent, outer = prior_draws(layout, table, count, rng)
        results: dict[str, np.ndarray] = {}
        for name, observed in self.observed.items():
            form, predictors = form_of(observed, layout, table)
            eta = predictors.linear_predictors(latent, outer)
            drawn = {name: as_recorded(observed, table, realise(form, eta, predictors.known, rng).T)}
            for part, tree in zip(form.names, form.trees, strict=True):
                drawn[f"{name}.{part}"] = realise(tree, eta, predictors.known, rng).T
            results |= {key: np.where(predictors.outside, np.nan, values) for key, values in drawn.items()}
        return {name: table.shaped(values, draw=np.arange(count)) for name, values in results.items()}

    def cross_validate(
        self,
        data: Data,
        *,
        site: str | Sequence[str] | None = None,
        block: float | None = None,
        time: str | None = None,
        folds: int = 5,
        method: Method = "laplace",
        training: Training | None = None,
        level: float = 0.95,
        seed: int = 0,
    ) -> Scores:
        """Refit without each fold, and score its rows. By default the rows are dealt into folds at random.

        A row that the other folds cannot predict, such as the only one of its category, has missing scores.

        Parameters
        ----------
        data, method, training
            As for `fit`.
        site
            A column, or the coordinate columns. Rows that agree in it are held out together.
        block
            The side of spatial blocks that are held out whole, in the units of the model's mesh.
        time
            A column, of which each fold is one unbroken stretch.
        folds
            The number of folds.
        level
            The probability of the intervals that are scored.
        seed
            The seed of the folds and of their fits.
        """
        if any(isinstance(observed, PointProcess) for observed in self.observed.values()):
            raise InputError("A point process has no rows to hold out. Compare fits by log_marginal_likelihood.")
        check_choice("method", method, get_args(Method.__value__))
        grouping = [site] if isinstance(site, str) else list(site or ())
        columns = grouping + ([time] if time else []) + (training.columns if training else [])
        table = training_table(self.observed, data, columns)
        values = (value for observed in self.observed.values() for value in observed.values())
        mesh = next((mesh for value in values for mesh in value.meshes()), None)
        present = np.flatnonzero(~np.all([np.isnan(table.numbers(name)) for name in self.observed], axis=0))
        table = table.take(present)
        fold_of = assign_folds(table, folds, seed, grouping, time, block, mesh)

        def refit(fold: int, start: Fit | None, observed: dict[str, Observed], rows: Table) -> Fit:
            return Model(**observed).fit(rows, method, seed=seed + fold, start=start, training=training)

        return cross_validate(self.observed, table, fold_of, refit, level)
