"""Where compiled code is kept between runs. It is run unchecked, so others must not be able to write there."""

import hashlib
import os
import pickle
import stat
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from spatialgh.errors import InputError

MEGABYTES = 256
SUFFIX = ".compiled"


@dataclass(frozen=True)
class DiskCache:
    """Bytes under text keys, in a folder that processes may share. An entry that cannot be read is a missing one."""

    folder: Path
    most_bytes: float

    @classmethod
    def chosen(cls) -> DiskCache | None:
        """Return the cache that the environment asks for, unless that is none, or its folder is of no use."""
        size, place = os.environ.get("SPATIALGH_CACHE_MB") or str(MEGABYTES), os.environ.get("SPATIALGH_CACHE_DIR")
        if not size.isdecimal():
            raise InputError(f"SPATIALGH_CACHE_MB is a whole number of megabytes, or 0 for no cache, not {size!r}.")
        if not int(size):
            return None
        folder = _if_usable(Path(place).absolute()) if place else user_cache("spatialgh", "compiled")
        return cls(folder, int(size) * 1e6) if folder else None

    def read(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            content = zlib.decompress(path.read_bytes())  # which verifies a checksum
            os.utime(path)
        except OSError, zlib.error:
            return None
        return content

    def write(self, key: str, content: bytes) -> None:
        """Add an entry in one step, and drop those that were used longest ago until the rest fit."""
        with suppress(OSError):  # the disk may be full
            with tempfile.NamedTemporaryFile(dir=self.folder, suffix=SUFFIX, delete_on_close=False) as draft:
                draft.write(zlib.compress(content, 1))
                draft.close()
                Path(draft.name).replace(self._path(key))
            entries, total = [], 0
            for path in self.folder.glob(f"*{SUFFIX}"):
                with suppress(FileNotFoundError):  # another process was quicker
                    entries.append((path.stat(), path))
            for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
                if (total := total + status.st_size) > self.most_bytes:
                    path.unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self.folder / (hashlib.sha256(key.encode()).hexdigest() + SUFFIX)


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, with the compiled code cached if there is a place for it. Otherwise each run compiles it again."""
    import numba

    def compiled(function: Any) -> Any:
        dispatcher, package = numba.njit(**options)(function), Path(function.__code__.co_filename).parent
        if _numba_can_cache(package, numba.config.CACHE_DIR):  # type: ignore[attr-defined]
            dispatcher._cache = _kernel_cache()(function)
        return dispatcher

    return compiled


@cache
def _kernel_cache() -> type:
    from numba.core.caching import FunctionCache
    from numba.core.runtime import rtsys

    class KernelCache(FunctionCache):
        """numba's own sets up its whole compiler before it loads, which takes longer than a small fit."""

        def load_overload(self, sig: Any, target_context: Any) -> Any:
            rtsys.initialize(target_context)
            try:
                return self._load_overload(sig, target_context)
            except OSError, EOFError, pickle.UnpicklingError:  # a file was cut short
                with suppress(OSError):
                    self.flush()
                return None

    return KernelCache


def user_cache(program: str, *inside: str) -> Path | None:
    """A program's folder in the user's cache, if that can be written and is safe from other users."""
    try:
        folder = platformdirs.user_cache_path(program).joinpath(*inside)
    except RuntimeError:  # there is no home
        return None
    return _if_usable(folder)


def _if_usable(folder: Path) -> Path | None:
    return folder if folder.is_absolute() and _is_writable(folder, 0o700) and _is_safe(folder.resolve()) else None


@cache
def _numba_can_cache(package: Path, chosen: str) -> bool:
    """numba takes the first that it can write to: NUMBA_CACHE_DIR, the package's folder, and the user's cache."""
    if chosen and _is_writable(Path(chosen)):
        return True
    return _is_writable(package / "__pycache__") or user_cache("numba") is not None


def _is_writable(folder: Path, mode: int = 0o777) -> bool:
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(2**16))  # a home that is over its quota still takes an empty file
    except OSError:
        return False
    return True


def _is_safe(folder: Path) -> bool:
    """In a folder that is open to all, such as /tmp, only the sticky bit protects an entry, and only if it is ours."""
    if os.name != "posix":
        return True
    for entry in (folder, *folder.parents):
        around = entry.parent.stat().st_mode
        protected = around & stat.S_ISVTX and entry.stat().st_uid in (0, os.getuid())
        if around & stat.S_IWOTH and not protected:
            return False
    status = folder.stat()
    shared = status.st_mode & stat.S_IWOTH or (status.st_mode & stat.S_IWGRP and not _has_private_group(folder))
    return status.st_uid in (0, os.getuid()) and not shared


def _has_private_group(folder: Path) -> bool:
    """Many systems give each user a group of the same name, and let that write to every new folder."""
    try:
        return folder.group() == folder.owner()
    except KeyError:  # one of them has no name
        return False
