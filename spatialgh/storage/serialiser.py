"""Values as a Dataset, and back: their structure is JSON in the attribute `contents`, and their arrays are variables.

A value that stands in several places is written once, and is one object again after loading.
"""

import datetime
import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from spatialgh.errors import InputError
from spatialgh.storage import foreign
from spatialgh.storage.kinds import BY_CLASS, BY_TAG, home_of, is_built_in

SEQUENCES = {"list": list, "tuple": tuple, "frozenset": frozenset}
NAME_PARTS = 3  # of the path to an array, which make its name


def to_dataset(value: Any) -> xr.Dataset:
    writer = _Writer()
    contents = json.dumps(writer.encode(value, ()))
    return xr.Dataset(writer.variables, attrs={"contents": contents})


def to_verified_dataset(fit: Any) -> xr.Dataset:
    """A fit's Dataset, from which it has been loaded again as a trial."""
    dataset = to_dataset(fit)
    try:
        from_dataset(dataset)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"This fit is not saved, since it could not be loaded. {error}") from error
    return dataset


def from_dataset(dataset: xr.Dataset) -> Any:
    return _Reader(dataset).decode(json.loads(dataset.attrs["contents"]))


class _Writer:
    def __init__(self) -> None:
        self.variables: dict[str, xr.Variable] = {}
        self.written: dict[int, tuple[int, Any]] = {}  # by id: a number, and the object, which keeps its id in use

    def encode(self, value: Any, path: tuple[str, ...]) -> Any:
        """`path` holds the names of the attributes and keys that lead to the value."""
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, type):
            return {"class": foreign.name_of(value), "home": home_of(value)}
        if type(value) in BY_CLASS or isinstance(value, foreign.BASES):
            return self._object(value, path)
        if type(value) in SEQUENCES.values():
            items = sorted(value) if isinstance(value, frozenset) else value
            return {type(value).__name__: [self.encode(item, path) for item in items]}
        if isinstance(value, Mapping):
            return {"mapping": [[self.encode(k, path), self.encode(v, (*path, str(k)))] for k, v in value.items()]}
        if isinstance(value, pd.DataFrame):
            columns = {name: self._column(column, (*path, str(name))) for name, column in value.items()}
            return {"frame": list(columns.items()), "rows": self.encode(value.index, (*path, "rows"))}
        if isinstance(value, pd.Series):
            return {"series": self._column(value, path), "rows": self.encode(value.index, (*path, "rows"))}
        if isinstance(value, datetime.date):
            return {"timestamp": value.isoformat()}
        if sparse.issparse(value):
            entries = sparse.coo_array(value)
            return {"sparse": self.encode((entries.data, entries.coords), path), "shape": entries.shape}
        if isinstance(value, pd.RangeIndex) and value.name is None:
            return {"range": [value.start, value.stop, value.step]}
        if isinstance(value, pd.Index):
            levels = [self._column(value.get_level_values(k), path) for k in range(value.nlevels)]
            return {"index": levels, "names": [None if name is None else str(name) for name in value.names]}
        if hasattr(value, "__array__"):
            array = np.asarray(value)
            return array.item() if array.ndim == 0 and array.dtype.kind in "fiubU" else self._column(array, path)
        if isinstance(value, range):
            return self.encode(tuple(value), path)
        return self._object(value, path)

    def _object(self, value: Any, path: tuple[str, ...]) -> Any:
        if id(value) in self.written:
            return {"same": self.written[id(value)][0]}
        number = len(self.written)
        self.written[id(value)] = number, value
        if (kind := BY_CLASS.get(type(value))) and not isinstance(value, foreign.BASES):
            header, state = {"kind": kind.tag, "version": kind.version}, kind.state(value)
            if not is_built_in(kind.cls):
                header["home"] = home_of(kind.cls)
        else:
            header, state = {"built": foreign.name_of(type(value))}, foreign.arguments_of(value)
        return header | {"number": number, "state": {n: self.encode(v, (*path, n)) for n, v in state.items()}}

    def _column(self, values: Any, path: tuple[str, ...]) -> Any:
        """An array. Labels of any type become codes into a list, which keeps an empty one apart from a missing one."""
        if isinstance(values.dtype, pd.DatetimeTZDtype):  # as UTC, like the dates in a user's data
            values = pd.DatetimeIndex(values).tz_convert(None)
        array = np.asarray(values)
        if array.dtype == object and pd.api.types.infer_dtype(array) == "datetime":  # in UTC, as a table holds them
            array = pd.to_datetime(array.ravel(), utc=True).tz_localize(None).to_numpy().reshape(array.shape)
        if array.dtype.kind in "fiub":
            return {"array": self._variable(array, path)}
        if array.dtype.kind in "mM":
            return {"array": self._variable(array.astype(np.int64), path), "dtype": str(array.dtype)}
        codes, labels = pd.factorize(array.astype(object).ravel())
        plain = [label.item() if isinstance(label, np.number | np.bool) else label for label in labels]
        plain = [label if isinstance(label, str | int | float) else str(label) for label in plain]
        codes = codes.astype(np.int32).reshape(array.shape)
        return {"array": self._variable(codes, path), "labels": plain, "text": array.dtype.kind == "U"}

    def _variable(self, array: np.ndarray, path: tuple[str, ...]) -> str:
        words = [part for part in path if not re.fullmatch(r"[0-9a-f]{32}.*", part)]  # a term's key says nothing
        stem = re.sub(r"[\W_]+", "_", "_".join(words[-NAME_PARTS:]), flags=re.ASCII).strip("_")[:100] or "array"
        name = stem if stem not in self.variables else f"{stem}_{len(self.variables)}"
        while name in self.variables:
            name += "_"
        self.variables[name] = xr.Variable([f"{name}.{axis}" for axis in range(array.ndim)], array)
        return name


