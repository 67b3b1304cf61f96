"""Opening what holds station data: folders, archives, workbooks, Parquet, NetCDF and Zarr."""

import bz2
import gzip
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from compression import zstd
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any
from urllib.parse import unquote

import pandas as pd
import xarray as xr

from spatialgh.cluster import spread
from spatialgh.errors import InputError
from spatialgh.files import PathLike, is_netcdf, open_netcdf, open_result
from spatialgh.stations import cf, formats
from spatialgh.stations.columns import matching
from spatialgh.stations.contents import Contents, Note
from spatialgh.stations.conventions.flags import FLAG_ENDINGS
from spatialgh.stations.conventions.roles import roles
from spatialgh.stations.layout import variable_of
from spatialgh.stations.quality.marks import screened_ids
from spatialgh.stations.source import NotDaily, Options, Source, Unrecognised, buffered, check_bytes
from spatialgh.stations.tabular import PIECE_CELLS, read_table, table_of

MOST_WORKBOOK_BYTES = 500_000_000  # unpacked
MOST_NESTING = 5  # of archives in archives
UNPACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
UNREAD = {
    b"\xd0\xcf\x11\xe0": "is in Excel's old format, or has a password. Save it as .xlsx or CSV",
    b"CDF\x01": "is NetCDF inside an archive. Unpack it",
    b"CDF\x02": "is NetCDF inside an archive. Unpack it",
    b"\x89HDF": "is NetCDF inside an archive. Unpack it",
}
DAMAGE = (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error, zipfile.BadZipFile, lzma.LZMAError, zstd.ZstdError)
PASSED_OVER = "Files were passed over"

type Found = Iterator[Contents | Unrecognised]


def contents_of(sources: Sequence[Any], options: Options) -> Iterator[Contents]:
    """What each file holds. Several DataFrames or Datasets are numbered, since their stations may have no ids."""
    several = sum(isinstance(given, xr.Dataset | pd.DataFrame) for given in sources) > 1
    for number, given in enumerate(sources, 1):
        kind = type(given).__name__
        name = f"{kind} {number}" if several else f"the {kind}"
        try:
            if isinstance(given, xr.Dataset):
                yield _dataset(given, name, options)
            elif isinstance(given, pd.DataFrame):
                source = Source(name, options)
                yield _finished(read_table(table_of([given]), source), source)
            elif isinstance(given, str | os.PathLike):
                yield from _contents_at(given, options)
            else:
                raise InputError(f"Stations come from files, a DataFrame or a Dataset, not from a {kind}.")
        except NotDaily as refusal:
            yield _passed_over(refusal)


def _contents_at(given: PathLike, options: Options) -> Iterator[Contents]:
    """A file in a folder or an archive that is not station data gives only a note."""
    root = Path(given).expanduser()
    if not root.exists():
        raise InputError(f"There is no file or folder {given}.")
    in_folder = root.is_dir() and not _is_store(root)
    paths = list(_files_under(root, set())) if in_folder else [root]
    converted, others = [], False
    for found in spread(partial(_path_contents, options=options, root=root), paths, "Reading"):
        if isinstance(found, Unrecognised):
            needed = found.name == str(root) or found.name.lower().endswith((".dly", ".dly.gz"))
            if needed and found.cause != "is hidden":
                raise found
            yield _passed_over(found)
        elif found.converted and in_folder:
            converted.append(found)
        else:
            others |= bool(found.series)
            yield found
    # Beside the files that it came from, an earlier output would bring back what has since been mended in them.
    cause = "is an earlier output of spatialgh. Name it as a path of its own to read it too"
    yield from (_passed_over(Unrecognised(found.source, cause)) if others else found for found in converted)


def _passed_over(file: Unrecognised) -> Contents:
    return Contents(notes=[Note(PASSED_OVER, f"{file.name} {file.cause}", minor=file.cause == "is hidden")])


def _is_store(path: Path) -> bool:
    return (path / "zarr.json").exists() or (path / ".zgroup").exists()


def _is_hidden(name: str) -> bool:
    """Whether a file, or a folder on the way to it, is one that file managers do not show."""
    return any(part.startswith((".", "~$", "__MACOSX")) and part != ".." for part in PurePath(name).parts)


