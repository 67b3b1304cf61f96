"""A station's breaks, against its neighbours."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from spatialgh.climate.breaks.history import label_of
from spatialgh.climate.breaks.homogenise import break_table
from spatialgh.climate.breaks.references import references
from spatialgh.climate.daily import combined
from spatialgh.climate.months import Calendar
from spatialgh.climate.neighbours import on_sphere
from spatialgh.errors import InputError, listed
from spatialgh.geo.places import station_table
from spatialgh.plot.saving import literal
from spatialgh.stations.contents import day_numbers
from spatialgh.stations.variables import BUILT_IN


class BreakPlots:
    """Called with a station's id, it draws its monthly differences from its adjusted neighbours, and its bias."""

    def __init__(self, homogenised: xr.Dataset) -> None:
        self.data, self.table, self.places = homogenised, break_table(homogenised), station_table(homogenised, [])
        self.calendar, self.differences = Calendar(day_numbers(homogenised["time"].to_numpy())), {}
        for variable in (v for v in BUILT_IN.values() if f"{label_of(v)}_adjustment" in homogenised):
            anomalies = self.calendar.anomalies(combined(homogenised, variable), variable)
            self.differences[variable] = anomalies - [
                reference(anomalies) for reference in references(anomalies, on_sphere(self.places))
            ]

    def __call__(self, station_id: str) -> Figure:
        ids, time = self.places["station_id"].tolist(), self.data["time"].to_numpy()
        if str(station_id) not in ids:
            raise InputError(f"There is no station {station_id!r}. There are: {listed(ids)}.")
        row, months = ids.index(str(station_id)), (self.calendar.edges[:-1] + 15).astype("datetime64[D]")
        figure = Figure((10, 0.6 + 2.6 * len(self.differences)), layout="constrained")
        panels = figure.subplots(len(self.differences), sharex=True, squeeze=False)[:, 0]
        for axes, (variable, differences) in zip(panels, self.differences.items(), strict=True):
            added, sd = (self.data[f"{label_of(variable)}_adjustment{end}"][row].to_numpy() for end in ("", "_sd"))
            axes.plot(
                months, differences[row] - self.calendar.means(added), ".", color="0.5", ms=3, label="month, as read"
            )
            axes.fill_between(time, -added - 1.645 * sd, -added + 1.645 * sd, color="C3", alpha=0.25, linewidth=0)
            axes.plot(time, -added, "C3", label="bias, with its 90% interval")
            for found in self.table[self.table["station_id"] == ids[row]].itertuples():
                axes.axvline(found.date, color="k", linewidth=0.6, linestyle="-" if found.source == "table" else "--")
            axes.set(
                title=variable.description.capitalize(),
                ylabel="log ratio to neighbours" if variable.multiplicative else "°C from neighbours",
            )
        panels[0].legend(frameon=False, ncols=2, fontsize=8)
        unchecked = "" if np.asarray(self.data["checked"])[row] else ": too short or too far from others to be checked"
        figure.suptitle(literal(f"{ids[row]} {self.places['station_name'][row]}".strip() + unchecked))
        return figure


def breaks(homogenised: xr.Dataset, station_id: str) -> Figure:
    """Draw a station's monthly differences from its adjusted neighbours, with its bias. Known dates are solid lines.

    Parameters
    ----------
    homogenised
        What `homogenise` returned.
    station_id
        The station to draw.

    Examples
    --------
    >>> figure = sg.plot.breaks(sg.homogenise(stations), stations["station_id"][0].item())
    """
    return BreakPlots(homogenised)(station_id)
