"""Fit the bundles to ``python -m monai.bundle``: its flags, its errors and the bundle's folder."""

import inspect
import sys
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from monai_softae.inference.bundles import DEFINITION_FILE, WEIGHT_FILES, find_bundle, load_weights
from monai_softae.networks import Restorer
from monai_softae.process import set_up_process

_PATHS = ("input", "output", "dataset_dir", "full_dose_dir", "output_dir", "bundle_root")
_MONAI_FLAGS = (
    *inspect.signature(ConfigWorkflow).parameters,
    *("args_file", "config", "workflow_name"),
)


class Workflow(ConfigWorkflow):
    """Runs a bundle's ``inference.json``, given only the bundle.

    Args:
        config: The bundle's folder or name.
        override: Values in place of the config's, such as ``input`` and ``output``.
    """

    def __init__(self, config: str | PathLike[str], **override: Any) -> None:
        _tell_errors_plainly()
        config_file = str(find_bundle(str(config)) / DEFINITION_FILE)
        super().__init__(config_file, **{"workflow_type": "infer", **override})


def _running() -> ConfigWorkflow:
    """Return the workflow that is resolving a config. MONAI has no other way to ask for it."""
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(workflow := frame.f_locals.get("self"), ConfigWorkflow):
            return workflow
        frame = frame.f_back
    raise ValueError("Outside a ConfigWorkflow, set bundle_root to the bundle's folder.")


def running_bundle() -> Path:
    """Return the folder of the config being run, so that a copied bundle uses its own weights."""
    return _running().config_root_path.resolve().parent


def load_networks(bundle: str | PathLike[str], **networks: Restorer) -> None:
    """Give a config's networks, each under its key, the weights of their bundle."""
    for key, network in networks.items():
        load_weights(network.eval(), Path(bundle, WEIGHT_FILES[key]))


def _is_command() -> bool:
    """Say whether this process is ``python -m monai.bundle``."""
    return getattr(sys.modules["__main__"].__spec__, "name", "") == "monai.bundle.__main__"


def _tell_errors_plainly() -> None:
    """In MONAI's command, print the cause of an expected failure in place of its tracebacks."""

    def tell(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        cause = error
        while type(cause) is RuntimeError and cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, OSError | ValueError):
            print(f"softae: {cause}", file=sys.stderr)
        else:
            sys.__excepthook__(kind, error, trace)

    if _is_command():
        sys.excepthook = tell
        set_up_process()


def _typed_flags() -> dict[str, str]:
    """Return MONAI's command line as it was typed, before Fire read its values as Python."""
    words = sys.argv[1:] if _is_command() else []
    flags = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            flags[name.replace("-", "_")] = value if equals else following
    return flags


def check_arguments(required: Sequence[str] = ()) -> None:
    """Refuse what MONAI lets pass: a misspelt or missing flag, and a path that it has changed.

    Args:
        required: The entries that must be given.
    """
    _tell_errors_plainly()
    workflow, typed = _running(), _typed_flags()
    config: Any = workflow.parser.config
    if "help" in typed:
        raise ValueError("For help, read docs/README.md in the bundle, or run softae --help.")
    known = set(_MONAI_FLAGS)
    for path in workflow.config_root_path.glob("*.json"):
        if path.name != "metadata.json":
            known.update(ConfigParser.load_config_file(path))
    for name in typed:
        if name not in known and "::" not in name and "#" not in name:
            raise ValueError(f"--{name}: this bundle has no such option. Check its spelling.")
    for name in _PATHS:
        value = config.get(name)
        if name in required and value is None:
            raise ValueError(f"Give --{name}.")
        changed = name in typed and typed[name] != value
        if changed or (isinstance(value, str) and "::" in value):
            raise ValueError(
                f"--{name}: MONAI reads {typed.get(name, value)!r} as {value!r}. Start the path "
                "with ./ or, if it holds a #, rename it. The softae command takes any path."
            )
