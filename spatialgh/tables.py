"""Users' DataFrames and Datasets as flat columns, and results put back in their shape."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from spatialgh.errors import InputError, NewLevelError, listed
from spatialgh.storage.kinds import stored

type Data = pd.DataFrame | xr.Dataset | xr.DataArray | Mapping[str, Any] | Table
"""Rows of data, as users give them."""
type ByRow = np.ndarray | xr.DataArray
"""One value for each row: an array for a table, and a DataArray for a Dataset."""

ISO_DATE = r"\d{4}-(0[1-9]|1[0-2])(-\d\d([T ]\d\d.*)?)?"


def _state(table: Table) -> dict[str, Any]:
    if table.grid is None:
        return {"columns": table.frame, "sizes": None, "coords": None}
    coords = {str(name): (coord.dims, coord.to_numpy()) for name, coord in table.grid.coords.items()}
    return {"columns": table.frame, "sizes": dict(table.grid.sizes), "coords": coords}


def _restored(state: dict[str, Any]) -> Table:
    if (sizes := state["sizes"]) is None:
        return Table(state["columns"])
    cells = np.broadcast_to(False, tuple(sizes.values()))
    return Table(state["columns"], xr.DataArray(cells, state["coords"], list(sizes)))


@stored("table", state=_state, restore=_restored)
@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of one length, as a term of your own receives them. The package makes it from the user's data.

    Parameters
    ----------
    frame
        The columns. Its index holds the labels that messages call rows by.
    grid
        The shape and coordinates, if the rows are a Dataset's cells.

    Examples
    --------
    >>> table = sg.Table(pd.DataFrame({"area": [3.0, 1.0], "date": ["1970-01-02", "1970-02-01"]}))
    >>> table.numbers("date").tolist(), table.labels("area").tolist()
    ([1.0, 31.0], ['3', '1'])
    >>> table.indicators("area", [1, 2, 3]).toarray().tolist()
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """

    frame: pd.DataFrame
    grid: xr.DataArray | None = None

    @classmethod
    def of(cls, data: Any, needed: Iterable[str], optional: Iterable[str] = ()) -> Table:
        """The named columns of a DataFrame, a mapping, or a Dataset, whose variables are broadcast."""
        if isinstance(data, Table):
            data.require(needed)
            return data
        if isinstance(data, xr.DataArray):
            data = data.to_dataset(name=data.name or "values")
        if not isinstance(data, pd.DataFrame | Mapping):
            raise InputError(f"Data must be a pandas DataFrame or an xarray Dataset, not {type(data).__name__}.")
        present = list(data.variables if isinstance(data, xr.Dataset) else data)
        if isinstance(data, pd.DataFrame):
            present += [name for name in data.index.names if name is not None and name not in present]
        needed = list(needed)
        _require(needed, present)
        names = list(dict.fromkeys([*needed, *(name for name in optional if name in present)]))
        if isinstance(data, xr.Dataset):
            return cls._of_dataset(data, names)
        frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data)
        if repeated := [name for name in names if list(frame.columns).count(name) > 1]:
            raise InputError(f"The data have more than one column called {listed(repeated)}.")
        columns = {name: frame[name] if name in frame else frame.index.get_level_values(name) for name in names}
        return cls(pd.DataFrame({name: _column(values) for name, values in columns.items()}, frame.index))

    @classmethod
    def _of_dataset(cls, data: xr.Dataset, names: list[str]) -> Table:
        used = {dim for name in names for dim in data[name].dims} or set(data.dims)
        widest = max(data.data_vars.values(), key=lambda variable: variable.ndim, default=data)
        sizes = {dim: data.sizes[dim] for dim in (*widest.dims, *data.dims) if dim in used}
        shape = tuple(sizes.values())
        coords = {name: coord for name, coord in data.coords.items() if set(coord.dims) <= used}
        columns = {}
        for name, variable in ((name, data[name].variable) for name in names):
            values = xr.Variable(variable.dims, variable.to_numpy()).set_dims(sizes).to_numpy().ravel()
            ordered = isinstance(variable.dtype, pd.CategoricalDtype)
            columns[name] = _column(pd.Categorical(values, dtype=variable.dtype)) if ordered else values
        grid = xr.DataArray(np.broadcast_to(False, shape), coords, list(sizes))
        return cls(pd.DataFrame(columns, index=pd.RangeIndex(grid.size)), grid)

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        return name in self.frame

    def require(self, names: Iterable[str]) -> None:
        _require(list(names), list(self.frame))

    def take(self, rows: np.ndarray | slice) -> Table:
        return Table(self.frame.iloc[rows])

    def _plain(self, name: str) -> pd.Series:
        """Return a column's values, in their own type if it is a pandas Categorical."""
        column = self.frame[name]
        return pd.Series(column.to_numpy(), column.index) if column.dtype == "category" else column

    def numbers(self, name: str) -> np.ndarray:
        """Return the column `name` as floats, with NaN where it is missing. Dates become days since 1970.

        Parameters
        ----------
        name
            The column.
        """
        self.require([name])
        column = self._plain(name)
        values = pd.to_numeric(column, errors="coerce")
        if column.dtype.kind == "M" or values.isna().all():
            dates = pd.to_datetime(column, utc=True, format="ISO8601", errors="coerce")
            values = (dates - pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")) / pd.Timedelta(1, "D").as_unit("s")
        self.refuse((values.isna() & column.notna()).to_numpy(), name, "is not a number")
        return values.to_numpy(float, na_value=np.nan)

    def holds_dates(self, name: str) -> bool:
        if name not in self:
            return False
        column = self._plain(name).dropna()
        if column.dtype.kind != "O":
            return column.dtype.kind == "M"
        return len(column) > 0 and all(re.fullmatch(ISO_DATE, str(value).strip()) for value in column.unique())

    def holds_words(self, name: str) -> bool:
        """Whether a column is text that is not all numbers."""
        column = self._plain(name).dropna()
        return column.dtype.kind == "O" and bool(pd.to_numeric(column.drop_duplicates(), errors="coerce").isna().any())

    def labels(self, name: str) -> np.ndarray:
        """Return the column `name` as text, with "" where it is missing.

        3 and 3.0 are one label, and so are a date and its text.

        Parameters
        ----------
        name
            The column.
        """
        self.require([name])
        codes, levels = pd.factorize(self.frame[name])
        return np.array([*map(_label, levels.tolist()), ""])[codes]

    def levels(self, name: str) -> pd.Index:
        """Return the distinct `labels` of a column: in a pandas Categorical's own order, and otherwise sorted.

        Parameters
        ----------
        name
            The column.
        """
        labels, column = self.labels(name), self.frame[name]
        levels, first = np.unique(labels, return_index=True)
        ranks = column.cat.codes.iloc[first] if column.dtype == "category" else pd.to_numeric(levels, errors="coerce")
        return pd.Index(levels[np.argsort(np.asarray(ranks), kind="stable")])

    def indicators(self, name: str, levels: Iterable[Any], remedy: str = "") -> sparse.csr_array:
        """Return the (rows, levels) matrix with a 1 at each row's level, and refuse a row that has none of them.

        Parameters
        ----------
        name
            The column.
        levels
            Distinct values, which are compared as `labels` are.
        remedy
            Words to add to the refusal.
        """
        plain = _with_plain_dates(pd.Series(list(levels)).to_numpy())  # as the column itself was
        known = pd.Index([*map(_label, pd.Series(plain).tolist())])
        index = known.get_indexer(labels := self.labels(name))
        if (new := index < 0).any():
            error = NewLevelError(self.fault(new, name, f"has a level that the fit has not seen{remedy}"))
            error.column, error.levels = name, np.unique(labels[new]).tolist()
            raise error
        return indicators(index, len(known))

    def unusable(self, name: str) -> np.ndarray:
        """Where a column is missing or infinite."""
        column = self._plain(name)
        return (column.isna() | column.isin([np.inf, -np.inf])).to_numpy()

    def refuse(self, bad: np.ndarray, name: str, fault: str) -> None:
        """Raise an error that names the column and the rows, if any row is `bad`."""
        if bad.any():
            raise InputError(self.fault(bad, name, fault))

    def fault(self, bad: np.ndarray, name: str, fault: str) -> str:
        """Return a sentence that names the column, its `bad` rows and the first of their values."""
        example = f" (first value: {self.frame[name].to_numpy()[bad][0]})" if name in self else ""
        return f"Column {name!r} {fault} in {self.name_rows(bad)}{example}."

    def name_rows(self, which: np.ndarray) -> str:
        return f"row{'s' if which.sum() > 1 else ''} {listed(self.frame.index[which])}"

    def shaped(self, values: np.ndarray, **leading: Any) -> Any:
        """Values with the rows on their last axis: as they are for a table, labelled for a Dataset."""
        if self.grid is None:
            return values
        labels = {name: np.asarray(axis) for name, axis in leading.items()}
        shaped = values.reshape(*values.shape[:-1], *self.grid.shape)
        return xr.DataArray(shaped, {**self.grid.coords, **labels}, [*leading, *self.grid.dims])

    def flat(self, values: Any) -> np.ndarray:
        """One float for each row, from a scalar or from values shaped like the data."""
        if self.grid is not None and isinstance(values, xr.DataArray) and set(values.dims) <= set(self.grid.dims):
            values = xr.align(values, self.grid, join="right")[0].broadcast_like(self.grid)
            values = values.transpose(*self.grid.dims)
        shape = (len(self),) if self.grid is None else self.grid.shape
        try:
            return np.broadcast_to(np.asarray(values, dtype=float), shape).ravel()
        except ValueError as error:
            raise InputError(f"Give one number, or one for each row: the data's shape is {shape}.") from error


def indicators(columns: np.ndarray, size: int) -> sparse.csr_array:
    """The matrix with a 1 in each row, at these columns."""
    return sparse.csr_array((np.ones(len(columns)), columns, np.arange(len(columns) + 1)), (len(columns), size))


def _label(level: Any) -> str:
    text = str(int(level) if isinstance(level, float) and level.is_integer() else level)
    if found := re.fullmatch(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d)?", text):
        return f"{found[1]} {found[2]}{found[3] or ':00'}".removesuffix(" 00:00:00")
    return text


def _column(values: pd.Series | pd.Index | pd.Categorical) -> np.ndarray | pd.Categorical:
    """Return plain values, as a Categorical if they are one, since that holds the order of the levels."""
    if values.dtype != "category":
        return _with_plain_dates(values.to_numpy())
    values = pd.Categorical(values)
    return values.rename_categories(_with_plain_dates(values.categories.to_numpy()))


def _with_plain_dates(column: np.ndarray) -> np.ndarray:
    if column.dtype == object and pd.api.types.infer_dtype(column) in ("datetime", "date"):
        return pd.to_datetime(column, utc=True).tz_localize(None).to_numpy()
    return column


def _require(needed: list[str], present: list[Any]) -> None:
    for name in needed:
        if name not in present:
            lowered = {str(column).lower(): column for column in present}
            close = difflib.get_close_matches(str(name).lower(), lowered, 1)
            hint = f"Did you mean {lowered[close[0]]!r}?" if close else f"They have: {listed(present, 12)}."
            raise InputError(f"The data have no column {name!r}. {hint}")
