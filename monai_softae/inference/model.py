"""A bundle's trained model, ready to denoise arrays."""

import copy
import functools
import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from monai_softae.inference.bundles import (
    DEFINITION_FILE,
    METADATA_FILE,
    WEIGHT_FILES,
    find_bundle,
    read_config,
    read_networks,
)
from monai_softae.inference.cpu import CpuRunner
from monai_softae.inference.cuda import CudaRunner
from monai_softae.inference.devices import choose_device
from monai_softae.inference.runner import Runner
from monai_softae.networks.base import Restorer

_DOMAINS = {
    "ct": ("CT", "a CT model, such as ldct_softae"),
    "picture": ("pictures", "a picture model, such as image_softae"),
}


def check_strength(strength: float) -> float:
    """Return ``strength`` as a float, if it lies from 0 to 1."""
    if isinstance(strength, str) or not 0 <= strength <= 1:
        raise ValueError(f"strength must be a number from 0 to 1, got {strength!r}.")
    return float(strength)


def make_runner(network: Restorer, device: torch.device) -> Runner:
    """Return what runs a copy of ``network`` on ``device``."""
    return (CudaRunner if device.type == "cuda" else CpuRunner)(network, device)


class Model:
    """A trained model on a device. :func:`load_model` makes one; threads may share it.

    Attributes:
        name: The name in the bundle's metadata.
        folder: The bundle's folder.
        metadata: The bundle's ``metadata.json``.
        domain: ``"ct"`` or ``"picture"``.
        fingerprint: A SHA-256 of the networks' definitions and weights, in hexadecimal.
        device: Where it runs.
    """

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.folder = folder
        self.device = device
        self.metadata: dict[str, Any] = read_config(folder / METADATA_FILE)
        self.name = str(self.metadata.get("name", folder.name))
        ours = self.metadata.get("softae")
        self.domain = str(ours.get("domain")) if isinstance(ours, dict) else ""
        if self.domain not in _DOMAINS:
            raise ValueError(f'{folder / METADATA_FILE}: softae.domain must be "ct" or "picture".')
        digest = hashlib.sha256()
        self._networks: dict[int, Restorer] = {}
        for definition, network in read_networks(folder):
            digest.update(json.dumps(definition, sort_keys=True).encode())
            for name, value in sorted(network.state_dict().items()):
                digest.update(name.encode() + value.numpy().tobytes())
            self._networks[network.in_channels] = network
        self.fingerprint = digest.hexdigest()
        self._runners = {key: make_runner(value, device) for key, value in self._networks.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return load_model, (self.folder, self.device)

    def require(self, domain: str) -> Self:
        """Return the model, or refuse it if its ``domain`` is the other one."""
        if domain != self.domain:
            raise ValueError(
                f"{self.name} is for {_DOMAINS[self.domain][0]}. Choose {_DOMAINS[domain][1]}."
            )
        return self

    def _channels_for(self, channels: int) -> int:
        if channels not in self._networks and 1 not in self._networks:
            raise ValueError(f"{self.name} has no network for images of {channels} channels.")
        return channels if channels in self._networks else 1

    def network(self, channels: int = 1) -> Restorer:
        """Return a float32 copy, on the CPU, of the network for images of ``channels``."""
        return copy.deepcopy(self._networks[self._channels_for(channels)]).requires_grad_()

    def batch_size(self, height: int, width: int) -> int:
        """Return how many slices a call keep the device busy, in bounded memory."""
        return next(iter(self._runners.values())).batch_size(height, width)

    def __call__(
        self, images: np.ndarray, *, strength: float = 1.0, padding: np.ndarray | None = None
    ) -> np.ndarray:
        """Return ``images + strength * (network(images) - images)`` as float32.

        Args:
            images: ``(batch, height, width)`` or ``(batch, channels, height, width)``. A model
                with no network for that many channels takes them one at a time.
            strength: From 0 to 1.
            padding: ``(batch, height, width)``, true at declared padding. Undeclared padding is
                found here. Both are ignored, and come back unchanged.

        Raises:
            ValueError: If a pixel is not finite.
        """
        strength = check_strength(strength)
        if images.ndim not in (3, 4):
            raise ValueError(f"Expected a batch of images, got the shape {images.shape}.")
        if images.size == 0:
            return images.astype(np.float32)
        given = images.shape[1] if images.ndim == 4 else 1
        channels = self._channels_for(given)
        if padding is not None and given != channels:
            padding = padding.repeat(given, axis=0)
        batch = images.reshape(-1, channels, *images.shape[-2:])
        return self._runners[channels](batch, padding, strength).reshape(images.shape)


@functools.lru_cache(maxsize=8)
def _cached(folder: Path, device: torch.device, stamps: tuple[tuple[int, ...], ...]) -> Model:
    return Model(folder, device)


def load_model(
    model: str | PathLike[str] | Model = "ldct_softae", device: str | torch.device | None = None
) -> Model:
    """Return a bundle's model. It is read once, and again whenever its files change.

    Only the network's definition, the weights and the metadata are read. No code from the
    bundle runs, and no ``$`` expression is evaluated.

    Args:
        model: An installed bundle's name, or a bundle's folder. A loaded model is passed through.
        device: ``cpu``, ``cuda`` or ``cuda:N``. By default a GPU where there is one.
    """
    if isinstance(model, Model):
        return model if device is None else load_model(model.folder, device)
    folder = find_bundle(model)
    files = [folder / name for name in (DEFINITION_FILE, METADATA_FILE, *WEIGHT_FILES.values())]
    stats = [path.stat() for path in files if path.exists()]
    stamps = tuple((stat.st_ino, stat.st_ctime_ns, stat.st_size) for stat in stats)
    return _cached(folder, choose_device(device), stamps)
