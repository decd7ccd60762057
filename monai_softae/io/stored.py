"""What volume and picture files share: naming faults, and storing values in their own type."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

NOTE_KEY = "softae"
"""The name of a derived file's note, in the formats that have named fields."""


class UnsupportedError(ValueError):
    """A sound file of a kind that is not denoised. The message gives cause and remedy."""


def suffix_among(path: Path, suffixes: Iterable[str]) -> str | None:
    """Return the one of ``suffixes`` that ends the file's name, in any letter case."""
    return next((suffix for suffix in suffixes if path.name.lower().endswith(suffix)), None)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Name ``path`` in whatever goes wrong while it is parsed as a ``kind`` file."""
    try:
        yield
    except UnsupportedError as error:
        raise UnsupportedError(f"{path}: {error}") from error
    except (FileNotFoundError, IsADirectoryError, PermissionError):
        raise
    except Exception as error:  # Parsers fail on damaged bytes with every type of exception.
        cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        cause = cause if path.stat().st_size else "it is empty"
        raise ValueError(
            f"{path}: damaged, or not a {kind} file ({cause}). Copy or export it again."
        ) from error


def add_change(stored: np.ndarray, change: np.ndarray) -> None:
    """Add ``change`` to ``stored`` in place, rounding and clipping to an integer type.

    Where the change is zero the stored value stays as it is, even one that float32 cannot hold.

    Example:
        >>> stored = np.array([10, 250, 3], dtype=np.uint8)
        >>> add_change(stored, np.array([0.6, 9.0, -9.0]))
        >>> stored.tolist()
        [11, 255, 0]
    """
    changed = np.add(stored, change, dtype=np.float64)
    if stored.dtype.kind in "iu":
        limits = np.iinfo(stored.dtype)
        # As a float, the largest 64-bit integer rounds up and out of range.
        top = limits.max if limits.bits < 64 else np.nextafter(float(limits.max), 0)
        np.clip(np.rint(changed, out=changed), limits.min, top, out=changed)
    np.copyto(stored, changed, casting="unsafe", where=change != 0)
