"""Restore an image by iterative shrinkage and thresholding over a dictionary."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from monai_softae.networks.dictionary import Dictionary

Operator = Callable[[Tensor], Tensor]
_POWER_STEPS = 20


class Solution(NamedTuple):
    """What :func:`ista` found, and the objective at the start and after each step."""

    image: Tensor
    coefficients: Tensor
    objectives: list[float]


def shrink(coefficients: Tensor, thresholds: Tensor) -> Tensor:
    """Move each coefficient towards zero by its threshold."""
    return (coefficients.abs() - thresholds).relu_() * coefficients.detach().sign()


def _transpose(operator: Operator, image: Tensor) -> Operator:
    with torch.inference_mode(False):  # In it, torch 2.8 gives zeros.
        pull_back = torch.func.vjp(operator, image)[1]
    return lambda residual: pull_back(residual)[0]


def _squared_norm(operator: Operator, transpose: Operator, image: Tensor) -> float:
    """Estimate the largest eigenvalue of the operator's Gram matrix by power iteration."""
    vector = torch.rand(image.shape, generator=torch.Generator().manual_seed(0)).to(image)
    for _ in range(_POWER_STEPS):
        vector = transpose(operator(vector / vector.norm()))
    value = float(vector.norm())
    if not value > 0:
        raise ValueError("The operator observes nothing: it maps every image to zero.")
    return value


@torch.no_grad()
def ista(
    dictionary: Dictionary,
    observed: Tensor,
    *,
    threshold: float | Tensor,
    operator: Operator = torch.clone,
    guess: Tensor | None = None,
    steps: int = 50,
    fast: bool = False,
) -> Solution:
    r"""Find a sparse image that explains an observation.

    .. math:: \min_y \tfrac12 \|v - A \phi(y)\|^2 + \lambda \sum_b g_b \|y_b\|_1

    :math:`g` is :attr:`Dictionary.gains`. Each step follows the gradient through the transposed
    Jacobian of :math:`\phi`, then shrinks. A step that would raise the objective is dropped,
    and the next goes without momentum or, if it had none, half as far.

    Args:
        dictionary: The synthesiser :math:`\phi`.
        observed: The observation :math:`v`, of the shape that ``operator`` returns.
        threshold: :math:`\lambda`, in the units of the image. A tensor must broadcast over the
            coefficients.
        operator: The observation model :math:`A`: any linear function of ``(batch, 1, h, w)``
            images that is written in torch. Autograd supplies its transpose.
        guess: The image to start from. ``observed`` if left out.
        steps: Number of steps.
        fast: Add FISTA's momentum.

    Example:
        >>> image, known = torch.ones(1, 1, 16, 16), torch.ones(16, 16)
        >>> known[8, 8] = 0
        >>> found = ista(Dictionary(), image * known, threshold=0.1, operator=lambda x: x * known)
        >>> round(found.image[0, 0, 8, 8].item(), 1)
        1.0
    """
    guess = observed if guess is None else guess
    if guess.ndim != 4 or guess.shape[1] != 1:
        raise ValueError(f"Images must have shape (batch, 1, h, w), got {tuple(guess.shape)}.")
    if (shape := operator(guess).shape) != observed.shape:
        raise ValueError(
            f"The operator gives shape {tuple(shape)}, but the observation has "
            f"{tuple(observed.shape)}. Pass a guess of the restored image's shape."
        )
    if not (observed.isfinite().all() and guess.isfinite().all()):
        raise ValueError("The observation and the guess must be finite. Set missing pixels to 0.")
    weights = threshold * dictionary.gains
    if not (weights >= 0).all():
        raise ValueError(f"threshold must be 0 or more, got {threshold}.")
    transpose = _transpose(operator, guess)
    size = dictionary.safe_step() / _squared_norm(operator, transpose, guess)

    def objective(y: Tensor) -> float:
        misfit = (observed - operator(dictionary(y))).square().sum(dtype=torch.float64)
        return float(misfit / 2 + (weights * y.abs()).sum(dtype=torch.float64))

    best = point = dictionary.analyse(guess)
    objectives, pace = [objective(best)], 1.0
    for _ in range(steps):
        tangent = dictionary.linearise(point)
        descent = tangent.pull(transpose(observed - operator(tangent.image)))
        candidate = shrink(point + size * descent, size * weights)
        value = objective(candidate)
        if value <= objectives[-1]:
            previous, pace = pace, (1 + math.sqrt(1 + 4 * pace**2)) / 2
            point = candidate + (previous - 1) / pace * (candidate - best) if fast else candidate
            best = candidate
        else:
            size = size / 2 if point is best else size
            point, pace, value = best, 1.0, objectives[-1]
        objectives.append(value)
    return Solution(dictionary(best), best, objectives)
