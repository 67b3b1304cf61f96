"""Tables of text as people save them: with any separator, title lines, a line of units, empty rows and remarks."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress, pairwise, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from spatialgh.errors import InputError, listed
from spatialgh.files import PathLike
from spatialgh.stations.columns import Header, Pairs
from spatialgh.stations.names import parse_label
from spatialgh.stations.source import Source, Unrecognised, buffered
from spatialgh.stations.units import unit_name

MOST_TITLE_LINES = 200
SEPARATORS = "\t;,| "
_WORD = re.compile(r'"[^"]*"|\S+(?: [(\[][^)\]]*[)\]])?')  # a cell between spaces, with any unit in brackets
_RULER = re.compile(r"[-=]{2,}")
_REMARK = r'\s*(#(?!N/A)|```|"?(?i:totals?|sums?)"?\s*[\t;,|])'


class TextTable(NamedTuple):
    """A header's labels, and the rows in pieces. A piece's columns are numbered, and its index names its rows."""

    labels: list[str]
    pieces: Iterator[pd.DataFrame]
    titles: int = 0  # the number of lines above it


def find_table(source: Source, suitability: Callable[[Header], int], columns: Pairs = ()) -> TextTable:
    """The table under the line that suits best as a header. If none suits, the first that looks like one."""
    lines = source.head.split("\n", MOST_TITLE_LINES)[:MOST_TITLE_LINES]
    best, most = None, (0, 0)
    for (start, line), separator in product(enumerate(lines), SEPARATORS):
        if separator not in line or not re.search(r"[^\W\d]{2}|[^\x00-\x7f]", line):
            continue
        labels = split_line(line.strip("# "), separator)
        if len(labels) < 2 or (separator == " " and not _is_over_cells(labels, lines[start + 1 : start + 5])):
            continue
        if (suits := suitability(Header.of(labels, columns))) and (suits, len(labels)) > most:
            best, most = (start, separator), (suits, len(labels))
        if best and start > best[0] + 20:  # these are rows of data
            break
    start, separator = best or _likely_header(source, lines)
    labels, ruler = split_line(lines[start].strip("# "), separator), None
    below = lines[start + 1] if start + 1 < len(lines) else ""
    if not below.strip(f"-=+:{SEPARATORS}"):
        ruler = below if separator == " " and _RULER.search(below) else None
        skipped = 2
    elif with_units := _with_units(labels, split_line(below, separator)):
        labels, skipped = with_units, 2
    else:
        skipped = 1
    if ruler:
        labels = _under_ruler(lines[start], ruler)
    pieces = _pieces(source, start + skipped, separator, len(labels), lines[start], ruler)
    return TextTable(labels, pieces, sum(bool(line.strip(SEPARATORS)) for line in lines[:start]))


def headless_table(source: Source, labels: Sequence[str], first_row: re.Pattern[str]) -> TextTable:
    """The table that starts at the first line to match a pattern, for a format whose columns are fixed."""
    found = next(first_row.finditer(source.head))
    start = source.head.count("\n", 0, found.end() - 1)
    line = source.head.split("\n", start + 1)[start]
    separator = next((mark for mark in SEPARATORS if mark in line.strip()), ",")
    if titles := sum(bool(line.strip()) for line in source.head.split("\n", start)[:start]):
        source.note("Lines above the data were passed over", minor=True, count=titles)
    return TextTable(list(labels), _pieces(source, start, separator, len(labels), "", None))


def read_spreadsheet(path: PathLike, needed: Sequence[str]) -> pd.DataFrame:
    """A small file's whole table, as text, under the line that names the `needed` columns."""
    name = Path(path).name
    with Path(path).expanduser().open("rb") as file:
        source = Source(name, stream=buffered(file, name))
        table = find_table(source, lambda header: header.has(*needed))
        if not (header := Header.of(table.labels)).has(*needed):
            raise InputError(f"{name} has no header line that names the columns {listed(needed)}. {header.found}")
        return pd.concat(table.pieces).map(str.strip).set_axis(table.labels, axis=1)


