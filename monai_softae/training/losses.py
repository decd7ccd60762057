"""Losses. Each takes the network's output and the whole batch."""

from torch import Tensor

_ONE_STEP = 1 / 255
_ROUNDING = _ONE_STEP**2 / 12  # the variance that storing in 8 bits adds
_SHARE_OF_NOISE = 0.02


def relative_mse(output: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """Return each patch's mean squared error, over its noise's ``variance`` if the batch has it.

    Relative to the noise, quiet and noisy patches count alike, and doing nothing scores 1.
    The batch may also give each pixel a ``weight``.
    """
    error = ((output - batch["label"]).square() * batch.get("weight", 1.0)).flatten(1).mean(1)
    return error / batch["variance"] if "variance" in batch else error


def balanced_mse(output: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """Return each patch's mean squared error, over its noise's standard deviation.

    The error that a good denoiser leaves grows about as that does. So a decibel counts the same
    at each noise level, down to one 8-bit step.
    """
    sigma = (batch["image"] - batch["label"]).flatten(1).std(1)
    return relative_mse(output, batch) / (sigma + _ONE_STEP)


def log_mse(output: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """Return the logarithm of each patch's mean squared error, plus a floor, for pictures.

    The plain error is ruled by textured patches, which want low thresholds. A network with few
    parameters then leaves noise in all the smooth ones.
    """
    noise = relative_mse(batch["image"], batch)
    return (relative_mse(output, batch) + _SHARE_OF_NOISE * noise + _ROUNDING).log()