class _Reader:
    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = dataset
        self.read: dict[int, Any] = {}

    def decode(self, value: Any) -> Any:
        match value:
            case {"same": number}:
                return self.read[number]
            case {"number": number, "state": state}:
                self.read[number] = self._object(value, {name: self.decode(item) for name, item in state.items()})
                return self.read[number]
            case {"class": name}:
                return foreign.class_called(name, value.get("home"))
            case {"mapping": pairs}:
                return {self.decode(key): self.decode(item) for key, item in pairs}
            case {"frame": columns, "rows": rows}:
                return pd.DataFrame({name: self.decode(column) for name, column in columns}, self.decode(rows))
            case {"series": values, "rows": rows}:
                return pd.Series(self.decode(values), self.decode(rows))
            case {"timestamp": text}:
                return pd.Timestamp(text)
            case {"sparse": entries, "shape": shape}:
                return sparse.csr_array(self.decode(entries), tuple(shape))
            case {"range": ends}:
                return pd.RangeIndex(*ends)
            case {"index": [level], "names": [name]}:
                return pd.Index(self.decode(level), name=name)
            case {"index": levels, "names": names}:
                return pd.MultiIndex.from_arrays(list(map(self.decode, levels)), names=names)
            case {"array": name, "labels": labels, "text": text}:
                found = np.array([*labels, None], object)[self.dataset[name].to_numpy()]
                return found.astype(str) if text else found
            case {"array": name}:
                array = self.dataset[name].to_numpy()
                return array.astype(value.get("dtype", array.dtype), copy=False)
            case dict():
                ((kind, items),) = value.items()
                return SEQUENCES[kind](map(self.decode, items))
        return value

    def _object(self, header: dict[str, Any], state: dict[str, Any]) -> Any:
        if "built" in header:
            cls = foreign.class_called(header["built"])
            if not issubclass(cls, foreign.BASES):
                raise InputError(f"The fit is damaged: {header['built']} is not a distribution.")
            return foreign.built(cls, state)
        if header["kind"] not in BY_TAG and "home" in header:
            raise InputError(f"The fit uses the class {header['home']}. Import or define it before loading the fit.")
        if header["kind"] not in BY_TAG:
            raise InputError(f"The fit has a {header['kind']}, which this release does not know. Upgrade to open it.")
        return BY_TAG[header["kind"]].load(state, header["version"])
