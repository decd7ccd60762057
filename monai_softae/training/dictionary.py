"""Dictionary learning: alternate sparse approximation and a gradient step (eq. 11)."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor

from monai_softae.networks.dictionary import Dictionary


def _energy(x: Tensor) -> Tensor:
    return x.square().sum((1, 2, 3), keepdim=True).clamp(min=1e-30)


@torch.no_grad()
def approximate(dictionary: Dictionary, image: Tensor, *, density: float, steps: int) -> Tensor:
    """Return sparse coefficients of each image: the largest, refitted by conjugate gradients.

    Without the refit the kept coefficients are all too small, and learning does little else
    than raise the slopes to make up for it.

    Args:
        dictionary: The synthesiser.
        image: ``(batch, 1, h, w)``.
        density: How many detail coefficients may be other than zero, per pixel. The lowpass
            is kept whole.
        steps: Steps of the refit.
    """
    coefficients = dictionary.analyse(image)
    # Coarse atoms have small norms: rank the details as if all had the same.
    sizes = (coefficients[:, :-1].abs() / dictionary.gains[:-1]).flatten(1)
    kept = min(round(density * image[0].numel()), sizes.shape[1])
    chosen = torch.zeros_like(sizes).scatter_(1, sizes.topk(kept, sorted=False).indices, 1)
    support = torch.cat([chosen, torch.ones_like(image).flatten(1)], dim=1).view_as(coefficients)
    coefficients *= support
    momentum = torch.zeros_like(coefficients)
    for _ in range(steps):
        tangent = dictionary.linearise(coefficients)
        residual = image - tangent.image
        descent = tangent.pull(residual) * support
        direction = descent + momentum * _energy(descent)
        change = tangent.push(direction)
        coefficients += direction * (change * residual).sum((2, 3), keepdim=True) / _energy(change)
        momentum = direction / _energy(descent)
    return coefficients


class SparseApproximation(Inferer):
    r"""Make a trainer learn a CNLD's dictionary from clean patches, as in its paper.

    .. math:: \min_{\theta, y} \|x - \phi_\theta(y)\|^2 \quad \text{s.t.} \quad \|y\|_0 \le K

    This finds :math:`y` and returns :math:`\phi_\theta(y)`. The coefficients carry no gradient,
    so the trainer's step on the squared error is the dictionary update of eq. 13.

    Args:
        density: :math:`K` over the number of pixels. The lowpass is not counted.
        steps: Steps of conjugate gradients on the :math:`K` largest coefficients.
    """

    def __init__(self, *, density: float = 0.3, steps: int = 4) -> None:
        if not (density > 0 and steps >= 1):
            raise ValueError(f"density and steps must be positive, got {density} and {steps}.")
        self.solver = functools.partial(approximate, density=density, steps=steps)

    def __call__(
        self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any
    ) -> Tensor:
        return network(inputs, *args, solver=self.solver, **kwargs)
