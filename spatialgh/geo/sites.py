"""A table of sites, as a Dataset."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import xarray as xr

from spatialgh.errors import InputError
from spatialgh.stations.columns import Header, matching
from spatialgh.stations.coordinates import in_our_units, with_hemispheres
from spatialgh.stations.layout import Piece
from spatialgh.stations.names import PLACE
from spatialgh.stations.numbers import to_numbers


def sites_dataset(table: pd.DataFrame, covariates: Sequence[str], source: str) -> xr.Dataset:
    """The ids, names, coordinates and covariates that a table has, on `site`.

    A column with a covariate's name is that covariate, even if the name could mean something else, as "height" can.
    """
    table = table.reset_index() if table.index.name else table
    labels = [str(label) for label in table.columns]
    found = {name: matching(name, labels) for name in covariates if name not in PLACE}
    if twice := [name for name, positions in found.items() if len(positions) > 1]:
        raise InputError(f"{source} has more than one column for {twice[0]}.")
    positions = {name: matches[0] for name, matches in found.items() if matches}
    header = Header.of(labels, ignored=positions.values())
    wanted = [name for name in PLACE[1:] if name in header and name in ("lon", "lat", *covariates)]
    positions |= {name: header.position(name, source) for name in wanted}
    numbers = to_numbers(table.iloc[:, list(positions.values())], source)
    columns: dict[str, Any] = {}
    piece = Piece(labels, table.set_axis(range(len(labels)), axis=1), set())
    for (name, position), values in zip(positions.items(), numbers.T, strict=True):
        if name in wanted:
            values = in_our_units(with_hemispheres(values, name, position, piece), name, labels[position], source)
        columns[name] = "site", values
    for name in ("station_id", "station_name"):
        if name in header:
            columns[name] = "site", piece.lookup(header.position(name, source), str)
    return xr.Dataset(columns)
