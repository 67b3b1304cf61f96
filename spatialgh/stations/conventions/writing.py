"""The attributes and encodings that let other programs read our files rightly."""

from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np
import xarray as xr

NUMBER = {"units": "1"}
ON_SCALE = {"units": "degC", "units_metadata": "temperature: on_scale"}
# Not K: xclim takes 273.15 from a difference in K when it is asked for degC, whatever its metadata.
DIFFERENCE = {"units": "degC", "units_metadata": "temperature: difference"}
MIXED = {"units": "degC", "units_metadata": "temperature: unknown"}
# UDUNITS has no decade, and CF allows no numbers in a unit. A dekayear is ten years.
TREND = DIFFERENCE | {"units": "K dekayear-1"}
DATES = {"standard_name": "time", "units_metadata": "leap_seconds: none"}
TIME = DATES | {"axis": "T"}
YES_OR_NO = {"flag_values": np.array([0, 1], np.int8), "flag_meanings": "no yes"}


def as_difference(units: dict[str, str]) -> dict[str, str]:
    """The units of a difference between two such values, or of their standard deviation."""
    return units | {"units_metadata": DIFFERENCE["units_metadata"]} if "units_metadata" in units else units


def per_decade(units: dict[str, str]) -> dict[str, str]:
    """The units of a trend in such values."""
    return TREND if units["units"] == "degC" else {"units": f"{units['units']} dekayear-1"}


def file_attributes(title: str, step: str, history: str | None = None) -> dict[str, str]:
    """The global attributes of a file that `step` made. They name no path, since files are handed on."""
    source = f"spatialgh {version('spatialgh')}"
    entry = f"{datetime.now(UTC):%Y-%m-%d}: {source}, {step}"
    return {
        "Conventions": "CF-1.11",
        "title": title,
        "source": source,
        "history": "\n".join(filter(None, [history, entry])),
    }


def with_cf_encoding(dataset: xr.Dataset) -> xr.Dataset:
    """A shallow copy that xarray writes without fill values on its coordinates, and with all dates in one unit."""
    dataset = dataset.drop_encoding()
    for name, variable in dataset.variables.items():
        if variable.dtype.kind == "M":
            variable.encoding = {"units": "days since 1970-01-01", "calendar": "proleptic_gregorian", "dtype": "f8"}
        if name in dataset.coords and variable.dtype.kind in "fM" and not variable.isnull().any():
            variable.encoding["_FillValue"] = None
    return dataset
