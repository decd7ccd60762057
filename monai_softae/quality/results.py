"""Make results ready to save: JSON's own types, and a place where nothing is lost."""

import dataclasses
import json
import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from monai_softae.io.atomic import staged_file


class Results(ABC):
    """Scores that print as a table, and save as JSON."""

    @abstractmethod
    def as_dict(self) -> dict[str, Any]:
        """Return everything as JSON's types."""

    def to_json(self) -> str:
        """Return :meth:`as_dict` as text."""
        return json.dumps(self.as_dict(), indent=1)

    def save(self, target: Path) -> None:
        """Write the JSON, in place of any file of that name."""
        with staged_file(target) as path:
            path.write_text(self.to_json() + "\n", encoding="utf-8")


def plain(value: Any) -> Any:
    """Return ``value`` as dictionaries, lists and scalars. NaN and infinity become ``None``.

    Example:
        >>> plain({"psnr": np.array([30.5, np.inf])})
        {'psnr': [30.5, None]}
    """
    if dataclasses.is_dataclass(value):
        value = vars(value)
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
