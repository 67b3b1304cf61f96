"""Giving a draft the permissions of what it replaces."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from spatialgh.files.stores import METADATA


def inherit(draft: Path, old: Path) -> None:
    """Give a file or a store the owner, group, mode and access list of `old`."""
    old_file = old / METADATA if old.is_dir() else old
    for path in [*draft.rglob("*"), draft]:
        _copy(old if path.is_dir() else old_file, path)
        if path.is_dir() and not old.is_dir():  # whoever could read the file must be able to enter the folder
            mode = path.stat().st_mode
            path.chmod(mode | (mode & 0o444) >> 2)


def narrow(path: Path, limit: Path) -> None:
    """Take from a file each permission that `limit` lacks."""
    status, other = path.stat(), limit.stat()
    allowed = other.st_mode if status.st_gid == other.st_gid else other.st_mode & ~stat.S_IRWXG
    if status.st_mode & ~allowed:
        path.chmod(stat.S_IMODE(status.st_mode & allowed))


def _copy(old: Path, new: Path) -> None:
    status = old.stat()
    if os.name == "posix":
        with suppress(OSError):  # only a member may give a file to a group, and only root to another user
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
    with suppress(PermissionError):  # some disks, such as FAT, have no modes
        shutil.copystat(old, new)  # unlike copymode, it carries an access list over
        os.utime(new)
        narrow(new, old)  # if the group could not be kept, its rights must not pass to ours
