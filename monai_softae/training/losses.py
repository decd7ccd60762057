"""Losses. Each takes the network's output and the whole batch."""

from torch import Tensor


def relative_mse(output: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """Return each patch's mean squared error, over its noise's ``variance`` if the batch has it.

    Relative to the noise, quiet and noisy patches count alike, and doing nothing scores 1.
    The batch may also give each pixel a ``weight``.
    """
    error = ((output - batch["label"]).square() * batch.get("weight", 1.0)).flatten(1).mean(1)
    return error / batch["variance"] if "variance" in batch else error
