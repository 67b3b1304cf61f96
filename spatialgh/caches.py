"""Where compiled code is kept between runs. It is run unchecked, so others must not be able to write there."""

import os
import stat
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, with the compiled code cached if there is a place for it. Otherwise each run compiles it again."""
    import numba

    def compiled(function: Any) -> Any:
        package = Path(function.__code__.co_filename).parent
        return numba.njit(cache=_numba_can_cache(package, numba.config.CACHE_DIR), **options)(function)  # type: ignore[attr-defined]

    return compiled


def user_cache(program: str, *inside: str) -> Path | None:
    """A program's folder in the user's cache, if that can be written and is safe from other users."""
    try:
        folder = platformdirs.user_cache_path(program).joinpath(*inside)
    except RuntimeError:  # there is no home
        return None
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
    return not folder.stat().st_mode & stat.S_IWOTH
