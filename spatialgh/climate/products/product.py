"""Results at sites or on a grid: which places can be computed, and the coordinates and masks that say so."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh import files
from spatialgh.climate.products.slabs import Output, Slab, gather, write
from spatialgh.climate.spatial.surfaces import Surfaces, all_stations
from spatialgh.errors import InputError, listed, warn
from spatialgh.geo.elevation_units import check_same_unit
from spatialgh.geo.georeferencing import name_grid_mapping, unused_name
from spatialgh.geo.places import COVARIATE, INSIDE, with_sea_count
from spatialgh.geo.sea import SEA, with_stations_on_land
from spatialgh.stations.conventions.writing import YES_OR_NO, with_cf_encoding

STORABLE_NAME = re.compile(r"(?!__|zarr\.json$)\w[^/\\\x00-\x1f\x7f]*(?<!\s)")  # in both NetCDF and Zarr


class Product(ABC):
    """A result at some places. `skeleton` has its coordinates and masks, and `slabs` yields its `outputs`."""

    outputs: dict[str, Output]

    def __init__(self, parts: Mapping[str, Surfaces], places: xr.Dataset, max_distance_km: float | None) -> None:
        if max_distance_km is not None and not max_distance_km > 0:
            raise InputError(f"The largest distance must be positive, not {max_distance_km}.")
        self.parts, self.max_distance_km = parts, max_distance_km
        stations = all_stations(parts)
        places = with_sea_count(with_stations_on_land(places, stations)).drop_vars(SEA, errors="ignore")
        self.dims = [str(dim) for dim in dict.fromkeys([*places["lat"].dims, *places["lon"].dims])]
        sizes = {dim: places.sizes[dim] for dim in self.dims}
        self.shape = tuple(sizes.values())
        covariates = next(iter(parts.values())).network.covariates
        columns = [name for name in ("lon", "lat", *covariates, INSIDE, "station_id") if name in places.variables]
        self.table = pd.DataFrame({name: places[name].variable.set_dims(sizes).to_numpy().ravel() for name in columns})
        self.usable, distance, extrapolated = self._masks()

        # The covariates join the skeleton last, when it is known which names are free.
        self.covariates = {name: places[name].variable for name in covariates if name not in ("lon", "lat")}
        self.skeleton = places.drop_vars(name for name in self.covariates if name not in places.dims or name == "site")
        about_distance = {"long_name": "distance to the nearest station", "units": "km"}
        self.skeleton = self.skeleton.assign(
            distance=(self.dims, distance.reshape(self.shape), about_distance),
            computed=self._flags(self.usable.any(0), "the place has its covariates and a station nearby"),
            extrapolated=self._flags(extrapolated, "a covariate lies beyond its values at the stations"),
        )
        # Programs find the places' coordinates by the unit degrees_east, so nothing else may have it.
        for name, axis in (("lon", "longitude east"), ("lat", "latitude north")):
            about = {"long_name": f"{axis} of a fitted station", "units": "degrees"}
            self.skeleton[f"station_{name}"] = "station", stations[name].to_numpy(), about

    def _flags(self, values: np.ndarray, meaning: str) -> xr.Variable:
        return xr.Variable(self.dims, values.reshape(self.shape).astype(np.int8), {"long_name": meaning, **YES_OR_NO})

    def _masks(self) -> tuple[np.ndarray, ...]:
        """Return where each variable is computed, the distance to a station, and where a covariate is extrapolated."""
        table, usable = self.table, []
        located = np.isfinite(table[["lon", "lat"]].to_numpy(float)).all(1)
        complete = np.isfinite(table.drop(columns="station_id", errors="ignore").to_numpy(float)).all(1)
        if not complete.any():
            raise InputError(f"No place has all of {listed(table.columns.drop('station_id', errors='ignore'))}.")
        farthest, extrapolated = np.full(len(table), np.nan, np.float32), np.zeros(len(table), bool)
        for part in self.parts.values():
            distance, reach = np.full(len(table), np.nan), self.max_distance_km or part.network.reach_km
            distance[located], nearest = part.network.nearest(table[located])
            if "elevation" in part.network.covariates:
                heights, known = (frame["elevation"].to_numpy(float) for frame in (table, part.network.stations))
                check_same_unit(heights[located], known, distance[located], nearest)
            kept = complete & (distance <= reach)
            kept[kept] = part.covers(table[kept])
            self._report(complete, kept, distance, reach)
            farthest = np.fmax(farthest, distance, dtype=np.float32)
            extrapolated |= kept & part.network.extrapolates(table)
            usable.append(kept)
        return np.array(usable), farthest, extrapolated

    def _report(self, complete: np.ndarray, kept: np.ndarray, distance: np.ndarray, reach: float) -> None:
        """Refuse places of which none is `kept`, and name the sites that come out missing."""
        if not kept.any():
            raise InputError(
                f"Every place is far outside the network: the nearest is {distance[complete].min():,.0f} km from a "
                f"station, and the fit reaches {reach:,.0f} km. Check that lon and lat are not swapped, and the sign "
                "of lon. --max-distance (max_distance_km= in Python) lets a climatology reach farther."
            )
        if self.dims != ["site"]:
            return
        far = complete & (distance > reach)
        causes = {
            f"over {reach:,.0f} km from every station, which --max-distance (max_distance_km=) sets": far,
            "beyond the fit's mesh, which ends half the network's width outside it": complete & ~kept & ~far,
            "without a coordinate or a covariate": ~complete,
        }
        names = np.asarray(self.table.get("station_id", "site " + (self.table.index + 1).astype(str)))
        for cause, rows in causes.items():
            if rows.any():
                warn(f"These are {cause}, so they come out missing: {listed(names[rows])}.")

    @abstractmethod
    def slabs(self) -> Iterator[Slab]:
        """Compute the outputs, a slab at a time."""

    def result(self, out: files.PathLike | None) -> xr.Dataset:
        """Compute the result in memory, or else into the file `out`, from which it then reads."""
        if out is None:
            return gather(self._finished_skeleton(), self.outputs, self.slabs())
        write(self._finished_skeleton(), self.outputs, self.slabs(), out)
        return files.open_result(out)

    def _finished_skeleton(self) -> xr.Dataset:
        """Add the covariates, each under its own name if that is free and a file can hold it."""
        skeleton = self.skeleton.copy()
        taken = {*skeleton.variables, *skeleton.dims, *self.outputs, "bounds", "time_bounds"}  # an export adds these
        for name, variable in self.covariates.items():
            if name in taken or not STORABLE_NAME.fullmatch(name):
                other = unused_name("covariate_" + re.sub(r"\W", "_", name, flags=re.ASCII), {*taken, *self.covariates})
                skeleton[other] = variable.dims, variable.values, variable.attrs | {COVARIATE: name}
                taken.add(other)
            else:
                skeleton[name] = variable
        skeleton.attrs = {name: value for name, value in skeleton.attrs.items() if value != ""}
        return with_cf_encoding(name_grid_mapping(skeleton))
