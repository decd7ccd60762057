"""Losses. Each takes the network's output and the whole batch."""

from torch import Tensor


def relative_mse(output: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """Return each patch's mean squared error, over its noise's ``variance`` if the batch has it.

    Relative to the noise, quiet and noisy patches count alike, and doing nothing scores 1.
    """
    error = (output - batch["label"]).square().flatten(1).mean(1)
    return error / batch["variance"] if "variance" in batch else error