def split_line(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [word.strip('"') for word in _WORD.findall(line)]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:  # a cell of great length
        return []


def _is_over_cells(labels: list[str], below: list[str]) -> bool:
    """Whether words are a header over values that spaces separate, and not a title or a sentence."""
    rows = [line for line in below if re.search(r"\d", line)]
    if not rows or any(re.search(r"[\t;|]|,(?!\d+(\s|$))", line) for line in rows[:1] if '"' not in line):
        return False
    return any(_RULER.match(line) for line in below) or any(len(_WORD.findall(row)) > len(labels) / 2 for row in rows)


def _likely_header(source: Source, lines: list[str]) -> tuple[int, str]:
    """The first line that has as many cells as a line of numbers under it."""
    filled = [(start, line) for start, line in enumerate(lines) if line.strip(SEPARATORS)]
    for separator, ((start, line), (_, below)) in product(SEPARATORS, pairwise(filled)):
        cells = split_line(below, separator)
        numeric = any(re.fullmatch(r"[-+]?\d[\d.,/:-]*", cell) for cell in cells)
        if numeric and len(split_line(line, separator)) == len(cells) > 1:
            return start, separator
    if "\ufffd" in source.head:
        raise source.undecodable()
    raise Unrecognised(source.name, "is of no known format" if filled else "is empty")


def _with_units(labels: list[str], cells: list[str]) -> list[str] | None:
    """The labels with the units that the next line gives them, or None if that is not a line of units."""
    units = [cell.strip("()[] ") for cell in cells]
    if len(units) > len(labels) or any(re.search(r"\d", unit) and not unit_name(unit) for unit in units):
        return None
    joined = [f"{label} ({unit})" if unit else label for label, unit in zip(labels, units, strict=False)]
    understood = [parse_label(label) for label, unit in zip(joined, units, strict=True) if unit]
    if not any((label.role and not label.has_other_words) or unit_name(label.remark) for label in understood):
        return None
    return joined + labels[len(joined) :]


def _pieces(
    source: Source, start: int, separator: str, width: int, header: str, ruler: str | None
) -> Iterator[pd.DataFrame]:
    """The rows from the line `start` on, indexed by their line numbers. There is at least one piece."""
    passed = 0
    for lines, last in _whole_rows(source.blocks()):
        first, passed = max(passed, start), passed + len(lines)
        lines = lines[len(lines) - max(passed - first, 0) :]
        _blank_remarks(source, lines, first, header, last)
        if separator == " ":
            rows = _spaced(source, lines, first, width, header, ruler)
        else:
            rows = _separated(source, lines, first, width, separator)
        unnamed = rows[~rows[0].to_numpy(bool)]
        yield rows.drop(unnamed.index[~unnamed.map(str.strip).to_numpy(bool).any(axis=1)])


def _whole_rows(blocks: Iterator[list[str]]) -> Iterator[tuple[list[str], bool]]:
    """Blocks that do not end inside a quoted cell, each with whether it is the last."""
    held: list[str] = []
    for lines, following in pairwise(chain(blocks, [[]])):
        lines = held + lines
        end = len(lines)
        if following and "".join(lines).count('"') % 2:  # unless it is a stray one, the open quote is near the end
            end = next((row for row in range(end)[:-100:-1] if lines[row].count('"') % 2), end)
        yield lines[:end], not following
        held = lines[end:]


def _blank_remarks(source: Source, lines: list[str], first: int, header: str, last: bool) -> None:
    """Empty the lines that are not data: comments, totals, the header again, and closing words."""
    remark = re.compile(f"{_REMARK}|\ufeff?{re.escape(header)}$" if header else _REMARK)
    remarks = list(compress(range(len(lines)), map(remark.match, lines)))
    for row in reversed(range(len(lines) if last else 0)):
        if re.search(r"\d", lines[row]) or lines[row].count('"') % 2:
            break
        remarks.append(row)
    worded = sorted({row for row in remarks if re.search(r"\w", lines[row])})
    if worded:
        where = f"{source.name} (line {listed(first + row + 1 for row in worded)})"
        source.note("Comments, totals and repeated headers were passed over", where, minor=True, count=len(worded))
    for row in remarks:
        lines[row] = "\n"


def _separated(source: Source, lines: list[str], first: int, width: int, separator: str) -> pd.DataFrame:
    counts = [line.count(separator) + 1 for line in lines]
    most = max([width, *counts])
    if most > 5 * width + 100:  # quoted cells may hold some separators, but not so many
        raise _miscounted(source, first + counts.index(most) + 1, most, width)
    if "\0" in (text := "".join(lines)):
        raise InputError(f"{source.name} is cut short or damaged: it has zero bytes among its text.")
    try:
        rows = pd.read_csv(
            io.StringIO(separator * (most - 1) + "\n" + text),  # the first line sets the number of columns
            sep=separator,
            header=None,
            names=range(most),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise InputError(
            f"{source.name} is cut short or damaged, or a quotation mark is not closed: {error}"
        ) from error
    rows = rows.set_axis(rows.index + first)[1:]
    for column in reversed(range(width, most)):
        filled = rows[column][rows[column].to_numpy(bool)].map(str.strip)
        if len(filled := filled[filled.to_numpy(bool)]):
            raise _miscounted(source, filled.index[0], column + 1, width)
    return rows.iloc[:, :width]


def _spaced(source: Source, lines: list[str], first: int, width: int, header: str, ruler: str | None) -> pd.DataFrame:
    rows, full = {}, next((line for line in lines if len(_WORD.findall(line)) == width), None)
    for number, line in enumerate(lines, first + 1):
        cells = _under_ruler(line, ruler) if ruler else split_line(line, " ")
        if 0 < len(cells) < width:
            cells = _aligned(line, header, full or line) or cells
        if cells and len(cells) != width:
            raise _miscounted(source, number, len(cells), width, " Spaces do not show which column each belongs to.")
        if cells:
            rows[number] = cells
    return pd.DataFrame(np.array(list(rows.values()), object).reshape(-1, width), list(rows), dtype=object)


def _under_ruler(line: str, ruler: str) -> list[str]:
    """The cells of a line, where a line of dashes shows each column's start."""
    starts = [0, *(dashes.start() for dashes in _RULER.finditer(ruler))]
    return [line[start:end].strip() for start, end in pairwise([0, *starts[2:], None])]


def _aligned(line: str, header: str, full: str) -> list[str] | None:
    """The cells of a line with blanks, if its values and those of a `full` line stand under the header's names."""
    names = [name.span() for name in _WORD.finditer(re.sub(r"^#", " ", header))]

    def columns(row: str) -> list[list[int]]:
        spans = [word.span() for word in _WORD.finditer(row)]
        return [[k for k, name in enumerate(names) if start < name[1] and name[0] < end] for start, end in spans]

    padded = "  " in line.strip() or "  " in full.strip()
    positions = [found[0] for found in columns(line) if len(found) == 1]
    if not padded or any(len(found) != 1 for found in columns(full)) or len(set(positions)) < len(columns(line)):
        return None
    cells = dict(zip(positions, split_line(line, " "), strict=True))
    return [cells.get(column, "") for column in range(len(names))]


def _miscounted(source: Source, line: int, count: int, width: int, more: str = "") -> InputError:
    return InputError(f"Line {line} of {source.name} has {count} values under {width} column names.{more}")
