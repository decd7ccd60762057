"""The progress bar of a long run."""

import sys

from tqdm import tqdm


def progress_bar(total: int, unit: str, *, initial: int = 0, show: bool = True) -> tqdm:
    """Return a bar that moves smoothly on a terminal, and adds few lines to a log."""
    interval = 0.1 if sys.stderr and sys.stderr.isatty() else 30
    return tqdm(total=total, initial=initial, unit=unit, mininterval=interval, disable=not show)
