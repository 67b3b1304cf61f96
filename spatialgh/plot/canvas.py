"""Map panels for the places of a climatology: the projection, outlines, stations and colour bars."""

import textwrap
from typing import Any

import cartopy.crs as ccrs
import numpy as np
import shapely
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from spatialgh.errors import InputError
from spatialgh.plot.outlines import outlines
from spatialgh.plot.saving import literal

DEGREES = ccrs.PlateCarree()
PANEL_INCHES = 4.6
LEAST_SPAN = 0.05  # of a colour bar, beside its values. Less would paint rounding errors, under unreadable ticks.


def _projection(lon: np.ndarray, lat: np.ndarray) -> ccrs.Projection:
    """An equal-area projection about the places' centre, which may lie on the dateline or at a pole."""
    x, y = np.radians(lon), np.radians(lat)
    points = np.stack([np.cos(y) * np.cos(x), np.cos(y) * np.sin(x), np.sin(y)])
    centre = points.mean(1)
    middle = np.degrees([np.arctan2(centre[1], centre[0]), np.arctan2(centre[2], np.hypot(*centre[:2]))])
    if (centre @ points).min() <= 0.35 * np.linalg.norm(centre):
        return ccrs.EqualEarth()
    return ccrs.LambertAzimuthalEqualArea(*middle)


class Canvas:
    """A figure of panels that all show the places where `shown` has a value."""

    def __init__(self, climatology: xr.Dataset, shown: xr.DataArray, rows: int, columns: int, borders: bool) -> None:
        self.climatology, self.borders, self.dims = climatology, borders, shown.dims
        self.lon, self.lat = (
            climatology[name].broadcast_like(shown).transpose(*shown.dims).values for name in ("lon", "lat")
        )
        kept = shown.notnull().to_numpy()
        if not kept.any():
            raise InputError("The climatology is missing everywhere at that time of year.")
        self.projection = _projection(self.lon[kept], self.lat[kept])
        self.x, self.y = self._projected(self.lon, self.lat)
        corners = np.array([self.x[kept], self.y[kept]])
        low, high = corners.min(1), corners.max(1)
        margin = max((0.02 if shown.ndim == 2 else 0.08) * (high - low).max(), 5e3)
        half = np.maximum((high - low) / 2 + margin, (high - low).max() / 5)
        self.limits = np.clip(
            np.column_stack([(low + high) / 2 - half, (low + high) / 2 + half]).T,
            *np.array([self.projection.x_limits, self.projection.y_limits]).T,
        ).T
        aspect = half[1] / half[0]
        width = PANEL_INCHES / np.clip(aspect, 0.5, 2) ** 0.5
        self.title_width = int(12 * width)
        self.figure = Figure((columns * (width + 0.6), rows * (width * aspect + 1.25) + 0.8), layout="constrained")
        self.axes = self.figure.subplots(rows, columns, subplot_kw={"projection": self.projection}, squeeze=False)
        marked = climatology.get("extrapolated", xr.zeros_like(shown))
        self.extrapolated = marked.transpose(*shown.dims).to_numpy().astype(bool) & kept

    def _projected(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = self.projection.transform_points(DEGREES, np.asarray(lon, float), np.asarray(lat, float))
        return points[..., 0], points[..., 1]

    def draw(
        self, axes: Any, field: xr.DataArray, title: str, label: str, colours: str, centre: float | None = None
    ) -> None:
        """`centre` is the value in the middle of the colours, if there is a natural one."""
        values = field.transpose(*self.dims).to_numpy()
        low, high = np.nanquantile(values, [0.002, 0.998])
        if centre is not None:
            low, high = centre + np.array([-1, 1]) * max(centre - low, high - centre)
        padding = max(LEAST_SPAN * max(abs(low), abs(high), 0.1) - (high - low), 0) / 2
        style = {"cmap": colours, "vmin": low - padding, "vmax": high + padding, "rasterized": True}
        if values.ndim == 2 and min(values.shape) > 1:
            whole = isinstance(self.projection, ccrs.EqualEarth)  # there cartopy must cut cells at the map's edge
            places, frame = ((self.lon, self.lat), DEGREES) if whole else ((self.x, self.y), self.projection)
            image = axes.pcolormesh(*places, values, shading="nearest", transform=frame, **style)
            if self.extrapolated.any():
                flags = np.ma.masked_where(np.isnan(values), self.extrapolated)
                axes.contourf(*places, flags, [0.5, 1.5], colors="none", hatches=["/////"], transform=frame)
            stations = self._projected(self.climatology["station_lon"].values, self.climatology["station_lat"].values)
            size = float(np.clip(1200 / len(stations[0]), 1.5, 12))
            axes.scatter(*stations, s=size, c="black", edgecolors="white", linewidths=size / 25, zorder=4)
        else:
            size, marked = float(np.clip(8000 / values.size, 1, 70)), self.extrapolated
            image = axes.scatter(
                self.x, self.y, size, values, edgecolors="0.2", linewidths=0.3 * (size > 4), zorder=4, **style
            )
            axes.scatter(self.x[marked], self.y[marked], size / 2, "black", marker="x", linewidths=0.7, zorder=5)
        self._frame(axes)
        axes.set_title(textwrap.fill(literal(title), self.title_width), fontsize=10)
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10])
        self.figure.colorbar(
            image, ax=axes, location="bottom", shrink=0.8, aspect=30, pad=0.03, label=label, extend="both", ticks=ticks
        )

    def _frame(self, axes: Any) -> None:
        axes.set(xlim=self.limits[0], ylim=self.limits[1], facecolor="0.93")
        west, east, south, north = axes.get_extent(DEGREES)
        for geometries, width in outlines() if self.borders else ():
            parts = shapely.get_parts([g.boundary if "Polygon" in g.geom_type else g for g in geometries])
            near = parts[shapely.intersects(parts, shapely.box(west - 1, south - 1, east + 1, north + 1))]
            axes.add_geometries(near, DEGREES, facecolor="none", edgecolor="0.15", linewidth=width, zorder=3)
        labels = {"size": 7, "color": "0.3"}
        lines = axes.gridlines(
            draw_labels={"bottom": "x", "left": "y"}, linewidth=0.2, color="0.5", x_inline=False, y_inline=False
        )
        lines.xlabel_style, lines.ylabel_style, lines.rotate_labels = labels, labels, False

    def finish(self, title: str) -> Figure:
        note = self.climatology.attrs.get("comment")
        self.figure.suptitle(literal(f"{title}\n{note}" if note else title), fontsize=12)
        beyond, gridded = "elevation or another covariate beyond the stations' range", len(self.dims) == 2
        handles: list[Any] = (
            [Line2D([], [], color="black", marker=".", linestyle="", label="station")] if gridded else []
        )
        if self.extrapolated.any():
            cross = Line2D([], [], color="black", marker="x", linestyle="", label=beyond)
            handles.append(
                Patch(facecolor="none", edgecolor="black", hatch="/////", label=beyond) if gridded else cross
            )
        if handles:
            self.figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False, fontsize=8)
        return self.figure
