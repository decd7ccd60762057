"""The convolutional nonlinear dictionary: cascaded filter banks, each followed by a PReLU."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar, cast

import torch
from torch import Tensor, nn

from monai_softae.networks.lattice import BANDS, Lattice

_LEAST_SLOPE = 0.1  # a PReLU has an inverse only while its slope is positive
_Hook = Callable[[int, Tensor], Tensor]
_MOST_LEVELS = 10
T = TypeVar("T", int, float)


def per_level(name: str, value: T | Sequence[T], levels: int) -> list[T]:
    """Return an option's value for each level, given one for all or one for each."""
    values = list(value) if isinstance(value, Sequence) else [value] * levels
    if len(values) != levels:
        raise ValueError(f"{name} must be one number, or one for each of {levels} levels: {value}.")
    return values


class Tangent(NamedTuple):
    """A dictionary's linear approximation at some coefficients.

    Attributes:
        image: The image of those coefficients.
        push: The Jacobian: from a change of the coefficients to that of the image.
        pull: Its transpose. With slopes of 1 it is :meth:`Dictionary.analyse`.
    """

    image: Tensor
    push: Callable[[Tensor], Tensor]
    pull: Callable[[Tensor], Tensor]


class Dictionary(nn.Module):
    r"""The synthesiser :math:`\phi`, which makes an image of coefficients (eq. 10).

    From the coarsest level to the finest, a :class:`Lattice` merges the image so far with three
    detail bands, and a PReLU follows:

    .. math:: u_{l-1} = \operatorname{PReLU}_l(F_l [u_l, y_l]), \qquad \phi(y) = u_0

    Images have shape ``(batch, 1, h, w)`` and coefficients ``(batch, channels, h, w)``: three
    detail bands a level, the finest first, and then the lowpass :math:`u_L`. The slopes
    start at 1, so by default a new dictionary is the undecimated Haar transform.

    Args:
        levels: Number of levels :math:`L`.
        order: The lattices' polyphase order: one number, or one for each level.
        regular: Tie each lattice's angles so that a constant image has no detail.
        start: The wavelet that the lattices start as: ``haar`` or ``symlet``.

    Attributes:
        channels: Number of bands, :math:`3L + 1`.
        span: Side of the largest atom, in pixels.
        gains: ``(channels, 1, 1)``, the standard deviation of unit white noise in each detail
            band, and 0 for the lowpass, which is never shrunk.

    Example:
        >>> dictionary, image = Dictionary(), torch.rand(1, 1, 9, 7)
        >>> torch.allclose(dictionary(dictionary.analyse(image)), image, atol=1e-5)
        True
    """

    gains: Tensor

    def __init__(
        self,
        *,
        levels: int = 4,
        order: int | Sequence[int] = 1,
        regular: bool = True,
        start: str = "haar",
    ) -> None:
        super().__init__()
        if not 1 <= levels <= _MOST_LEVELS:
            raise ValueError(f"levels must be from 1 to {_MOST_LEVELS}, got {levels}.")
        orders = list(enumerate(per_level("order", order, levels)))
        self.channels = BANDS * levels + 1
        self.span = 1 + sum((2 * n + 1) * 2**level for level, n in orders)
        lattices = [
            Lattice(order=n, dilation=2**level, regular=regular, start=start) for level, n in orders
        ]
        self.lattices = cast(Sequence[Lattice], nn.ModuleList(lattices))
        self.slopes = nn.Parameter(torch.ones(levels))
        gains = [2.0 ** -(level + 1) for level in range(levels) for _ in range(BANDS)]
        self.register_buffer("gains", torch.tensor([*gains, 0.0]).view(-1, 1, 1), persistent=False)

    def _split(self, image: Tensor, before: _Hook) -> Tensor:
        """Run the analysis banks, passing each one's input through ``before``."""
        bands = []
        for level, lattice in enumerate(self.lattices):
            image, details = lattice.analyse(before(level, image)).split([1, BANDS], dim=1)
            bands.append(details)
        return torch.cat([*bands, image], dim=1)

    def _merge(self, coefficients: Tensor, after: _Hook) -> list[Tensor]:
        """Run the synthesis banks, passing each one's output through ``after``.

        Returns every level's output, the finest first.
        """
        *details, image = coefficients.split([BANDS] * len(self.lattices) + [1], dim=1)
        outputs = []
        for level, lattice in reversed(list(enumerate(self.lattices))):
            image = after(level, lattice.synthesise(torch.cat([image, details[level]], dim=1)))
            outputs.append(image)
        return outputs[::-1]

    def _slopes(self) -> Tensor:
        return self.slopes.clamp(min=_LEAST_SLOPE)[:, None]

    def analyse(self, image: Tensor) -> Tensor:
        """Return coefficients that synthesise exactly ``image``, by undoing each level."""
        inverse = 1 / self._slopes()
        return self._split(image, lambda level, x: x.prelu(inverse[level]))

    def linearise(self, coefficients: Tensor) -> Tangent:
        """Return the image of ``coefficients``, and the Jacobian there."""
        slopes = self._slopes()
        outputs = self._merge(coefficients, lambda level, x: x.prelu(slopes[level]))

        def derivative(level: int, x: Tensor) -> Tensor:
            # PReLU's derivative is 1 or the slope. Arithmetic picks faster than torch.where.
            below = 1 - outputs[level].detach().sign().relu_()
            return torch.addcmul(x, x * below, slopes[level] - 1)

        return Tangent(
            image=outputs[0],
            push=lambda change: self._merge(change, derivative)[0],
            pull=lambda residual: self._split(residual, derivative),
        )

    def forward(self, coefficients: Tensor) -> Tensor:
        """Synthesise the image."""
        return self.linearise(coefficients).image

    def safe_step(self) -> Tensor:
        """Return one over a bound on the Jacobian's squared norm: ISTA's step size."""
        return 1 / self.slopes.clamp(min=1).prod().square()

    @torch.no_grad()
    def atoms(self) -> Tensor:
        """Return each band's impulse response through the banks, as ``(channels, h, w)``."""
        impulses = self.slopes.new_zeros(self.channels, self.channels, self.span, self.span)
        centre = self.span // 2
        impulses[:, :, centre, centre] = torch.eye(self.channels).to(impulses)
        return self._merge(impulses, lambda _, x: x)[0][:, 0]
