"""Take a sample from all along a series."""

from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")


def evenly_spread(items: Sequence[Item], count: int) -> list[Item]:
    """Return the middle item of each of ``count`` equal parts, or all items if they are fewer.

    Example:
        >>> evenly_spread(range(9), 3), evenly_spread("ab", 3)
        ([1, 4, 7], ['a', 'b'])
    """
    count = min(count, len(items))
    return [items[(2 * part + 1) * len(items) // (2 * count)] for part in range(count)]
