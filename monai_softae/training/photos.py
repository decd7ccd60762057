"""The loss for photographs of many noise levels."""

from torch import Tensor

from monai_softae.training.losses import relative_mse

_ONE_STEP = 1 / 255


def balanced_mse(output: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """Return each patch's mean squared error, over its noise's standard deviation.

    The error that a good denoiser leaves grows about as that does. So a decibel counts the same
    at each noise level, down to one 8-bit step.
    """
    sigma = (batch["image"] - batch["label"]).flatten(1).std(1)
    return relative_mse(output, batch) / (sigma + _ONE_STEP)
