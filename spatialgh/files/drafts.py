"""Writing under a hidden name, so that an output is either whole or as it was before."""

import errno
import os
import secrets
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from spatialgh.errors import InputError
from spatialgh.files import permissions, signals, stores
from spatialgh.files.guard import check_writable
from spatialgh.files.paths import PathLike, is_zarr, resolved

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
FULL = "The disk may be full, or a quota or a limit on file size reached. Free some space, or write to another disk."
SETTLING_SECONDS = 0.25
_unfinished = set[Path]()  # the drafts of all threads


class WriteError(InputError, OSError):
    """The disk did not take an output."""


@dataclass(frozen=True)
class Draft:
    """The hidden `path` that is written, and the `target` that it will become."""

    path: Path
    target: Path

    def finish(self) -> None:
        """Put it safely on the disk, with the permissions of what it replaces."""
        if self.path.is_dir():
            stores.seal(self.path)
        else:
            with self.path.open("rb+") as written:
                os.fsync(written.fileno())  # a network disk may not say before now that it is full
        if self.target.exists():
            permissions.inherit(self.path, self.target)


@contextmanager
def replacing(path: PathLike, *inputs: object) -> Iterator[Path]:
    """An empty file to write, which replaces `path` once it is whole. For a name in `.zarr` it is an empty folder.

    The guard first checks `path` against the `inputs`.
    """
    target = check_writable(path, *inputs)
    with explained(path), drafting(target, Path(path).suffix, private=target.exists()) as draft:
        yield draft.path
        check_writable(path)  # the work may have taken hours
        draft.finish()
        publish([draft])


@contextmanager
def drafting(target: Path, suffix: str, *, private: bool) -> Iterator[Draft]:
    """A new draft, which is removed unless it is published. Writers tell the format by its `suffix`."""
    path = target.with_name(f".{target.stem[:40]}.{secrets.token_hex(4)}{suffix}")
    with removing_drafts_on_signals():
        try:
            _unfinished.add(path)
            if is_zarr(path):
                path.mkdir(0o700 if private else 0o777)
            else:
                path.touch(0o600 if private else 0o666, exist_ok=False)
            yield Draft(path, target)
        finally:
            with signals.postponed():
                _discard(path)
                _unfinished.discard(path)


def publish(drafts: Sequence[Draft]) -> None:
    """Move finished drafts into place: all of them, or none."""
    set_aside = []
    with signals.postponed():
        with ExitStack() as undo:
            for draft in drafts:
                # The last file replaces its target in one step. A folder cannot, and an earlier step may need undoing.
                in_one_step = draft is drafts[-1] and draft.path.is_file() and draft.target.is_file()
                if draft.target.exists() and not in_one_step:
                    old = draft.target.rename(draft.path.with_suffix(".old"))
                    undo.callback(old.replace, draft.target)
                    set_aside.append(old)
                draft.path.replace(draft.target)
                undo.callback(draft.target.replace, draft.path)
            undo.pop_all()
        for old in set_aside:
            _remove(old)


@contextmanager
def removing_drafts_on_signals() -> Iterator[None]:
    """Only the main thread hears signals, so it enters this while other threads write."""

    def discard_all() -> None:
        for path in list(_unfinished):
            _discard(path)

    with signals.before_dying(discard_all):
        yield


@contextmanager
def explained(path: PathLike) -> Iterator[None]:
    """Turn the ways in which libraries report a failed write into one message. An error of the work passes."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if (cause := _cause(error, resolved(path).parent)) is None:
            raise
        raise WriteError(f"Could not write {path} {cause} Any earlier file is unchanged.") from error


def _cause(error: BaseException | None, folder: Path) -> str | None:
    """Why a write in `folder` failed, if one lies behind the error. A library may stumble again as it closes a file."""
    while error is not None:
        if isinstance(error, RuntimeError) and str(error).startswith(("NetCDF:", *map(os.strerror, NO_ROOM))):
            return f"({error}). {FULL}"
        if isinstance(error, OSError):
            if error.errno in NO_ROOM:
                return f"({error.strerror}). {FULL}"
            of_draft = f"{folder}{os.sep}." in f"{error.filename} {error.filename2}"
            if of_draft and not error.filename2 and (error.errno == errno.EACCES or (error.errno or 0) < 0):
                return f"(the file could not be made). {FULL}"  # NetCDF says no more of a file that it cannot begin
            if of_draft or error.errno in (errno.EIO, errno.EROFS, errno.ESTALE):
                return f"({error.strerror})."
        error = error.__context__
    return None


def _discard(path: Path) -> None:
    if path.is_file():
        _remove(path)
    # Zarr's threads go on with the chunks in hand, and may make the folder again.
    for _ in range(40):
        if not path.is_dir():
            return
        _remove(path)
        time.sleep(SETTLING_SECONDS)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
