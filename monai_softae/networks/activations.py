"""The activations of Fan et al., and the baseline that torch lacks."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Remover = Callable[[Tensor], Tensor]


def per_channel(values: Tensor, like: Tensor) -> Tensor:
    """Shape one value a channel so that it broadcasts over ``(batch, channels, *spatial)``."""
    return values.view([-1] + [1] * (like.ndim - 2)).to(like.dtype)


def is_eager_on_cpu(x: Tensor) -> bool:
    """Say whether ``x`` is worked on by a CPU, an operation at a time, with no gradient wanted."""
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return x.is_cpu and not (torch.is_grad_enabled() or is_traced)


def _clipper(thresholds: Tensor, like: Tensor) -> Remover:
    """Return a function that gives what soft thresholds remove, in one pass over memory."""
    # A whole row of thresholds, laid out as the input is, lets the comparison be vectorised.
    row = like[(slice(1), slice(None), *[slice(1)] * (like.ndim - 3))]
    high = torch.zeros_like(row) + per_channel(thresholds, like)
    low = -high
    return lambda x: x.clamp(low, high)


class SoftThreshold(nn.Module):
    r"""Shrink each channel towards zero by a learned threshold.

    .. math:: y = \operatorname{sgn}(x) \max(|x| - t, 0)

    Input and output have shape ``(batch, channels, *spatial)``.

    Args:
        channels: Number of thresholds: one for each channel, or 1 for all to share.
        threshold: Starting value of :math:`t`, in the units of ``x``.

    Example:
        >>> SoftThreshold(threshold=1.0)(torch.tensor([[[-3.0, 0.5, 2.0]]])).tolist()
        [[[-2.0, 0.0, 1.0]]]
    """

    def __init__(self, *, channels: int = 1, threshold: float = 0.1) -> None:
        super().__init__()
        if not threshold >= 0:
            raise ValueError(f"threshold must be 0 or more, got {threshold}.")
        self.threshold = nn.Parameter(torch.full((channels,), float(threshold)))

    def forward(self, x: Tensor) -> Tensor:
        # Below zero, where training can push it, a threshold would amplify noise.
        t = per_channel(self.threshold.clamp(min=0), x)
        # The two-ReLU form (eq. 12) has the quickest backward pass.
        return (x - t).relu_() - (-t - x).relu_()

    def remover(self, like: Tensor) -> Remover:
        """Return a function that gives ``x - self(x)`` for any rows of ``like``."""
        if torch.is_grad_enabled():
            return lambda x: x - self(x)
        return _clipper(self.threshold.clamp(min=0), like)


class GenLU(nn.Module):
    r"""The generalised linear unit: it denoises if :math:`b < 0` and enhances if :math:`b > 0`.

    .. math:: y = \operatorname{sgn}(x) \max(|x| + b, 0)

    Args:
        channels: Number of biases: one for each channel, or 1 for all to share.
        bias: Starting value of :math:`b`, in the units of ``x``.

    Example:
        >>> GenLU(bias=1.0)(torch.tensor([[[-3.0, 0.0, 0.5]]])).tolist()
        [[[-4.0, 0.0, 1.5]]]
    """

    def __init__(self, *, channels: int = 1, bias: float = -0.1) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.full((channels,), float(bias)))

    @property
    def threshold(self) -> Tensor:
        """The soft threshold that this unit amounts to, :math:`-b`."""
        return -self.bias

    def forward(self, x: Tensor) -> Tensor:
        return x.detach().sign() * x.abs().add_(per_channel(self.bias, x)).relu_()

    def remover(self, like: Tensor) -> Remover:
        """Return a function that gives ``x - self(x)`` for any rows of ``like``."""
        # A graph cannot branch on the weights, and a GPU would have to wait for the answer.
        if is_eager_on_cpu(like) and self.bias.max() <= 0:
            return _clipper(self.threshold, like)
        return lambda x: x - self(x)


class GeLU(GenLU):
    r"""GenLU without its negative half. It is not the Gaussian error linear unit, GELU.

    .. math:: y = \max(\operatorname{GenLU}(x), 0)

    Example:
        >>> GeLU(bias=1.0)(torch.tensor([[[-3.0, 0.0, 0.5]]])).tolist()
        [[[0.0, 0.0, 1.5]]]
    """

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).relu()

    def remover(self, like: Tensor) -> Remover:
        """Return a function that gives ``x - self(x)``."""
        return lambda x: x - self(x)


class ConcatReLU(nn.Module):
    """ReLU of ``x`` and of ``-x``, side by side: twice the channels."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, -x], dim=1).relu()


def make_activation(name: str, *, channels: int, threshold: float) -> nn.Module:
    """Return one of the activations that the Soft-AE paper compares.

    Args:
        name: ``soft``, ``genlu``, ``relu``, ``leaky`` or ``concat``.
        channels: Channels of the input.
        threshold: Where ``soft`` and ``genlu`` start.
    """
    match name:
        case "soft":
            return SoftThreshold(channels=channels, threshold=threshold)
        case "genlu":
            return GenLU(channels=channels, bias=-threshold)
        case "relu":
            return nn.ReLU()
        case "leaky":
            return nn.LeakyReLU(0.2)
        case "concat":
            return ConcatReLU()
    raise ValueError(f"act must be soft, genlu, relu, leaky or concat, got {name!r}.")
