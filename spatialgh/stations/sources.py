"""Opening what holds station data, and telling its format by its content."""

import codecs
import gzip
import io
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from spatialgh.cluster import spread
from spatialgh.errors import InputError
from spatialgh.files import is_netcdf, open_netcdf, open_result
from spatialgh.stations import cf, dwd, ecad, ghcn, ghcn_csv, meteostat, tabular
from spatialgh.stations.contents import Contents
from spatialgh.stations.names import TEMPERATURES

MOST_BYTES = 2_000_000_000  # of one unpacked file
MOST_WORKBOOK_BYTES = 500_000_000  # unpacked
FORMATS = (
    (ghcn.RECORD, ghcn.read_records),
    (ghcn.LISTING, ghcn.read_listing),
    (ghcn_csv.ROWS, ghcn_csv.read_rows),
    (ghcn_csv.MONTHS, ghcn_csv.read_months),
    (ecad.SERIES, ecad.read_series),
    (ecad.STATIONS, ecad.read_listing),
    (dwd.PRODUCT, dwd.read_product),
    (dwd.STATIONS, dwd.read_listing),
    (meteostat.ROWS, meteostat.read_rows),
)
UNKNOWN = (
    "is of no known format. A table of your own needs a header with a date, and tmax, tmin or tmean; or a column for "
    "each station, and the variable in its file's or sheet's name. A table of stations needs station_id, lon and lat."
)
type Found = Iterator[tuple[str, Contents | None]]


def contents_of(source: Any, units: str | None, unread: list[str]) -> Iterator[Contents]:
    """Files in a folder or an archive that are not station data are added to `unread`."""
    if isinstance(source, xr.Dataset):
        yield cf.read_dataset(source, "the Dataset", units)
        return
    if isinstance(source, pd.DataFrame):
        if (contents := tabular.read_table(source, "the DataFrame", units)) is None:
            raise InputError(f"The DataFrame {UNKNOWN}")
        yield contents
        return
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Stations come from files, a DataFrame or a Dataset, not from a {type(source).__name__}.")
    root = Path(source).expanduser()
    if not root.exists():
        raise InputError(f"There is no file or folder {source}.")
    if (root / "zarr.json").exists() or (root / ".zgroup").exists():
        with open_result(root) as dataset:
            yield cf.read_dataset(dataset, root.name, units)
        return
    inside = (
        path for path in sorted(root.rglob("*")) if not re.search(r"(^|/)(\.|~\$)", path.relative_to(root).as_posix())
    )
    paths = list(filter(Path.is_file, inside)) if root.is_dir() else [root]
    for name, found in spread(partial(_file_contents, units=units, named=not root.is_dir()), paths, "Reading"):
        if found is not None:
            yield found
        elif name == str(root) or re.search(r"\.dly(\.gz)?$", name, re.IGNORECASE):
            raise InputError(f"{name} {UNKNOWN}")
        else:
            unread.append(name)


def _file_contents(path: Path, units: str | None, named: bool) -> Found:
    """What a file, or each member of an archive or a workbook, holds; None where it is not station data."""
    if is_netcdf(path):
        with open_netcdf(path) as dataset:
            # A folder may also hold a grid, an earlier fit, or simulated weather.
            wanted = named or (set(TEMPERATURES) & set(cf.roles(dataset)) and "member" not in dataset.dims)
            yield str(path), cf.read_dataset(dataset, path.name, units) if wanted else None
        return
    try:
        if re.search(r"\.(tar(\.\w+)?|tgz)$", path.name, re.IGNORECASE):
            with tarfile.open(path, "r|*") as archive:
                for member in archive:
                    if member.isfile() and not Path(member.name).name.startswith("."):
                        yield _parsed(archive.extractfile(member), f"{path}/{member.name}", units)
        elif path.suffix.lower() in (".zip", ".xlsx", ".xlsm"):
            yield from _zipped(path, units)
        elif path.suffix.lower() == ".xls" and named:
            raise InputError(f"{path} is in Excel's old format. Save it as .xlsx or CSV.")
        else:
            with path.open("rb") as file:
                yield _parsed(file, str(path), units)
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is cut short or damaged: {error}") from error


def _zipped(path: Path, units: str | None) -> Found:
    with zipfile.ZipFile(path) as archive:
        members = [one for one in archive.infolist() if not (one.is_dir() or Path(one.filename).name.startswith("."))]
        if "xl/workbook.xml" not in archive.namelist():
            for member in members:
                with archive.open(member) as file:
                    yield _parsed(file, f"{path}/{member.filename}", units)
            return
    if sum(member.file_size for member in members) > MOST_WORKBOOK_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MOST_WORKBOOK_BYTES / 1e6:g} MB. Save it as CSV.")
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, engine="openpyxl")
    for title, sheet in sheets.items():
        name = f"{path}/{title}" if len(sheets) > 1 else str(path)
        yield name, tabular.read_text(sheet.to_csv(index=False, header=False, sep="\t").encode(), name, units)


def _parsed(file: Any, name: str, units: str | None) -> tuple[str, Contents | None]:
    stream, unpacked = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file, io.BytesIO()
    while piece := stream.read(2**24):
        if unpacked.tell() + unpacked.write(piece) > MOST_BYTES:
            raise InputError(f"{name} unpacks to more than the limit of {MOST_BYTES / 1e9:g} GB. Split it.")
    data = unpacked.getvalue().removeprefix(codecs.BOM_UTF8)
    data = data if b"\n" in data[:5000] else data.replace(b"\r", b"\n")
    for pattern, read in FORMATS:
        if pattern.search(data[:5000]):
            return name, read(data, name)
    return name, tabular.read_text(data, name, units)
