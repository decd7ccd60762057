"""A loss that follows the mean PSNR."""

from torch import Tensor

from monai_softae.training.losses import relative_mse

_SHARE_OF_NOISE = 0.02
_ROUNDING = 1 / (12 * 255**2)  # the variance that storing in 8 bits adds


def log_mse(output: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """Return the logarithm of each patch's mean squared error, plus a floor, for pictures.

    The plain error is ruled by textured patches, which want low thresholds. A network with few
    parameters then leaves noise in all the smooth ones.
    """
    noise = relative_mse(batch["image"], batch)
    return (relative_mse(output, batch) + _SHARE_OF_NOISE * noise + _ROUNDING).log()
