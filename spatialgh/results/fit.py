"""A fitted model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh import files
from spatialgh.compiled import in_float64
from spatialgh.compiler.resolved import check_covariates
from spatialgh.errors import InputError, check_count, check_probabilities, listed
from spatialgh.inference.mcmc.sample import SampledPosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.language.expressions import Expression, Term, columns_of
from spatialgh.language.observed import Observed, PointProcess
from spatialgh.language.transformed import transforms
from spatialgh.latent.blocks import Block
from spatialgh.latent.matern.term import Matern
from spatialgh.mesh import Mesh, uncovered
from spatialgh.results import arviz as export
from spatialgh.results import checks, storage, summary
from spatialgh.results.at_rows import PosteriorAtRows
from spatialgh.results.predictive import Predictive, PredictiveByColumn
from spatialgh.results.scores import Scores, score_rows
from spatialgh.storage import serialiser
from spatialgh.storage.kinds import stored
from spatialgh.storage.verification import verify
from spatialgh.tables import Table


def _state(fit: Fit) -> dict[str, Any]:
    return {
        "resolved": fit.posterior.resolved,
        "posterior": storage.posterior_state(fit.posterior),
        "draws": fit.sample and storage.sample_state(fit.sample),
        "predictions": storage.own_predictions(fit.posterior),
        **{name: getattr(fit, name) for name in ("method", "seed", "rounds")},
    }


def _restored(state: dict[str, Any]) -> Fit:
    posterior = storage.restored_posterior(state["resolved"], state["posterior"])
    verify(state["predictions"], storage.own_predictions(posterior))
    sample = state["draws"] and storage.restored_sample(state["resolved"], state["draws"])
    return Fit(posterior, state["method"], state["seed"], sample, state["rounds"])


@stored("fit.model", state=_state, restore=_restored)
@dataclass(frozen=True, eq=False)
class Fit:
    """What `Model.fit` returns. Wherever `new` rows are left out, the training rows are used."""

    posterior: GaussianPosterior
    method: str
    seed: int
    sample: SampledPosterior | None = None  # of a NUTS fit, which `posterior` only guided
    rounds: np.ndarray | None = None  # of the networks' training

    @property
    def model(self) -> Mapping[str, Observed]:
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
        """The mesh that each field ended on, by the field's name."""
        return {block.name: block.field.mesh for block in self.posterior.resolved.layout.blocks.values() if block.field}

    @in_float64
    def _at_rows(self, groups: list[list[Expression]], new: Any, optional: Sequence[str] = ()) -> PosteriorAtRows:
        """For the groups whose columns `new` has, which must be at least one."""
        wanted = [*optional, *(column for group in groups for column in columns_of(group))]
        data = self.posterior.resolved.table if new is None else new
        table = Table.of(data, [], wanted)
        present = [group for group in groups if all(column in table for column in columns_of(group))]
        return PosteriorAtRows.of(
            self.sample or self.posterior,
            present,
            table if present else Table.of(data, columns_of(groups[0])),
            self.seed,
        )

    def predict(self, new: Any = None) -> Mapping[str, Predictive]:
        """The distribution of a new observation of each column, at a DataFrame's rows or a Dataset's cells.

        Places, times and the groups of `sg.IID` may be new. For a point process it is the intensity's.
        """
        targets = {n: o.value("intensity") if isinstance(o, PointProcess) else o for n, o in self.model.items()}
        parts = [target.values() if isinstance(target, Observed) else [target] for target in targets.values()]
        settings = [column for observed in self.model.values() for column in observed.columns()]
        predictions = PredictiveByColumn(self._at_rows(parts, new, [*settings, *self.model]), targets)
        return predictions if len(targets) > 1 else dict(predictions)

    def evaluate(self, what: Expression | str, new: Any = None) -> Predictive:
        """The posterior of a term or an expression, or of one by name.

        A name is a term's, or a parameter's such as "y.scale", which gives it on its own scale.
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

    def local_scales(self, field: Matern | str, new: Any = None) -> pd.DataFrame | xr.Dataset:
        """A field's `range` and `sd` at the rows of `new`, given the outer parameters' posterior mean."""
        layout, term = self.posterior.resolved.layout, field if isinstance(field, Expression) else self._named(field)
        block = layout.lookup(term) if isinstance(term, Term) else None
        if not (isinstance(block, Block) and block.field):
            raise InputError(f"{field!r} is not an sg.Matern, so it has no range.")
        outer = self.sample.outer.mean((0, 1)) if self.sample else self.posterior.outer_mean
        table = Table.of(self.posterior.resolved.table if new is None else new, block.field.mesh.coords)
        shape, projector = block.field.local_scales(layout.values(block.field, outer)), block.field.design(table)
        outside = np.where(uncovered(projector), np.nan, 0)
        logs = {"range": shape.log_range, "sd": shape.log_sd + np.log(layout.value(block.sd, outer))}
        scales = {name: table.shaped(np.exp(projector @ values + outside)) for name, values in logs.items()}
        return pd.DataFrame(scales, table.frame.index) if table.grid is None else xr.Dataset(scales)

    def simulate(self, new: Any = None, count: int = 1, seed: int | None = None) -> dict[str, Any]:
        """`count` joint draws of every observed column from the posterior predictive distribution."""
        return {name: predictive.sample(count, seed) for name, predictive in self.predict(new).items()}

    def score(self, new: Any, level: float = 0.95) -> Scores:
        """Score the predictions of the observed columns in `new`. Missing values are passed over."""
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
        """Each coefficient and parameter, with a central interval.

        `role` is "inner" for what is integrated out with the fields, "reshaping" for what is integrated out
        after them, and "outer" for the rest. A NUTS fit adds `r_hat` and `ess`.
        """
        return summary.summary(self.sample or self.posterior, check_probabilities("level", level)[0])

    @in_float64
    def check(self) -> checks.Check:
        """Problems of the mesh, the priors, identification, the approximation and the family, with remedies."""
        with np.errstate(all="ignore"):
            return checks.check(self.posterior, self.sample)

    @in_float64
    def to_arviz(self, draws: int = 1000, seed: int | None = None) -> Any:
        """Draws with the posterior predictive and the log likelihood.

        A NUTS fit gives its own chains and their statistics. Another gives `draws` independent ones, as four chains.
        """
        check_count("draws", draws)
        return export.to_arviz(self.sample or self.posterior, draws, self.seed if seed is None else seed)

    def __repr__(self) -> str:
        resolved = self.posterior.resolved
        blocks = {key: block for key, block in resolved.layout.resolved_terms.items() if isinstance(block, Block)}
        lines = [
            f"Fit by {self.method}, log marginal likelihood {self.log_marginal_likelihood:.2f}",
            *(f"{part.name} ~ {self.model[part.name]!r}, {len(part.table):,} rows" for part in resolved.likelihoods),
            *(f"{block.name}: {block.sizes} values, {resolved.layout.role(key)}" for key, block in blocks.items()),
        ]
        if self.rounds is not None:
            members = next(iter(resolved.layout.networks.values())).members
            lines.append(f"Networks: {members} in the ensemble, trained for {len(self.rounds):,} rounds")
        table = self.summary().rename_axis(None)
        return "\n".join(lines + ([table.to_string(float_format="{:.4g}".format)] if len(table) else []))

    @in_float64
    def save(self, path: files.PathLike) -> None:
        """Write the fit, with the columns of data that it used, as NetCDF. `spatialgh.load` reads it.

        The fit is loaded again first, and refused if it does not give the same predictions.
        """
        files.check_writable(path)
        dataset = serialiser.to_dataset(self)
        try:
            serialiser.from_dataset(dataset)
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"This fit is not saved, since it could not be loaded. {error}") from error
        files.save_fit(dataset, "model", path)
