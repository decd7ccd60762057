"""Dictionary learning: alternate sparse approximation and a gradient step (eq. 11)."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor

from monai_softae.networks.dictionary import Dictionary


@torch.no_grad()
def approximate(dictionary: Dictionary, image: Tensor, *, density: float, steps: int) -> Tensor:
    """Return sparse coefficients of each image, by iterative hard thresholding.

    Args:
        dictionary: The synthesiser.
        image: ``(batch, 1, h, w)``.
        density: How many detail coefficients may be other than zero, per pixel. The lowpass
            is kept whole.
        steps: Number of steps.
    """
    kept = max(round(density * image[0].numel()), 1)
    coefficients = dictionary.analyse(image)
    for step in range(steps):
        if step:
            estimate, pull_back = dictionary.linearise(coefficients)
            coefficients += dictionary.safe_step() * pull_back(image - estimate)
        details = coefficients[:, :-1]
        # Coarse bands are oversampled and their atoms short of unit norm: rank them as if not.
        sizes = (details.abs() / dictionary.gains[:-1]).flatten(1)
        largest = sizes.topk(min(kept, sizes.shape[1]), dim=1, sorted=False).indices
        details *= torch.zeros_like(sizes).scatter_(1, largest, 1).view_as(details)
    return coefficients


class SparseApproximation(Inferer):
    r"""Make a trainer learn a CNLD's dictionary from clean patches, as in its paper.

    .. math:: \min_{\theta, y} \|x - \phi_\theta(y)\|^2 \quad \text{s.t.} \quad \|y\|_0 \le K

    This finds :math:`y` and returns :math:`\phi_\theta(y)`. The coefficients carry no gradient,
    so the trainer's step on the squared error is the dictionary update of eq. 13.

    Args:
        density: :math:`K` over the number of pixels. The lowpass is not counted.
        steps: Steps of iterative hard thresholding.
    """

    def __init__(self, *, density: float = 1.0, steps: int = 3) -> None:
        if not (density > 0 and steps >= 1):
            raise ValueError(f"density and steps must be positive, got {density} and {steps}.")
        self.solver = functools.partial(approximate, density=density, steps=steps)

    def __call__(
        self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any
    ) -> Tensor:
        return network(inputs, *args, solver=self.solver, **kwargs)
