"""One file or table on its way in: its name, its text, and the user's options for it."""

import codecs
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import IO, Any, SupportsInt

from spatialgh.errors import InputError
from spatialgh.stations.columns import Pairs
from spatialgh.stations.contents import Note
from spatialgh.stations.variables import TEMPERATURES, Variable

MOST_BYTES = 5_000_000_000  # of one unpacked file
HEAD_BYTES = 2**20  # by which a file is recognised
BLOCK_CHARACTERS = 2**23  # that are parsed at a time
ENDINGS = (".csv", ".tsv", ".txt", ".dat", ".prn", ".tab", ".xlsx", ".xlsm", ".parquet", ".pq")
PACKED_ENDINGS = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz")
OTHER_ENCODING = (
    "Save it as CSV UTF-8. For station files, you may instead name the encoding with --encoding (encoding= in "
    "Python): Excel's are cp1252 and utf-16."
)


class Unrecognised(InputError):
    """A file is not station data in any known layout. In a folder it is passed over, with this `cause`."""

    def __init__(self, name: str, cause: str, details: str = "") -> None:
        super().__init__(name, cause, details)
        self.name, self.cause, self.details = name, cause, details

    def __str__(self) -> str:
        return f"{self.name} {self.cause}. {self.details}".strip()


class NotDaily(Unrecognised):
    """A file has monthly or yearly data. It is passed over even if the user named it."""


@dataclass(frozen=True)
class Options:
    """What the user said about the files. `days` are the first day that is wanted, and the first after the last."""

    units: str | None = None
    columns: Pairs = ()
    encoding: str | None = None
    days: tuple[float, float] = (-float("inf"), float("inf"))
    variables: Mapping[str, Variable] = field(default_factory=TEMPERATURES.copy)  # those that are wanted, by name

    @property
    def wanted(self) -> str:
        """What is looked for, in a message."""
        return "a temperature" if self.variables == TEMPERATURES else next(iter(self.variables))


@dataclass
class Source:
    """A file that is read once, from its start to its end. A DataFrame has an empty `stream`.

    Attributes
    ----------
    usual_encoding
        That of the file's format, which holds unless the user names another.
    has_names
        Whether any of the text may end up in the result, where another encoding would garble it.
    notes
        What the reading has left out or decided so far.
    """

    name: str
    options: Options = field(default_factory=Options)
    stream: io.BufferedReader = field(default_factory=lambda: buffered(io.BytesIO(), ""))
    usual_encoding: str = "utf-8"
    has_names: bool = True
    notes: list[Note] = field(default_factory=list)

    @property
    def encoding(self) -> str:
        name = codecs.lookup(self.options.encoding or self.usual_encoding).name
        return "utf-8-sig" if name == "utf-8" else name

    @cached_property
    def head(self) -> str:
        """The start of the text, for recognising the file only. `blocks` refuses any byte that this cannot decode."""
        start = self.stream.peek(HEAD_BYTES)
        text = io.TextIOWrapper(io.BytesIO(start), self.encoding, "replace")
        try:
            head = text.read()
        except UnicodeError as error:
            raise self.undecodable() from error
        if "\0" in head[:1000]:
            raise self.undecodable()
        if len(start) >= HEAD_BYTES and "\n" not in head:
            raise Unrecognised(self.name, f"has a line that is longer than the limit of {HEAD_BYTES:,} bytes")
        return head

    def undecodable(self) -> Unrecognised:
        return Unrecognised(self.name, f"is not text in the encoding {self._encoding_name}", OTHER_ENCODING)

    @property
    def _encoding_name(self) -> str:
        return self.encoding.removesuffix("-sig")

    def blocks(self) -> Iterator[list[str]]:
        """The lines, some megabytes at a time."""
        if self.has_names:
            self._refuse_utf8_under_another_name()
        text = io.TextIOWrapper(self.stream, self.encoding)
        try:
            yield from iter(lambda: text.readlines(BLOCK_CHARACTERS), [])
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 15, 0) : error.end + 15]
            raise InputError(
                f"{self.name} is not in the encoding {self._encoding_name}, near {repr(near)[1:]}. {OTHER_ENCODING}"
            ) from error

    def text(self) -> str:
        return "".join(line for lines in self.blocks() for line in lines)

    def _refuse_utf8_under_another_name(self) -> None:
        """Any bytes are valid in an encoding such as Latin-1, so it would garble UTF-8 without an error."""
        start = self.stream.peek(HEAD_BYTES).rpartition(b"\n")[0]
        if self.encoding != "utf-8-sig" and not start.isascii() and "\ufffd" not in start.decode(errors="replace"):
            raise InputError(
                f"{self.name} is in the encoding utf-8, not {self.encoding}. "
                "Save all the files in one encoding, and name it with --encoding (encoding= in Python)."
            )

    def note(self, reason: str, name: str | None = None, *, minor: bool = False, count: SupportsInt = 0) -> None:
        self.notes.append(Note(reason, self.name if name is None else name, minor, int(count)))


def stem(name: str) -> str:
    """A file's own name without the endings that tell its kind. That of "st.paul.csv.gz" is "st.paul"."""
    path = PurePath(name)
    while path.suffix.lower() in ENDINGS + PACKED_ENDINGS:
        path = path.with_suffix("")
    return path.name


def buffered(file: IO[bytes] | io.BufferedIOBase, name: str) -> io.BufferedReader:
    """A stream whose head can be seen before it is read, and that refuses to pass the limit of size."""
    return io.BufferedReader(_Limited(file, name), HEAD_BYTES)


def check_bytes(count: int, name: str) -> None:
    if count > MOST_BYTES:
        raise InputError(f"{name} is, unpacked, larger than the limit of {MOST_BYTES / 1e9:g} GB. Split it.")


class _Limited(io.RawIOBase):
    def __init__(self, file: IO[bytes] | io.BufferedIOBase, name: str) -> None:
        self._file, self._name, self._count = file, name, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        self._count += len(data)
        check_bytes(self._count, self._name)
        buffer[: len(data)] = data
        return len(data)
