"""Denoise arrays and tensors of any shape."""

from os import PathLike
from typing import TypeVar

import numpy as np
import torch

from monai_softae.inference.model import Model, load_model

Image = TypeVar("Image", np.ndarray, torch.Tensor)

_SMALLEST_PLANE = 64


def _check_layout(shape: tuple[int, ...], model: Model, *, is_volume: bool) -> None:
    """Refuse the shapes whose last two axes are probably not the image plane.

    Of an image that MONAI loaded as a volume, only square slices are taken on trust.
    """
    if len(shape) < 3:
        return
    if model.domain == "picture":
        if shape[-3] not in (1, 3):
            raise ValueError(
                f"A picture has the shape (H, W) or (..., C, H, W) with 1 or 3 channels, got "
                f"{shape}. Move the channels first, and leave out any alpha channel."
            )
        return
    # nibabel's order is (x, y, z), then time; MONAI's has a channel axis before that.
    is_square = shape[-3] == shape[-2] != shape[-1]
    has_time = len(shape) > 3 and shape[0] == shape[1] > shape[-1]
    is_cropped = min(shape[-3:-1]) >= max(2 * shape[-1], _SMALLEST_PLANE)
    is_doubtful = is_volume and shape[-3] > 1 and shape[-2] != shape[-1]
    if is_square or has_time or is_cropped or is_doubtful:
        raise ValueError(
            f"The shape {shape} looks like nibabel's, with the slices after the image plane, "
            "but (..., H, W) is expected. Say which axis runs across the slices: slice_axis=2 "
            "for (H, W, slices), or slice_axis=0 for (slices, H, W)."
        )


def _plane_axes(ndim: int, slice_axis: int) -> tuple[int, ...]:
    """Return the other two of the three spatial axes."""
    if ndim < 3 or not -ndim <= slice_axis < ndim:
        raise ValueError(f"slice_axis={slice_axis} does not fit an image of {ndim} axes.")
    others = [axis for axis in range(ndim) if axis != slice_axis % ndim]
    return tuple(others[-2:])


def denoise(
    image: Image,
    *,
    model: str | PathLike[str] | Model = "ldct_softae",
    strength: float = 1.0,
    slice_axis: int | None = None,
    device: str | torch.device | None = None,
) -> Image:
    """Return a denoised copy of an array or tensor.

    Args:
        image: CT as ``(..., H, W)``, in HU. For the photograph models, ``(H, W)`` or
            ``(..., C, H, W)``.
        model: A bundle's name or folder.
        strength: The output is ``image + strength * (denoised - image)``, from 0 to 1.
        slice_axis: The axis that runs across the slices. The last two of the other axes are the
            image plane. A volume shaped like nibabel's, ``(H, W, slices)``, needs it.
        device: Where to compute. By default a GPU where there is one.

    Returns:
        The same kind of object, on the same device. Floating-point types are kept, and integers
        come back as float32.

    Example:
        >>> noisy = np.random.default_rng(0).normal(40, 20, (64, 64))
        >>> bool(denoise(noisy).std() < 0.6 * noisy.std())
        True
    """
    if isinstance(image, torch.Tensor):
        kind = image.dtype if image.is_floating_point() else torch.float32
        loaded_as = getattr(image, "meta", {}).get("spatial_shape", ())
        if slice_axis is None and np.shape(loaded_as) == (3,):
            _check_layout(tuple(image.shape), load_model(model, device), is_volume=True)
        values = image.detach().cpu()
        array = (values.float() if kind == torch.bfloat16 else values).numpy()
        result = denoise(
            array, model=model, strength=strength, slice_axis=slice_axis, device=device
        )
        # Copying into a clone keeps a subclass, such as a MetaTensor with its affine.
        return image.detach().to(kind, copy=True).copy_(torch.from_numpy(result))

    array = np.asarray(image)
    if array.dtype.kind in "OSU":
        raise ValueError(
            f"Expected an array or a tensor, got a {type(image).__name__}. For files call "
            "denoise_files, and for a nibabel image pass its get_fdata()."
        )
    if array.ndim < 2 or array.dtype.kind not in "fiu":
        raise ValueError(
            f"Expected real numbers on two axes or more, got {array.dtype} of shape {array.shape}."
        )
    loaded = load_model(model, device)
    if slice_axis is None:
        _check_layout(array.shape, loaded, is_volume=False)
    plane = (-2, -1) if slice_axis is None else _plane_axes(array.ndim, slice_axis)
    planes = np.moveaxis(array, plane, (-2, -1))
    has_channels = loaded.domain == "picture" and slice_axis is None
    item = planes.shape[-3:] if has_channels else planes.shape[-2:]
    batch = planes.reshape(-1 if planes.size else 0, *item)
    result = loaded(batch, strength=strength).reshape(planes.shape)
    if array.dtype.kind == "f" and array.itemsize > 4:
        # Apply only the change, so that untouched pixels keep their double precision.
        result = planes + (result - planes.astype(np.float32))
    elif array.dtype.kind == "f":
        result = result.astype(array.dtype.newbyteorder("="), copy=False)
    return np.moveaxis(result, (-2, -1), plane)
