"""Small, interpretable denoisers for MONAI.

The public names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Workflow": "monai_softae.workflow",
    "bundle_path": "monai_softae.inference.bundles",
    "denoise": "monai_softae.inference.arrays",
    "denoise_datasets": "monai_softae.pipeline",
    "denoise_files": "monai_softae.pipeline",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
