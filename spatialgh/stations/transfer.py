"""Fetching files over HTTP: resumable, with retries, and at the pace that the server asks for."""

import logging
import re
import shutil
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from email.message import Message
from email.utils import parsedate_to_datetime
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from spatialgh import files
from spatialgh.files.drafts import NO_ROOM, explained

TIMEOUT = 60
LONGEST_WAIT = 300  # seconds that a server may ask for
MOST_BYTES = 1_000_000_000
PIECE = 2**16

# What is wrong with a file's content, or "". The flag says that nothing vouches for the file's length.
type Check = Callable[[bytes, bool], str]
logger = logging.getLogger("spatialgh")


class BadReply(HTTPException):
    """What the server sent is not the file, or not the part that was asked for."""


class PartialFile:
    """The hidden beginning of a file, which is kept with the server's mark of its version so that it can go on."""

    def __init__(self, path: Path) -> None:
        self.path = path.with_name(f".{path.name}.part")
        self.version = path.with_name(f".{path.name}.version")
        self.mode = 0o600 if path.exists() else 0o666  # what it replaces may be private
        for file in (self.path, self.version):
            if file.is_symlink() or not file.is_file() or file.stat().st_nlink > 1:  # it would be written in place
                self.discard()

    def origin(self) -> tuple[str, int | None]:
        """The version and the length of the file that it began, as far as the server gave them."""
        version, _, total = (self.version.read_text("latin-1") if self.version.exists() else "").partition("\n")
        return version, int(total) if total.isdecimal() else None

    def request_headers(self) -> dict[str, str]:
        version = self.origin()[0]
        return {"Range": f"bytes={self.size}-", "If-Range": version} if version and self.size else {}

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def begin(self, version: str, total: int | None) -> None:
        self.discard()
        self.path.touch(self.mode)
        self.version.write_text(f"{version}\n{total or ''}", "latin-1")

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self.version.unlink(missing_ok=True)


class Session:
    """The transfers from one server, on any number of threads. When it asks one to wait, all do.

    `pauses` has the seconds before each new attempt at a file.
    """

    def __init__(self, pauses: tuple[float, ...]) -> None:
        self.pauses = pauses
        self._not_before = 0.0
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._cause = "The download was interrupted."

    def stop(self) -> None:
        """End all waits and transfers."""
        self._stopped.set()

    def fetch(self, address: str, path: Path, check: Check) -> None:
        """Write the file to `path`, but only once it is whole and passes the `check`."""
        files.check_writable(path)
        part, earlier_size = PartialFile(path), None
        for pause in (0, *self.pauses):
            self._wait(pause)
            try:
                measured = self._transfer(address, part)
                # Without a stated length a cut looks like the end, unless two attempts end at the same place.
                in_doubt, earlier_size = not measured and part.size != earlier_size, part.size
                if fault := check(part.path.read_bytes(), in_doubt):
                    raise BadReply(f"what came {fault}")
            except (OSError, HTTPException) as error:
                self._check_running()
                failure = error
                self._recover(error, address, path, part)
            else:
                with files.replacing(path) as draft:
                    shutil.copyfile(part.path, draft)
                part.discard()
                return
        raise ConnectionError(f"Could not download {address}: {failure}. Run the same command again to go on.")

    def _transfer(self, address: str, part: PartialFile) -> bool:
        """Bring the part to the end of the file, and say whether the server stated where that is."""
        with urlopen(Request(address, headers=part.request_headers()), timeout=TIMEOUT) as reply:
            if reply.status == 206:
                total = _check_continuation(reply, part)
            else:
                total = reply.length
                part.begin(_version(reply), total)
            with part.path.open("ab") as file:
                while piece := reply.read1(PIECE):
                    self._check_running()
                    if file.tell() + file.write(piece) > MOST_BYTES:
                        raise BadReply(f"it is larger than the limit of {MOST_BYTES / 1e9:g} GB")
            if total is not None and part.size > total:
                raise BadReply("the server sent more than the file holds")
            if reply.length or part.size < (total or 0):
                raise HTTPException("the connection closed early")
            return total is not None or reply.chunked

    def _recover(self, error: Exception, address: str, path: Path, part: PartialFile) -> None:
        """Prepare for another attempt, or raise if none can succeed."""
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            with explained(path):
                raise error
        if isinstance(error, BadReply):
            part.discard()
        if not isinstance(error, HTTPError):
            return
        error.close()
        if error.code == 416:
            part.discard()
        elif (seconds := retry_after(error.headers)) is not None and error.code != 404:
            self._hold(seconds, address)
        elif error.code < 500 and error.code not in (408, 429):
            raise ConnectionError(f"Could not download {address}: {error}. Check the id, and any source.") from error

    def _hold(self, seconds: float, address: str) -> None:
        if seconds > LONGEST_WAIT:
            self._cause = (
                f"Could not download {address}: the server asks for a pause of {seconds / 60:,.0f} minutes "
                "(Retry-After). Run the same command after that to go on."
            )
            self.stop()
            raise ConnectionError(self._cause)
        with self._lock:
            if time.monotonic() + seconds > self._not_before + 10 and seconds > 10:
                logger.warning("The server asks for a pause of %.0f seconds.", seconds)
            self._not_before = max(self._not_before, time.monotonic() + seconds)

    def _wait(self, pause: float) -> None:
        self._stopped.wait(pause)
        while not self._stopped.is_set() and (remaining := self._not_before - time.monotonic()) > 0:
            self._stopped.wait(remaining)
        self._check_running()

    def _check_running(self) -> None:
        if self._stopped.is_set():
            raise ConnectionError(self._cause)


def retry_after(headers: Message) -> float | None:
    """The seconds that a Retry-After header asks for. A date is compared with the server's clock, not with ours."""
    value = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    if (until := _moment(value)) is None:
        return None
    now = _moment(headers.get("Date", "")) or datetime.now(UTC)
    return max((until - now).total_seconds(), 0)


def _moment(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except ValueError, OverflowError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _version(reply: HTTPResponse) -> str:
    return reply.headers.get("ETag") or reply.headers.get("Last-Modified", "")


def _check_continuation(reply: HTTPResponse, part: PartialFile) -> int | None:
    """The whole file's length, if the reply's range starts where the part ends and is of the same version."""
    version, total = part.origin()
    if span := re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", reply.headers.get("Content-Range", "").strip()):
        start, stated = int(span[1]), total if span[2] == "*" else int(span[2])
    elif "Content-Range" not in reply.headers and total and reply.length:
        start, stated = total - reply.length, total  # we asked for all the rest
    else:
        raise BadReply("the server sent a part of the file, and did not say which")
    if start != part.size:
        raise BadReply("the server sent another range than was asked for")
    if not part.size:
        part.begin(_version(reply), stated)
    elif _version(reply) not in ("", version) or total not in (None, stated):
        raise BadReply("the file changed on the server")
    return stated
