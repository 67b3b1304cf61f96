"""Figures of a model's fit: parameter curves, predictive densities, and PIT histograms and maps."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

from spatialgh.errors import InputError, check_choice
from spatialgh.plot.canvas import Canvas
from spatialgh.plot.saving import literal
from spatialgh.results.fit import Fit
from spatialgh.tables import Table

MOST_PANELS = 24


def _panels(count: int, **options: Any) -> tuple[Figure, list[Any]]:
    if not 0 < count <= MOST_PANELS:
        raise InputError(f"A figure has 1 to {MOST_PANELS} panels, and this needs {count}.")
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = Figure((4.2 * columns, 3 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **options).ravel()
    for unused in panels[count:]:
        unused.remove()
    return figure, list(panels[:count])


def _column(fit: Fit, column: str | None) -> str:
    column = column or next(iter(fit.model))
    check_choice("column", column, fit.model)
    return column


def parameter_curves(fit: Fit, new: Any, along: str, truth: Any = None, *, column: str | None = None) -> Figure:
    """Draw each parameter of an observed column's family against a covariate, with its 90% interval.

    Parameters
    ----------
    fit
        A model's fit.
    new
        The rows at which the parameters are evaluated.
    along
        The column of `new` on the horizontal axis.
    truth
        Another fit, or a mapping from parameters' names to their values at the rows. It is drawn dashed.
    column
        The observed column. Default: the model's first.

    Examples
    --------
    >>> table = pd.DataFrame({"x": np.arange(8.0), "y": [1.0, 2.5, 2.0, 4.5, 4.0, 6.5, 7.5, 7.0]})
    >>> fit = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Linear("x"))).fit(table, "map")
    >>> figure = sg.plot.parameter_curves(fit, table, "x", truth={"loc": table["x"]})
    """
    column, x = _column(fit, column), Table.of(new, [along]).frame[along].to_numpy()
    names, order = list(fit.model[column].parameters), np.argsort(x)
    figure, panels = _panels(len(names), sharex=True)
    for axes, name in zip(panels, names, strict=True):
        low, middle, high = np.reshape(
            np.asarray(fit.evaluate(f"{column}.{name}", new).quantile([0.05, 0.5, 0.95])), (3, -1)
        )
        axes.fill_between(x[order], low[order], high[order], color="C0", alpha=0.25, linewidth=0)
        axes.plot(x[order], middle[order], "C0", label="fitted")
        if isinstance(truth, Fit) or (truth is not None and name in truth):
            values = truth.evaluate(f"{column}.{name}", new).mean if isinstance(truth, Fit) else truth[name]
            axes.plot(x[order], np.broadcast_to(np.ravel(values), x.shape)[order], "k--", linewidth=1, label="true")
        axes.set(xlabel=literal(along), ylabel=name)
        axes.tick_params("x", labelrotation=30 * (x.dtype.kind == "M"))
    panels[0].legend(frameon=False)
    return figure


def densities(fits: Fit | Mapping[str, Fit], new: Any, *, column: str | None = None) -> Figure:
    """Draw the predictive density at each of a few rows.

    Parameters
    ----------
    fits
        A model's fit, or several by name.
    new
        Up to 24 rows, each of which gets a panel.
    column
        The observed column. Default: the model's first.

    Examples
    --------
    >>> table = pd.DataFrame({"x": np.arange(8.0), "y": [1.0, 2.5, 2.0, 4.5, 4.0, 6.5, 7.5, 7.0]})
    >>> fit = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Linear("x"))).fit(table, "map")
    >>> figure = sg.plot.densities(fit, {"x": [1.0, 6.0]})
    """
    fits, rows = fits if isinstance(fits, Mapping) else {"fitted": fits}, pd.DataFrame(new)
    first = next(iter(fits.values()))
    column, (figure, panels) = _column(first, column), _panels(len(rows))
    low, high = first.predict(rows)[column].interval(0.994)
    grid = np.linspace(low, high, 200).T
    counts = np.all(grid[:, [0, -1]] % 1 == 0)
    grid, height = (
        grid.round() if counts else grid,
        "probability" if counts or first.model[column].coarse else "density",
    )
    for name, fit in fits.items():
        values = np.exp(fit.predict(rows.iloc[np.repeat(np.arange(len(rows)), 200)])[column].log_prob(grid.ravel()))
        for axes, y, density in zip(panels, grid, values.reshape(grid.shape), strict=True):
            axes.plot(y, density, label=literal(name))
    shown = rows[[name for name in first.model[column].columns() if name in rows][:3]]
    for axes, (_, row) in zip(panels, shown.iterrows(), strict=True):
        title = ", ".join(f"{name} = {format(v, '.4g' if isinstance(v, float) else '')}" for name, v in row.items())
        axes.set(xlabel=literal(column), ylabel=height, title=literal(title), ylim=(0, None))
    panels[0].legend(frameon=False)
    return figure


def _checked(pit: Any) -> np.ndarray:
    values = np.asarray(pit, float).ravel()
    if np.isnan(values).all() or np.nanmin(values) < 0 or np.nanmax(values) > 1:
        raise InputError("PIT values lie between 0 and 1. Take them from a prediction's pit, or from Scores.rows.")
    return values


def pit_histogram(pit: Any, bins: int = 20) -> Figure:
    """Draw a histogram of PIT values. The band holds 95% of the bars of calibrated, independent values.

    Parameters
    ----------
    pit
        The values, or several sets of them by name.
    bins
        The number of bars.

    Examples
    --------
    >>> figure = sg.plot.pit_histogram(np.random.default_rng(0).random(500))
    """
    sets = pit if isinstance(pit, Mapping) else {"": pit}
    figure, panels = _panels(len(sets), sharey=True)
    for axes, (name, given) in zip(panels, sets.items(), strict=True):
        values = _checked(given)
        count = np.isfinite(values).sum()
        axes.hist(values, bins, range=(0, 1), density=True, color="C0", edgecolor="white")
        axes.axhspan(*np.array(stats.binom.interval(0.95, count, 1 / bins)) * bins / count, color="k", alpha=0.15, lw=0)
        axes.set(xlabel="PIT", ylabel="density", title=literal(name), xlim=(0, 1))
    return figure


def pit_map(pit: Any, lon: Any, lat: Any, *, title: str = "PIT", outlines: bool = True) -> Figure:
    """Map PIT values. Patches of one colour show dependence or bias that the model misses.

    Parameters
    ----------
    pit, lon, lat
        The values, and the place of each in degrees.
    title
        The figure's title.
    outlines
        Whether to draw coasts and borders, which are downloaded once.

    Examples
    --------
    >>> figure = sg.plot.pit_map([0.1, 0.5, 0.8], [7.0, 8.0, 9.0], [46.0, 47.5, 46.5], outlines=False)
    """
    columns = {"pit": _checked(pit), "lon": np.ravel(lon), "lat": np.ravel(lat)}
    if len({len(values) for values in columns.values()}) > 1:
        raise InputError("A PIT map needs one longitude and one latitude for each value.")
    places = xr.Dataset({name: ("site", values) for name, values in columns.items()})
    canvas = Canvas(places, places["pit"], 1, 1, outlines)
    canvas.draw(canvas.axes[0, 0], places["pit"], "", "PIT", "RdBu", centre=0.5)
    return canvas.finish(title)
