"""Write under a hidden name and rename when complete, so that nothing partial looks finished."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

STAGING_SUFFIX = ".softae-partial"


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """Lend an empty hidden folder beside ``target``, and remove it afterwards.

    What a killed run left behind for the same target is removed first.
    """
    digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]
    holder = target.parent / f".{digest}{STAGING_SUFFIX}"
    folder = holder / secrets.token_hex(4)
    holder.mkdir(parents=True, exist_ok=True)
    try:
        for stale in list(holder.iterdir()):
            # Should its owner still be running, the rename makes it fail rather than end short.
            shutil.rmtree(stale.rename(folder))
        folder.mkdir()
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            holder.rmdir()


@contextmanager
def staged_file(target: Path) -> Iterator[Path]:
    """Yield a path to write, of the same name as ``target``, which it replaces on success.

    Files that are written beside the path, such as a detached header's data, move with it.
    """
    with staging(target) as folder:
        yield folder / target.name
        for path in sorted(folder.iterdir(), key=lambda path: path.name == target.name):
            path.replace(target.parent / path.name)


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes ``target`` on success.

    Raises:
        OSError: If ``target`` exists by then and is not an empty folder.
    """
    with staging(target) as folder:
        yield folder
        folder.replace(target)


def check_free(target: Path, *, overwrite: bool) -> None:
    """Refuse, before any work is done, to put a result where something already is."""
    if target.is_dir():
        raise IsADirectoryError(f"{target}: is a folder. Give the name of a file to write.")
    if os.path.lexists(target) and not overwrite:
        raise FileExistsError(f"{target}: already exists. Choose another name, or --overwrite.")
