"""A fitted model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh import files
from spatialgh.compiled import in_float64
from spatialgh.compiler.resolved import check_covariates
from spatialgh.errors import InputError, check_count, check_probabilities, listed
from spatialgh.inference.fitting import Method
from spatialgh.inference.mcmc.sample import AnyPosterior, SampledPosterior
from spatialgh.inference.mixture import MixturePosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.language.expressions import Expression, Term, columns_of
from spatialgh.language.observed import Observed, PointProcess
from spatialgh.language.transformed import transforms
from spatialgh.latent.blocks import Block
from spatialgh.latent.matern.term import Matern
from spatialgh.mesh import Mesh, uncovered
from spatialgh.results import arviz, checks, storage, summary
from spatialgh.results.at_rows import PosteriorAtRows
from spatialgh.results.predictive import Predictive, PredictiveByColumn
from spatialgh.results.scores import Scores, score_rows
from spatialgh.storage import serialiser
from spatialgh.storage.kinds import stored
from spatialgh.storage.verification import verify
from spatialgh.tables import ByRow, Data, Table


def _state(fit: Fit) -> dict[str, Any]:
    return {
        "resolved": fit.posterior.resolved,
        "posterior": storage.posterior_state(fit.posterior),
        "draws": fit.sample and storage.sample_state(fit.sample),
        "predictions": storage.recorded_predictions(fit.posterior),
        **{name: getattr(fit, name) for name in ("method", "seed", "rounds")},
    }


def _restored(state: dict[str, Any]) -> Fit:
    posterior = storage.restored_posterior(state["resolved"], state["posterior"])
    verify(state["predictions"], storage.recorded_predictions(posterior))
    sample = state["draws"] and storage.restored_sample(state["resolved"], state["draws"])
    return Fit(posterior, state["method"], state["seed"], sample, state["rounds"])


@stored("fit.model", state=_state, restore=_restored)
@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, as `Model.fit` and `load` return it.

    Examples
    --------
    >>> data = pd.DataFrame({"x": np.arange(40) / 10})
    >>> data["y"] = 1 + 2 * data["x"] + np.random.default_rng(0).normal(0, 0.1, 40)
    >>> fit = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Constant(name="a") + sg.Linear("x", name="b"))).fit(data)
    >>> fit.summary()["mean"].round(1).to_dict()
    {'a': 1.0, 'b': 2.0, 'scale': 0.1}
    >>> fit.predict({"x": [1.0, 2.0]})["y"].mean.round(1), fit.evaluate("y.scale", data[:1]).mean.round(1)
    (array([3., 5.]), array([0.1]))
    >>> fit.simulate(count=3)["y"].shape, fit.to_arviz(draws=200).posterior["b"].shape
    ((3, 40), (4, 50))
    >>> print(fit.score(data).summary().loc["y", "rmse"].round(1), bool(fit.check()))
    0.1 True
    """

    posterior: GaussianPosterior
    method: Method
    seed: int
    sample: SampledPosterior | None = None  # of a NUTS fit, which `posterior` only guided
    rounds: np.ndarray | None = None  # of the networks' training

    @property
    def model(self) -> Mapping[str, Observed]:
        """The model's observed columns, by name."""
        return self.posterior.resolved.model

    @property
    def log_marginal_likelihood(self) -> float:
        """log p(y), by Laplace's method over the latent values and then over the outer parameters."""
        return float(self.posterior.log_marginal_likelihood)

    @property
    def log_posterior(self) -> float:
        """log p(y, psi) at the mode, with all constants. psi holds the outer parameters on their link scales."""
        layout = self.posterior.resolved.layout
        units = [parameter.link.scale for parameter in layout.outer if parameter.link.name == "identity"]
        return float(self.posterior.log_density - np.log(units).sum())

    @property
    def history(self) -> pd.DataFrame:
        """The learning rate and the mean validation loss in each round of the networks' training."""
        return pd.DataFrame(self.rounds, columns=["learning_rate", "validation_loss"]).rename_axis("round")

    @property
    def meshes(self) -> dict[str, Mesh]:
        """The mesh that each field ended on, by the field's name. It only bounds one that is computed at its places."""
        return {block.name: block.field.mesh for block in self.posterior.resolved.layout.blocks.values() if block.field}

    @property
    def _final(self) -> AnyPosterior:
        return self.sample or self.posterior

    @in_float64
    def _at_rows(
        self, groups: list[list[Expression]], new: Data | None, optional: Sequence[str] = ()
    ) -> PosteriorAtRows:
        """Carry the posterior to `new`, for each group of expressions whose columns it has."""
        data = self.posterior.resolved.table if new is None else new
        table = Table.of(data, [], [*optional, *(column for group in groups for column in columns_of(group))])
        present = [group for group in groups if all(column in table for column in columns_of(group))]
        if not present:
            table = Table.of(data, columns_of(groups[0]))  # which names a missing column
        return PosteriorAtRows.of(self._final, present, table, self.seed)

    def predict(self, new: Data | None = None) -> Mapping[str, Predictive]:
        """Return the distribution of a new observation of each column, or of a point process's intensity.

        Parameters
        ----------
        new
            A DataFrame's rows or a Dataset's cells. The default is the training rows.
            Places, times and the groups of `sg.IID` may be new.
        """
        targets = {n: o.value("intensity") if isinstance(o, PointProcess) else o for n, o in self.model.items()}
        parts = [target.values() if isinstance(target, Observed) else [target] for target in targets.values()]
        settings = [column for observed in self.model.values() for column in observed.columns()]
        predictions = PredictiveByColumn(self._at_rows(parts, new, [*settings, *self.model]), targets)
        return predictions if len(targets) > 1 else dict(predictions)

    def evaluate(self, what: Expression | str, new: Data | None = None) -> Predictive:
        """Return the posterior of a term or an expression.

        Parameters
        ----------
        what
            The expression, the name of a term, or a name such as "y.scale" for a parameter on its natural scale.
        new
            A DataFrame's rows or a Dataset's cells. The default is the training rows.
        """
        expression = what if isinstance(what, Expression) else self._named(what)
        return Predictive(self._at_rows([[expression]], new), expression, str(what))

    def _named(self, name: str) -> Expression:
        layout = self.posterior.resolved.layout
        known: dict[str, Expression] = {layout.resolved_terms[key].name: term for key, term in layout.terms.items()}
        for column, observed in self.model.items():
            for part in transforms(*observed.values()):
                known |= {part.label: part, f"{part.label}.field": part.field.value}
                known |= {f"{part.label}.{name}": part.marginal.value(name) for name in part.marginal.parameters}
            for parameter in observed.names:
                known[f"{column}.{parameter}"] = observed.value(parameter)
                if len(self.model) == 1:
                    known[parameter] = observed.value(parameter)
        if not isinstance(name, str) or name not in known:
            given = repr(name) if isinstance(name, str) else f"by a {type(name).__name__}"
            scale = given.endswith((".range'", ".sd'"))
            hint = " A field's range and sd are in summary and local_scales." if scale else ""
            raise InputError(f"The model has nothing called {given}. It has: {listed(known, 20)}.{hint}")
        return known[name]

    def local_scales(self, field: Matern | str, new: Data | None = None) -> pd.DataFrame | xr.Dataset:
        """Return a field's `range` and `sd` at some places, given the outer parameters' posterior mean.

        Parameters
        ----------
        field
            An `sg.Matern` of the model, or its name.
        new
            A DataFrame's rows or a Dataset's cells. The default is the training rows.

        Examples
        --------
        >>> data = pd.DataFrame({"u": [0, 1, 0], "v": [0, 0, 1], "y": [0.1, 0.4, 0.2]})
        >>> field = sg.Matern(sg.Mesh.around(data, ("u", "v"), edge=0.5), range=2.0, sd=0.5)
        >>> fit = sg.Model(y=sg.Observed(dist.Normal, loc=field, scale=0.1)).fit(data)
        >>> fit.local_scales(field).iloc[0].round(2).to_dict()
        {'range': 2.0, 'sd': 0.5}
        """
        layout, term = self.posterior.resolved.layout, field if isinstance(field, Expression) else self._named(field)
        block = layout.lookup(term) if isinstance(term, Term) else None
        if not (isinstance(block, Block) and block.field):
            raise InputError(f"{field!r} is not an sg.Matern, so it has no range.")
        outer = self.sample.outer.mean((0, 1)) if self.sample else self.posterior.outer_mean
        table = Table.of(self.posterior.resolved.table if new is None else new, block.field.mesh.coords)
        shape, projector = (
            block.field.local_scales(layout.values(block.field, outer)),
            block.field.mesh.projector(table),
        )
        outside = np.where(uncovered(projector), np.nan, 0)
        logs = {"range": shape.log_range, "sd": shape.log_sd + np.log(layout.value(block.sd, outer))}
        scales = {name: table.shaped(np.exp(projector @ values + outside)) for name, values in logs.items()}
        return pd.DataFrame(scales, table.frame.index) if table.grid is None else xr.Dataset(scales)

    def simulate(self, new: Data | None = None, count: int = 1, seed: int | None = None) -> dict[str, ByRow]:
        """Draw every observed column jointly from the posterior predictive distribution.

        Parameters
        ----------
        new
            A DataFrame's rows or a Dataset's cells. The default is the training rows.
        count, seed
            The number of draws, which lie along a first axis, and their seed. The default seed is the fit's.
        """
        return {name: predictive.sample(count, seed) for name, predictive in self.predict(new).items()}

    def score(self, new: Data, level: float = 0.95) -> Scores:
        """Score the predictions of observed values.

        Parameters
        ----------
        new
            Rows with one or more of the observed columns. Missing values are passed over.
        level
            The probability of the intervals that are scored.
        """
        check_probabilities("level", level)
        scored = {name: observed for name, observed in self.model.items() if not isinstance(observed, PointProcess)}
        columns = [column for observed in scored.values() for column in observed.columns()]
        table, frames = Table.of(new, [], [*scored, *columns]), []
        for name, observed in scored.items():
            if name in table and len(rows := observed.rows(name, table)):
                rows.require(observed.columns())
                check_covariates(observed, rows)
                predictive = Predictive(self._at_rows([observed.values()], rows), observed, name)
                scores = score_rows(predictive, rows.numbers(name), level)
                frames.append(pd.DataFrame({"variable": name, **scores}, index=rows.frame.index))
        if not frames:
            raise InputError(f"There is nothing to score: the data have no values of {listed(self.model)}.")
        return Scores(pd.concat(frames), level)

    @in_float64
    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the posterior of each coefficient and parameter.

        `role` is "inner" for what is integrated out with the fields, "reshaping" for what is integrated out
        after them, and "outer" for the rest. A NUTS fit adds `r_hat` and `ess`.

        Parameters
        ----------
        level
            The probability of the central interval from `lower` to `upper`.
        """
        return summary.summary(self._final, check_probabilities("level", level)[0])

    @in_float64
    def check(self) -> checks.Check:
        """Look for problems with the mesh, the priors, identification, the approximation and the family."""
        with np.errstate(all="ignore"):
            return checks.check(self.posterior, self.sample)

    @in_float64
    def to_arviz(self, draws: int = 1000, seed: int | None = None) -> xr.DataTree:
        """Return draws in ArviZ's layout, with the posterior predictive and the log likelihood.

        Parameters
        ----------
        draws
            The number of independent draws, which form four chains. A NUTS fit gives its chains instead.
        seed
            The default is the fit's.
        """
        check_count("draws", draws)
        return arviz.to_arviz(self._final, draws, self.seed if seed is None else seed)

    def __repr__(self) -> str:
        resolved = self.posterior.resolved
        blocks = {key: block for key, block in resolved.layout.resolved_terms.items() if isinstance(block, Block)}
        propagated = "" if self.posterior.latent_method == "laplace" else f" with {self.posterior.latent_method}"
        lines = [
            f"Fit by {self.method}{propagated}, log marginal likelihood {self.log_marginal_likelihood:.2f}",
            *(f"{part.name} ~ {self.model[part.name]!r}, {len(part.table):,} rows" for part in resolved.likelihoods),
            *(f"{block.name}: {block.sizes} values, {resolved.layout.role(key)}" for key, block in blocks.items()),
            *self._routes(),
        ]
        if self.rounds is not None:
            members = next(iter(resolved.layout.networks.values())).members
            lines.append(f"Networks: {members} in the ensemble, trained for {len(self.rounds):,} rounds")
        table = self.summary().rename_axis(None)
        return "\n".join(lines + ([table.to_string(float_format="{:.4g}".format)] if len(table) else []))

    def _routes(self) -> Iterator[str]:
        """Say where the fit left the plain route unasked."""
        posterior, layout = self.posterior, self.posterior.resolved.layout
        for key, field in layout.placed.items():
            yield f"{layout.blocks[key].name} is computed at its places ({len(field.points):,}), not on a mesh."
        if self.sample and self.method != "nuts":
            yield "Laplace's approximation was doubtful, so the posterior was sampled by NUTS."
        elif isinstance(posterior, MixturePosterior) and posterior.evaluated:
            yield f"The outer parameters' posterior is skewed, and was integrated at {posterior.evaluated:,} points."

    @in_float64
    def save(self, path: files.PathLike) -> None:
        """Write the fit, with the columns of data that it used, as NetCDF. `spatialgh.load` reads it.

        Parameters
        ----------
        path
            The file. Nothing is written if the fit would not give the same predictions after loading.
        """
        files.check_writable(path)
        files.save_fit(serialiser.to_verified_dataset(self), "model", path)
