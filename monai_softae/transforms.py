"""MONAI transforms."""

from collections.abc import Hashable, Mapping
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor, get_track_meta
from monai.transforms import MapTransform, Randomizable, RandomizableTransform, Transform
from monai.utils import TransformBackends, convert_to_tensor

from monai_softae.data.dose import check_dose, pixel_size, simulate_noise
from monai_softae.inference import check_strength, choose_device, find_padding
from monai_softae.inference.arrays import denoise
from monai_softae.inference.bundles import find_bundle
from monai_softae.inference.model import load_model
from monai_softae.io.geometry import slice_axis_of


def _as_tensor(data: Any) -> torch.Tensor:
    if isinstance(data, str | PathLike):
        raise ValueError("Expected an image, got a path. Put LoadImage before this transform.")
    return data if isinstance(data, torch.Tensor) else convert_to_tensor(data)


def _slice_axis(image: torch.Tensor, chosen: int | None) -> int:
    """Return the axis that runs across the slices of a channel-first image.

    The slices of a 2D image are its channels.
    """
    if image.ndim not in (3, 4):
        raise ValueError(
            f"Expected (channels, H, W) or (channels, H, W, D), got shape {tuple(image.shape)}. "
            "Put EnsureChannelFirst before this transform."
        )
    if image.ndim == 3:
        loaded_as = tuple(getattr(image, "meta", {}).get("spatial_shape", ()))
        if loaded_as == image.shape or 4 < image.shape[0] == image.shape[1] != image.shape[2]:
            raise ValueError(
                f"The shape {tuple(image.shape)} looks like a volume with no channel axis. "
                "Put EnsureChannelFirst before this transform."
            )
        return 0
    if chosen is None:
        affine = image.affine.cpu() if isinstance(image, MetaTensor) else None
        return 1 + slice_axis_of(affine, image.shape[1:])
    if not -3 <= chosen < 3:
        raise ValueError(f"slice_axis counts the spatial axes, 0 to 2, got {chosen}.")
    return 1 + chosen % 3


