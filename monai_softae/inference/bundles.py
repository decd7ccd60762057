"""Find bundles, and read their networks without running any code from them."""

import functools
import json
import pkgutil
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from monai_softae import networks
from monai_softae.networks.base import Restorer

# Each network of a bundle: its key in inference.json, and its weights.
WEIGHT_FILES = {"network_def": "models/model.pt", "network_def_colour": "models/model_colour.pt"}
DEFINITION_FILE = "configs/inference.json"
METADATA_FILE = "configs/metadata.json"

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the bundles inside the package; a checkout has them beside it.
SHIPPED = _PACKAGE / "bundles" if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parent / "bundles"


@functools.cache
def bundle_names() -> tuple[str, ...]:
    """Return the names of the installed bundles."""
    return tuple(sorted(path.parents[1].name for path in SHIPPED.glob(f"*/{DEFINITION_FILE}")))


def bundle_path(name: str) -> Path:
    """Return the folder of an installed bundle.

    Example:
        >>> (bundle_path("ldct_softae") / "models" / "model.pt").is_file()
        True
    """
    if name not in bundle_names():
        raise ValueError(f"There is no bundle {name!r}. Choose from {', '.join(bundle_names())}.")
    return SHIPPED / name


def find_bundle(model: str | PathLike[str]) -> Path:
    """Return the folder of ``model``: an installed bundle's name, or else a bundle's folder."""
    if isinstance(model, str) and model in bundle_names():
        return bundle_path(model)
    folder = Path(model).expanduser()
    if not (folder / DEFINITION_FILE).is_file():
        raise FileNotFoundError(
            f"{model}: neither the name of a model nor a bundle's folder, which holds "
            f"{DEFINITION_FILE}. The names are {', '.join(bundle_names())}."
        )
    return folder.resolve()


def read_config(path: Path) -> dict[str, Any]:
    """Return the object in a JSON file, with nothing in it evaluated."""
    try:
        config = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: not valid JSON ({error}).") from error
    if not isinstance(config, dict):
        raise ValueError(f"{path}: expected a JSON object.")
    return config


def build_network(definition: dict[str, Any]) -> Restorer:
    """Return the untrained network of a ``network_def``, which must name one of our classes."""
    target = definition.get("_target_") if isinstance(definition, dict) else None
    module, _, name = str(target).rpartition(".")
    files = pkgutil.iter_modules(networks.__path__, f"{networks.__name__}.")
    is_ours = module == networks.__name__ or module in (file.name for file in files)
    kind = getattr(import_module(module), name, None) if is_ours else None
    if not (isinstance(kind, type) and issubclass(kind, Restorer)):
        raise ValueError(f"_target_ must be a network in {networks.__name__}, got {target!r}.")
    options = {key: value for key, value in definition.items() if key not in ("_target_", "_desc_")}
    for key, value in options.items():
        if isinstance(value, str) and value.startswith(("$", "@", "%")):
            raise ValueError(f"{key} must be a plain value, but is the expression {value!r}.")
    try:
        # Initialising weights must not disturb the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            return kind(**options)
    except (TypeError, RuntimeError) as error:
        raise ValueError(f"these are not the options of a {name} ({error}).") from error


def read_saved(path: Path) -> dict[str, Any]:
    """Return the dictionary in a file of ``torch.save``. No code in the file runs."""
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file. Restore it, or train the bundle.")
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # an unpickler fails in many ways
        raise ValueError(
            f"{path}: damaged, or it holds more than tensors. Restore it, or train the bundle."
        ) from error
    if not isinstance(saved, dict):
        raise ValueError(f"{path}: expected a state dict, found a {type(saved).__name__}.")
    return saved


def load_weights(network: Restorer, path: Path) -> None:
    """Load a bare state dict, which must fit the network exactly and be finite."""
    state = read_saved(path)
    try:
        network.load_state_dict(state)
    except (RuntimeError, AttributeError, TypeError) as error:
        raise ValueError(
            f"{path}: these are not the weights of the bundle's {type(network).__name__}. "
            "Use the model.pt that was trained with this network_def."
        ) from error
    if not all(value.isfinite().all() for value in network.state_dict().values()):
        raise ValueError(f"{path}: some weights are not finite. Train the bundle again.")


def read_networks(folder: Path) -> list[tuple[dict[str, Any], Restorer]]:
    """Return the definition and the trained network of each of a bundle's networks."""
    config = read_config(folder / DEFINITION_FILE)
    found = []
    for key in [key for key in WEIGHT_FILES if key in config]:
        try:
            network = build_network(config[key])
        except ValueError as error:
            raise ValueError(f"{folder / DEFINITION_FILE}: {key}: {error}") from error
        load_weights(network, folder / WEIGHT_FILES[key])
        found.append((config[key], network.eval().requires_grad_(False)))
    if not found:
        raise ValueError(f"{folder / DEFINITION_FILE}: there is no network_def.")
    return found
