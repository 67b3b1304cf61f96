"""The full daily model of a short window, in the model language."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
import numpyro.distributions as dist
import pandas as pd

from spatialgh.climate.breaks.known import BreakTable, inside_records, read_breaks
from spatialgh.climate.daily import Daily, combined
from spatialgh.climate.late_maxima import late_maxima
from spatialgh.climate.neighbours import on_sphere
from spatialgh.distributions import POQ
from spatialgh.errors import InputError, check_choice, listed
from spatialgh.geo.places import station_table
from spatialgh.language.effects import Constant, Linear
from spatialgh.language.expressions import Expression, exp
from spatialgh.language.observed import Observed
from spatialgh.language.priors import sd_prior
from spatialgh.language.transformed import UnitField
from spatialgh.latent.ar1 import AR1
from spatialgh.latent.harmonics import Harmonics
from spatialgh.latent.iid import IID
from spatialgh.latent.matern.term import Matern
from spatialgh.latent.steps import Steps
from spatialgh.mesh import Mesh, Sphere
from spatialgh.mesh.build import diameter
from spatialgh.model import Model
from spatialgh.stations.contents import day_numbers
from spatialgh.stations.datasets import Stations, as_stations
from spatialgh.stations.read import Years
from spatialgh.stations.variables import BUILT_IN, TMAX

type Temperature = Literal["tmean", "range", "tmax", "tmin"]


def daily_model(
    stations: Stations,
    variables: Temperature | Sequence[Temperature] = ("tmean", "range"),
    breaks: BreakTable | None = None,
    *,
    years: Years = None,
    mesh: Mesh | None = None,
) -> tuple[Model, pd.DataFrame]:
    """Build a model of every day's weather with bias steps, and the table to fit it to. It suits a few years.

    The mean is a seasonal climatology, a trend, slow variation and daily weather. The range is a POQ field with the
    same scales. Steps add to the mean and multiply the range.

    Parameters
    ----------
    stations
        A Dataset from `read_stations`, or what that function takes.
    variables
        The observed columns. "tmean" and "range", alone or together; or "tmax" and "tmin", of which a day may have
        either or both. A "tmean" then counts only where it was measured.
    breaks
        Known dates, as for `homogenise`, or the table that `break_table` gives.
    years
        The years to use, such as "2001-2002". Default: all.
    mesh
        The mesh of the fields. The default has edges of a quarter of the network's diameter.

    Examples
    --------
    >>> model, table = sg.daily_model(stations, "tmean", years=2001)
    >>> table["date"].nunique()
    365
    """
    names: list[str] = [variables] if isinstance(variables, str) else list(variables)
    for name in names or [""]:
        check_choice("An observed variable", name, get_args(Temperature.__value__))
    extremes = "tmax" in names
    if extremes != ("tmin" in names) or (extremes and "range" in names):
        raise InputError('Give "tmax" and "tmin" together, and then not the range, which is made of them.')
    table, dates = _table(as_stations(stations, years), names, extremes, breaks)
    span = max(diameter(Sphere(), on_sphere(table.drop_duplicates("station_id"))), 20.0)
    mesh = mesh or Mesh.around(table, edge=span / 4, margin=span / 3)

    # What a few years cannot settle is fixed: a slow field that was free to be local would take up the steps.
    def climate(name: str, size: float) -> Expression:
        total: Expression = Harmonics("date", order=2, sd=10 * size, name=f"{name}.cycle")
        total += Matern(mesh, range=span, sd=sd_prior(3 * size), name=f"{name}.surface")
        total += IID("station_id", sd=sd_prior(2 * size), name=f"{name}.station")
        for column, unit in (("elevation", 200.0), ("decade", 2.0)):
            total += Linear(column, prior=dist.Normal(0.0, size / unit), outer=False, name=f"{name}.{column}")
        return total

    def weather(name: str, **slow: Any) -> Expression:
        daily = Matern(mesh, time=AR1("date"), name=f"{name}.weather")
        return daily + Matern(mesh, range=2 * span, time=AR1("month", rho=0.5), name=f"{name}.slow", **slow)

    def steps(name: str, size: float) -> Any:
        return Steps(dates, sd=size, name=f"{name}.steps") if len(dates) else 0.0

    middle = Constant(name="mean") + climate("mean", 1.0) + weather("mean", sd=sd_prior(3.0)) + steps("mean", 0.5)
    shared = climate("median", 0.1)
    log_median = Constant(name="median", outer=False) + shared
    log_scale = Constant(name="spread") + Harmonics("date", order=1, sd=0.5, name="spread.cycle") + shared
    bias, dependence = steps("range", 0.05), weather("range")
    marginal: dict[str, Any] = {"median": log_median + bias, "scale": log_scale + bias, "links": {"median": "log"}}
    # A lone extreme sees the range through a log-normal, since noise outside a bounded tail defeats Laplace's method.
    stretch, noise = Constant(prior=dist.Normal(0.25, 0.1), name="lone.stretch"), Constant(name="lone.scale")
    half = exp(log_median + bias + stretch * UnitField(dependence).value) / 2
    observed = {
        "tmean": Observed(dist.Normal, loc=middle),
        "midrange": Observed(dist.Normal, loc=middle + (Constant(name="midrange.offset") if "tmean" in table else 0)),
        "range": Observed(POQ, **marginal, copula=dependence),
        "tmax": Observed(dist.Normal, loc=middle + half, scale=noise),
        "tmin": Observed(dist.Normal, loc=middle - half, scale=noise),
    }
    return Model(**{name: observed[name] for name in observed if name in table}), table


def _table(stations: Any, variables: list[str], extremes: bool, breaks: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each station and day with a value, and the breaks that lie inside the records."""
    places, time = station_table(stations, ["elevation"]), stations["time"].to_numpy()
    if len(lacking := places["station_id"][places[["lon", "lat", "elevation"]].isna().any(axis=1)]):
        raise InputError(f"These stations lack coordinates or an elevation: {listed(lacking)}.")
    if "tmax" in stations:
        high = combined(stations, TMAX)
        late = late_maxima(high, day_numbers(time), on_sphere(places))
        next_day = np.pad(np.where(late, high, np.nan)[:, 1:], [(0, 0), (0, 1)], constant_values=np.nan)
        stations = stations.assign(tmax=stations["tmax"].copy(data=np.where(late, next_day, high)))
    mean = "tmean" if "tmean" in stations or extremes else "midrange"
    names = [*variables, *["midrange", "range"] * extremes]
    values = {name: Daily.of(stations, BUILT_IN[mean if name == "tmean" else name]).values for name in names}
    if "range" in values:
        values["range"] = np.where(values["range"] > 0, values["range"], np.nan)
    if extremes:  # a day's two extremes say what its midrange and its range do
        values |= {name: np.where(np.isnan(values["midrange"]), values[name], np.nan) for name in ("tmax", "tmin")}
        if not np.isfinite(values["range"]).any():
            raise InputError("No day has both extremes, so the mean cannot be told from the range.")
    values = {name: array for name, array in values.items() if np.isfinite(array).any()}
    present = np.any(list(map(np.isfinite, values.values())), axis=0)
    rows, days = np.nonzero(present)
    columns = {"date": time[days], **{name: array[present] for name, array in values.items()}}
    columns |= {"month": time[days].astype("datetime64[M]").astype(int), "decade": (days - len(time) / 2) / 3652.5}
    ids, inside = places["station_id"].to_numpy(str), pd.DataFrame({"station": [], "day": []}, dtype=int)
    if breaks is not None and len(known := read_breaks(breaks)):
        inside = inside_records(known, ids, day_numbers(time), present)
    dates = {"station_id": ids[inside["station"]], "date": inside["day"].to_numpy().astype("datetime64[D]")}
    return places.iloc[rows].reset_index(drop=True).assign(**columns), pd.DataFrame(dates)
