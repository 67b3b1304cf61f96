"""Results at sites or on a grid: which places can be computed, and storing the values a slab at a time."""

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
from spatialgh.climate.surfaces import Surfaces
from spatialgh.errors import DataWarning, InputError, listed
from spatialgh.stations.contents import ATTRIBUTES
from spatialgh.tables import Table


class Product:
    """The work of one call: `skeleton` has the coordinates and masks, and `slabs` yields the `outputs`."""

    outputs: Mapping[str, Any]

    def __init__(self, parts: Mapping[str, Surfaces], places: xr.Dataset, max_distance_km: float | None) -> None:
        if max_distance_km is not None and not max_distance_km > 0:
            raise InputError(f"The largest distance must be positive, not {max_distance_km}.")
        self.parts, self.max_distance_km = parts, max_distance_km
        self.dims = list(dict.fromkeys([*places["lat"].dims, *places["lon"].dims]))
        self.shape = tuple(places.sizes[dim] for dim in self.dims)
        template = xr.DataArray(np.broadcast_to(0, self.shape), dims=self.dims)
        self.table = Table.of(
            places.assign(_=template)[["_", *places.data_vars]], ["lon", "lat", *places.data_vars], ["station_id"]
        ).frame
        self.usable, distance, extrapolated = self._masks()
        stations = pd.concat([part.network.stations for part in parts.values()]).drop_duplicates("station_id")

        def flags(values: Any, meaning: str) -> tuple[Any, ...]:
            about = {"long_name": meaning, "flag_values": np.array([0, 1], np.int8), "flag_meanings": "no yes"}
            return self.dims, values.reshape(self.shape).astype(np.int8), about

        self.skeleton = places.assign(
            distance=(
                self.dims,
                distance.reshape(self.shape),
                {"long_name": "distance to the nearest station", "units": "km"},
            ),
            computed=flags(self.usable.any(0), "the place has its covariates and a station nearby"),
            extrapolated=flags(extrapolated, "a covariate lies beyond its values at the stations"),
            station_lon=("station", stations["lon"].to_numpy(), {"units": ATTRIBUTES["lon"]["units"]}),
            station_lat=("station", stations["lat"].to_numpy(), {"units": ATTRIBUTES["lat"]["units"]}),
        )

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
        if out is None:
            return self._in_memory()
        if (needed := self._bytes) > shutil.disk_usage(files.check_writable(out).resolve().parent).free:
            raise InputError(f"This result takes {needed / 1e9:,.0f} GB, and the disk has less room. Ask for less.")
        (self._write_zarr if files.is_zarr(out) else self._write_netcdf)(out)
        return files.open_result(out)

    def _in_memory(self) -> xr.Dataset:
        layouts = {name: self.layout(name) for name in self.outputs}
        if (needed := self._bytes) > psutil.virtual_memory().available / 2:
            raise InputError(f"This result takes {needed / 1e9:,.0f} GB. Give out= to write it to a file in pieces.")
        arrays = {name: np.full(list(sizes.values()), np.nan, np.float32) for name, (sizes, _) in layouts.items()}
        for name, index, values in self.slabs():
            arrays[name][index] = values
        return self.skeleton.assign(
            {name: (list(sizes), arrays[name], about) for name, (sizes, about) in layouts.items()}
        )

    @property
    def _coordinates(self) -> dict[str, str]:
        names = " ".join(str(name) for name in self.skeleton.coords if name not in self.skeleton.dims)
        return {"coordinates": names} if names else {}

    def _write_zarr(self, path: files.PathLike) -> None:
        import zarr

        with (
            files.replacing(path) as draft,
            warnings.catch_warnings(action="ignore", category=zarr.errors.UnstableSpecificationWarning),
        ):
            self.skeleton.drop_encoding().to_zarr(draft, consolidated=False)
            store, arrays = zarr.open_group(draft), {}
            for name, index, values in self.slabs():
                if name not in arrays:  # a chunk is as large as a slab
                    sizes, about = self.layout(name)
                    chunks = (*[1] * (len(sizes) - values.ndim), *values.shape)
                    options: dict[str, Any] = {"dimension_names": list(sizes), "attributes": about | self._coordinates}
                    arrays[name] = store.create_array(
                        name, shape=tuple(sizes.values()), chunks=chunks, dtype="f4", fill_value=np.nan, **options
                    )
                arrays[name][index] = values

    def _write_netcdf(self, path: files.PathLike) -> None:
        with files.replacing(path) as draft:
            self.skeleton.drop_encoding().to_netcdf(draft, engine="netcdf4")
            with netCDF4.Dataset(draft, "a") as file:
                for name in self.outputs:
                    sizes, attributes = self.layout(name)
                    variable = file.createVariable(name, "f4", tuple(sizes), fill_value=np.float32("nan"))
                    variable.setncatts(attributes | self._coordinates)
                for name, index, values in self.slabs():
                    file[name][index] = values

    @property
    def _bytes(self) -> float:
        return 4 * sum(np.prod(list(self.layout(name)[0].values()), dtype=float) for name in self.outputs)