class Denoise(Transform):
    """Denoise a channel-first image or volume, slice by slice in its acquisition plane.

    A MetaTensor keeps its affine and metadata. Denoise before resampling or clipping: the models
    expect the scanner's own noise.

    Args:
        model: A bundle's name or folder.
        strength: From 0, the input, to 1, the model's output.
        slice_axis: The spatial axis, 0 to 2, across the slices. By default it is the one whose
            spacing differs from the other two, else the one nearest head–foot, else the last.
        device: Where to compute. By default a GPU where there is one, but the CPU in the workers
            of a DataLoader.

    Example:
        >>> volume = 40 + 20 * torch.randn(1, 64, 64, 3)
        >>> bool(Denoise()(volume).std() < 12)
        True
    """

    backend: ClassVar = [TransformBackends.TORCH, TransformBackends.NUMPY]  # type: ignore[misc]

    def __init__(
        self,
        *,
        model: str | PathLike[str] = "ldct_softae",
        strength: float = 1.0,
        slice_axis: int | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        # Only the folder is kept: each worker process loads the model for itself.
        self.model = find_bundle(model)
        self.strength = check_strength(strength)
        self.slice_axis = slice_axis
        self.device = None if device is None else choose_device(device)

    def __call__(self, data: Any) -> torch.Tensor:
        """Return the denoised ``(channels, H, W[, D])`` image."""
        image = _as_tensor(data)
        model = load_model(self.model, self.device)
        is_picture = model.domain == "picture" and image.ndim == 3
        axis = None if is_picture else _slice_axis(image, self.slice_axis)
        output = denoise(image, model=model, strength=self.strength, slice_axis=axis)
        return convert_to_tensor(output, track_meta=get_track_meta())


class Denoised(MapTransform):
    """:class:`Denoise` for the images under ``keys`` of a dictionary.

    Args:
        keys: The images to denoise.
        allow_missing_keys: Whether a key may be absent.

    The other arguments are those of :class:`Denoise`.
    """

    backend = Denoise.backend

    def __init__(
        self,
        keys: KeysCollection,
        *,
        model: str | PathLike[str] = "ldct_softae",
        strength: float = 1.0,
        slice_axis: int | None = None,
        device: str | torch.device | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.denoise = Denoise(model=model, strength=strength, slice_axis=slice_axis, device=device)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        """Return a copy of ``data`` with the images denoised."""
        return {**data, **{key: self.denoise(data[key]) for key in self.key_iterator(data)}}


class RandLowDose(RandomizableTransform):
    """Add the noise of a random lower dose to a channel-first CT image or volume in HU.

    Level and texture are calibrated from each slice's own noise, and the streaks from its
    anatomy. So apply it to whole slices, before cropping, resampling or scaling.

    Args:
        dose: A fraction of the image's dose, or the range in which to draw one, log-uniformly.
        prob: The probability of adding noise.
        slice_axis: As for :class:`Denoise`.

    Example:
        >>> image = 40 + 10 * torch.randn(1, 64, 64)
        >>> bool(17 < RandLowDose(dose=0.25)(image).std() < 24)
        True
    """

    backend: ClassVar = [TransformBackends.NUMPY]  # type: ignore[misc]

    def __init__(
        self,
        *,
        dose: float | tuple[float, float] = (0.1, 1.0),
        prob: float = 1.0,
        slice_axis: int | None = None,
    ) -> None:
        super().__init__(prob)
        self.doses = sorted(check_dose(bound) for bound in np.broadcast_to(dose, 2))
        self.slice_axis = slice_axis

    def randomize(self, data: Any = None) -> None:
        """Draw whether to add noise, the dose, and the seed of the noise."""
        super().randomize(data)
        low, high = self.doses
        self._dose = min(low * (high / low) ** self.R.rand(), high)
        self._seed = self.R.randint(2**31 - 1)

    def __call__(self, data: Any, randomize: bool = True) -> torch.Tensor:
        """Return the ``(channels, H, W[, D])`` image, as floats whether noisier or not."""
        data = _as_tensor(data)
        axis = _slice_axis(data, self.slice_axis)
        image = convert_to_tensor(data, track_meta=get_track_meta())
        image = image if image.is_floating_point() else image.float()
        if randomize:
            self.randomize()
        if not self._do_transform:
            return image
        steps = data.affine[:-1, :-1].norm(dim=0).tolist() if isinstance(data, MetaTensor) else []
        in_plane = [step for index, step in enumerate(steps[: image.ndim - 1], 1) if index != axis]
        spacing = pixel_size(in_plane)
        slices = np.moveaxis(image.detach().float().cpu().numpy(), axis, 0)
        noise, rng = np.empty_like(slices), np.random.default_rng(self._seed)
        for index in np.ndindex(slices.shape[:-2]):
            hu = slices[index]
            noise[index] = simulate_noise(
                hu, dose=self._dose, spacing=spacing, rng=rng, padding=find_padding(hu)
            )
        return image + torch.as_tensor(np.moveaxis(noise, 0, axis)).to(image.device, image.dtype)


class RandLowDosed(Randomizable, MapTransform):
    """:class:`RandLowDose` for the images under ``keys`` of a dictionary, which share one draw.

    Args:
        keys: The images to add noise to.
        allow_missing_keys: Whether a key may be absent.

    The other arguments are those of :class:`RandLowDose`.
    """

    backend = RandLowDose.backend

    def __init__(
        self,
        keys: KeysCollection,
        *,
        dose: float | tuple[float, float] = (0.1, 1.0),
        prob: float = 1.0,
        slice_axis: int | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys)
        self.lower = RandLowDose(dose=dose, prob=prob, slice_axis=slice_axis)

    def set_random_state(
        self, seed: int | None = None, state: np.random.RandomState | None = None
    ) -> Self:
        """Seed the draws."""
        self.lower.set_random_state(seed, state)
        return self

    def randomize(self, data: Any = None) -> None:
        """Make the draw that all keys share."""
        self.lower.randomize(data)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        """Return a copy of ``data`` with noise added to the images."""
        self.randomize()
        keys = self.key_iterator(data)
        return {**data, **{key: self.lower(data[key], randomize=False) for key in keys}}
