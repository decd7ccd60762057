"""List the files that a user means by a path."""

import os
from pathlib import Path

from monai_softae.io.atomic import STAGING_SUFFIX


def list_files(
    source: Path, *, exclude: Path | None = None, errors: list[OSError] | None = None
) -> list[Path]:
    """Return ``source`` if it is a file, else the files under it, in the order of their names.

    Links are followed, and each folder is visited once. Unfinished output is left out, as are
    pipes and devices. A link that leads nowhere is listed, so that it is not missed in silence.

    Args:
        source: A file or a folder.
        exclude: A folder under ``source`` to leave out.
        errors: Takes the error for each folder that cannot be listed, which is otherwise raised.
    """
    if not source.exists():
        raise FileNotFoundError(f"{source}: no such file or folder. Check the path.")
    if not source.is_dir():
        return [source] if source.is_file() else []
    seen = {source.resolve()} | ({exclude.resolve()} if exclude else set())
    files, pending = [], [source]
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(folder) as entries:
                for entry in sorted(entries, key=lambda entry: entry.name):
                    path = folder / entry.name
                    if entry.is_symlink() and not path.exists():
                        files.append(path)
                    elif entry.is_dir():
                        if path.resolve() not in seen and path.suffix != STAGING_SUFFIX:
                            seen.add(path.resolve())
                            pending.append(path)
                    elif entry.is_file():
                        files.append(path)
        except OSError as error:
            if errors is None:
                raise
            errors.append(error)
    return sorted(files, key=str)