def _files_under(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Links to folders are followed, each folder once. A store or a hidden folder counts as one file."""
    visited.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if not path.is_dir() or _is_store(path) or _is_hidden(path.name):
            yield path
        elif path.resolve() not in visited:
            yield from _files_under(path, visited)


def _path_contents(path: Path, options: Options, root: Path) -> Found:
    name = str(path)
    if path != root and _is_hidden(path.name):
        yield Unrecognised(name, "is hidden")
    elif not (path.is_dir() or path.is_file()):
        yield Unrecognised(name, "is a broken link or a special file")
    elif path.is_dir() or is_netcdf(path):
        with open_result(path) if path.is_dir() else open_netcdf(path) as dataset:
            renamed, _ = _renamed(dataset, options)
            # A folder may also hold a grid, an earlier fit, or simulated weather.
            if path != root and ("spatialgh_kind" in dataset.attrs or "member" in dataset.dims):
                yield Unrecognised(name, "is a fit or an ensemble")
            elif path != root and not cf.wanted_variables(renamed, roles(renamed), options):
                wanted = options.wanted.removeprefix("a ")
                yield Unrecognised(name, f"has no {wanted} among its variables, {', '.join(map(str, dataset))}")
            else:
                yield _dataset(dataset, name, options)
    else:
        check_bytes(path.stat().st_size, name)
        try:
            with path.open("rb") as file:
                yield from _file_contents(file, name, options, 0)
        except (*DAMAGE, OSError) as error:
            if getattr(error, "errno", None):  # The system's errors have a number, and those of a bad bzip2 have none.
                raise
            raise InputError(f"{path} is cut short or damaged: {error}") from error


def _renamed(dataset: xr.Dataset, options: Options) -> tuple[xr.Dataset, set[tuple[str, str]]]:
    """With the variables that the user's mapping names under our own names, and the pairs that were found."""
    names = [str(name) for name in dataset.variables]
    found = {pair: names[positions[0]] for pair in options.columns if (positions := matching(pair[1], names))}
    first = {role: name for (role, _), name in reversed(found.items())}
    new = {name: role for role, name in first.items() if name != role and role != "date"}
    displaced = {role: f"{role}_unused" for role in new.values() if role in names and role not in new}
    # A flag that is named after its variable keeps to it.
    flags = {
        f"{old}{ending}": f"{name}{ending}"
        for old, name in (new | displaced).items()
        for ending in FLAG_ENDINGS
        if f"{old}{ending}" in names
    }
    renamed = dataset.rename_vars(flags | new | displaced).copy()
    for variable in renamed.variables.values():
        if "ancillary_variables" in variable.attrs:
            ancillary = variable.attrs["ancillary_variables"].split()
            variable.attrs["ancillary_variables"] = " ".join(flags.get(name, name) for name in ancillary)
    return renamed, set(found)


def _dataset(dataset: xr.Dataset, name: str, options: Options) -> Contents:
    renamed, mapped = _renamed(dataset, options)
    try:
        contents = cf.read_dataset(renamed, name, options)
    except NotDaily as refusal:
        return _passed_over(refusal)
    contents.source, contents.mapped = name, mapped
    contents.converted = "masked" in dataset and "reason" in dataset.dims
    contents.screened = screened_ids(renamed)
    return contents


def _file_contents(file: IO[bytes], name: str, options: Options, depth: int) -> Found:
    """What a file holds, or each member of an archive or sheet of a workbook. Its first bytes tell its kind."""
    if depth > MOST_NESTING:
        raise InputError(f"{name} lies in more archives than the limit of {MOST_NESTING}. Unpack it.")
    stream = buffered(file, name)
    start = stream.peek(512)
    if unpack := next((item for mark, item in UNPACKERS.items() if start.startswith(mark)), None):
        with unpack(stream) as unpacked:
            yield from _file_contents(unpacked, name, options, depth + 1)
    elif cause := next((item for mark, item in UNREAD.items() if start.startswith(mark)), None):
        yield Unrecognised(name, cause)
    elif start[257:262] == b"ustar":
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                if not member.isdir():
                    item = archive.extractfile(member) if member.isfile() else None
                    yield from _member_contents(item, name, member.name, options, depth)
    elif start.startswith((b"PK\x03\x04", b"PAR1")):
        whole = io.BytesIO(stream.read()) if depth else file  # these two are read from their end
        yield from _zipped(whole, name, options, depth) if start.startswith(b"PK") else _parquet(whole, name, options)
    else:
        yield _recognised(formats.read, Source(name, options, stream))


def _member_contents(file: IO[bytes] | None, archive: str, member: str, options: Options, depth: int) -> Found:
    member = member.replace("\\", "/")  # as some archivers on Windows write it
    name = f"{archive}/{member}"
    if _is_hidden(member) or file is None:
        yield Unrecognised(name, "is hidden" if file else "is a link or a special file")
    else:
        yield from _file_contents(file, name, options, depth + 1)


def _zipped(file: IO[bytes], name: str, options: Options, depth: int) -> Found:
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
        if "xl/workbook.xml" in archive.namelist():
            yield from _workbook(file, name, options, sum(member.file_size for member in members))
        elif {"mimetype", "[Content_Types].xml"} & set(archive.namelist()):
            yield Unrecognised(name, "is a document. Save its table as .xlsx or CSV")
        else:
            for member in members:
                check_bytes(member.file_size, f"{name}/{member.filename}")
                try:
                    opened = archive.open(member)
                except RuntimeError as error:  # a password, or an unusual compression
                    raise InputError(f"{name} cannot be unpacked here: {error}") from error
                with opened:
                    yield from _member_contents(opened, name, member.filename, options, depth)


def _workbook(file: IO[bytes], name: str, options: Options, size: int) -> Found:
    if size > MOST_WORKBOOK_BYTES:
        raise InputError(f"{name} unpacks to more than the limit of {MOST_WORKBOOK_BYTES / 1e6:g} MB. Save it as CSV.")
    try:
        sheets = pd.read_excel(file, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except (KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{name} is cut short or damaged: {error}") from error
    as_text = Options(options.units, options.columns, None, options.days)
    sheets = {title: sheet for title, sheet in sheets.items() if not sheet.empty} or sheets
    for title, sheet in sheets.items():
        sheet_path = f"{name}/{title}" if len(sheets) > 1 or variable_of(title, options) else name
        text = sheet.replace(r"\s*\n\s*", " ", regex=True).to_csv(index=False, header=False, sep="\t")
        yield _recognised(formats.read, Source(sheet_path, as_text, buffered(io.BytesIO(text.encode()), sheet_path)))


def _parquet(file: IO[bytes], name: str, options: Options) -> Found:
    from pyarrow import ArrowException, parquet

    # A table that is split into folders, such as station_id=A/, has those columns in its path alone.
    partitions = {key: unquote(value) for key, value in re.findall(r"([^/\\=]+)=([^/\\]+)[/\\]", name)}

    def frames() -> Iterator[pd.DataFrame]:
        reader, passed = parquet.ParquetFile(file), 0
        batches = reader.iter_batches(max(PIECE_CELLS // max(len(reader.schema_arrow), 1), 1))
        for batch in batches if reader.metadata.num_rows else [reader.schema_arrow.empty_table()]:
            frame = batch.to_pandas(date_as_object=False)
            frame = frame.assign(**{key: value for key, value in partitions.items() if key not in frame})
            yield frame.set_axis(frame.index + passed) if isinstance(frame.index, pd.RangeIndex) else frame
            passed += len(frame)

    try:
        yield _recognised(lambda source: read_table(table_of(frames()), source), Source(name, options))
    except (ArrowException, OSError) as error:
        raise InputError(f"{name} is cut short or damaged: {error}") from error


def _recognised(read: Callable[[Source], Contents], source: Source) -> Contents | Unrecognised:
    try:
        return _finished(read(source), source)
    except Unrecognised as refusal:
        return refusal


def _finished(contents: Contents, source: Source) -> Contents:
    contents.source, contents.notes = source.name, source.notes + contents.notes
    return contents
