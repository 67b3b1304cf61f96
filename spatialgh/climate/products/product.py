"""Results at sites or on a grid: which places can be computed, and storing the values a slab at a time."""

import re
import shutil
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import netCDF4
import numpy as np
import pandas as pd
import psutil
import xarray as xr

from spatialgh import files
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.errors import DataWarning, InputError, listed
from spatialgh.geo.georeferencing import grid_mapping, name_grid_mapping, unused_name
from spatialgh.geo.places import COVARIATE, INSIDE, with_sea_count
from spatialgh.geo.sea import SEA, with_stations_on_land
from spatialgh.stations.conventions.writing import YES_OR_NO, with_cf_encoding

STORABLE_NAME = re.compile(r"(?!__|zarr\.json$)\w[^/\\\x00-\x1f\x7f]*(?<!\s)")  # in both NetCDF and Zarr


class Product:
    """The work of one call: `skeleton` has the coordinates and masks, and `slabs` yields the `outputs`."""

    outputs: Mapping[str, Any]

    def __init__(self, parts: Mapping[str, Surfaces], places: xr.Dataset, max_distance_km: float | None) -> None:
        if max_distance_km is not None and not max_distance_km > 0:
            raise InputError(f"The largest distance must be positive, not {max_distance_km}.")
        self.parts, self.max_distance_km = parts, max_distance_km
        stations = pd.concat([part.network.stations for part in parts.values()]).drop_duplicates("station_id")
        places = with_sea_count(with_stations_on_land(places, stations)).drop_vars(SEA, errors="ignore")
        self.dims = list(dict.fromkeys([*places["lat"].dims, *places["lon"].dims]))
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
        """Where each variable is computed; the distance to a station; and where covariates are extrapolated."""
        table, usable = self.table, []
        located = np.isfinite(table[["lon", "lat"]].to_numpy(float)).all(1)
        complete = np.isfinite(table.drop(columns="station_id", errors="ignore").to_numpy(float)).all(1)
        distance, extrapolated = np.full(len(table), np.nan, np.float32), np.zeros(len(table), bool)
        for part in self.parts.values():
            own = np.full(len(table), np.nan)
            own[located] = part.network.nearest(table[located])[0]
            reach = self.max_distance_km or part.network.reach_km
            kept = complete & (own <= reach)
            kept[kept] = part.covers(table[kept])
            self._report(complete, kept, own, reach)
            distance = np.fmax(distance, own, dtype=np.float32)
            extrapolated |= kept & part.network.extrapolates(table)
            usable.append(kept)
        return np.array(usable), distance, extrapolated

    def _report(self, complete: np.ndarray, kept: np.ndarray, distance: np.ndarray, reach: float) -> None:
        if not complete.any():
            raise InputError(f"No place has all of {listed(self.table.columns.drop('station_id', errors='ignore'))}.")
        far = complete & ~kept
        if not kept.any():
            raise InputError(
                f"Every place is far outside the network: the nearest is {distance[far].min():,.0f} km from a station, "
                f"and the fit reaches {reach:,.0f} km. Check that lon and lat are not swapped, and the sign of lon. "
                "--max-distance (max_distance_km= in Python) lets a climatology reach farther."
            )
        if self.dims == ["site"]:
            names = self.table.get(
                "station_id", "site " + (self.table.index + 1).astype(str).to_series(self.table.index)
            )
            causes = {
                f"over {reach:,.0f} km from every station, which --max-distance (max_distance_km=) sets": far
                & (distance > reach),
                "beyond the fit's mesh, which ends half the network's width outside it": far & (distance <= reach),
                "without a coordinate or a covariate": ~complete,
            }
            for cause, rows in causes.items():
                if rows.any():
                    warnings.warn(
                        f"These are {cause}, so they come out missing: {listed(names[rows])}.", DataWarning, 5
                    )

    def layout(self, name: str) -> tuple[dict[str, int], dict[str, str]]:
        """An output's dimensions with their sizes, and its attributes."""
        raise NotImplementedError

    def slabs(self) -> Iterator[tuple[str, tuple[Any, ...], np.ndarray]]:
        """An output's name, an index into it, and the values there."""
        raise NotImplementedError

    def result(self, out: files.PathLike | None) -> xr.Dataset:
        self.skeleton = self._finished_skeleton()
        if out is None:
            return self._in_memory()
        if (needed := self._bytes) > shutil.disk_usage(files.check_writable(out).resolve().parent).free:
            raise InputError(f"This result takes {needed / 1e9:,.0f} GB, and the disk has less room. Ask for less.")
        (self._write_zarr if files.is_zarr(out) else self._write_netcdf)(out)
        return files.open_result(out)

    def _finished_skeleton(self) -> xr.Dataset:
        """With the covariates, each under its own name if that is free and a file can hold it."""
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

    def _stored_attributes(self, name: str) -> dict[str, str]:
        """An output's attributes, with those that xarray would add."""
        sizes, about = self.layout(name)
        coords = self.skeleton.coords.items()
        names = [str(other) for other, own in coords if other not in sizes and set(own.dims) <= set(sizes)]
        return about | grid_mapping(self.skeleton) | ({"coordinates": " ".join(names)} if names else {})

    def _in_memory(self) -> xr.Dataset:
        layouts = {name: self.layout(name) for name in self.outputs}
        if (needed := self._bytes) > psutil.virtual_memory().available / 2:
            raise InputError(f"This result takes {needed / 1e9:,.0f} GB. Give out= to write it to a file in pieces.")
        arrays = {name: np.full(list(sizes.values()), np.nan, np.float32) for name, (sizes, _) in layouts.items()}
        for name, index, values in self.slabs():
            arrays[name][index] = values
        mapping = grid_mapping(self.skeleton)
        return self.skeleton.assign(
            {name: (list(sizes), arrays[name], about | mapping) for name, (sizes, about) in layouts.items()}
        )

    def _write_zarr(self, path: files.PathLike) -> None:
        import zarr

        with (
            files.replacing(path) as draft,
            warnings.catch_warnings(action="ignore", category=zarr.errors.UnstableSpecificationWarning),
        ):
            self.skeleton.to_zarr(draft, consolidated=False)
            store, arrays = zarr.open_group(draft), {}
            for name, index, values in self.slabs():
                if name not in arrays:  # a chunk is as large as a slab
                    sizes, about = self.layout(name)[0], self._stored_attributes(name)
                    chunks = (*[1] * (len(sizes) - values.ndim), *values.shape)
                    options: dict[str, Any] = {"dimension_names": list(sizes), "attributes": about}
                    arrays[name] = store.create_array(
                        name, shape=tuple(sizes.values()), chunks=chunks, dtype="f4", fill_value=np.nan, **options
                    )
                arrays[name][index] = values

    def _write_netcdf(self, path: files.PathLike) -> None:
        with files.replacing(path) as draft:
            self.skeleton.to_netcdf(draft, engine="netcdf4")
            with netCDF4.Dataset(draft, "a") as file:
                for name in self.outputs:
                    dims = tuple(self.layout(name)[0])
                    variable = file.createVariable(name, "f4", dims, fill_value=np.float32("nan"))
                    variable.setncatts(self._stored_attributes(name))
                for name, index, values in self.slabs():
                    file[name][index] = values

    @property
    def _bytes(self) -> float:
        return 4 * sum(np.prod(list(self.layout(name)[0].values()), dtype=float) for name in self.outputs)
