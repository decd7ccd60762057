"""The convolutional nonlinear dictionary: cascaded filter banks, each followed by a PReLU."""

from collections.abc import Callable, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from monai_softae.networks.lattice import BANDS, Lattice

_LEAST_SLOPE = 0.1  # a PReLU has an inverse only while its slope is positive
_Hook = Callable[[int, Tensor], Tensor]


class Dictionary(nn.Module):
    r"""The synthesiser :math:`\phi`, which makes an image of coefficients (eq. 10).

    From the coarsest level to the finest, a :class:`Lattice` merges the image so far with three
    detail bands, and a PReLU follows:

    .. math:: u_{l-1} = \operatorname{PReLU}_l(F_l [u_l, y_l]), \qquad \phi(y) = u_0

    Images have shape ``(batch, 1, h, w)`` and coefficients ``(batch, channels, h, w)``: three
    detail bands a level, the finest first, and then the lowpass :math:`u_L`. The dictionary
    starts as the undecimated Haar transform, with slopes of 1.

    Args:
        levels: Number of levels :math:`L`.
        order: Polyphase order of each level's lattice.
        regular: Tie each lattice's angles so that a constant image has no detail.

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

    def __init__(self, *, levels: int = 4, order: int = 1, regular: bool = False) -> None:
        super().__init__()
        if levels < 1:
            raise ValueError(f"levels must be 1 or more, got {levels}.")
        self.channels = BANDS * levels + 1
        self.span = (2 * order + 1) * (2**levels - 1) + 1
        lattices = [Lattice(order=order, dilation=2**n, regular=regular) for n in range(levels)]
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
        *details, image = coefficients.split(BANDS, dim=1)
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

    def linearise(self, coefficients: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Return the image of ``coefficients``, and the transposed Jacobian there.

        The second is a linear function from images to coefficients. With slopes of 1 it is
        :meth:`analyse`.
        """
        slopes = self._slopes()
        outputs = self._merge(coefficients, lambda level, x: x.prelu(slopes[level]))

        def derivative(level: int, x: Tensor) -> Tensor:
            # PReLU's derivative is 1 or the slope. Arithmetic picks faster than torch.where.
            below = 1 - outputs[level].detach().sign().relu_()
            return torch.addcmul(x, x * below, slopes[level] - 1)

        return outputs[0], lambda residual: self._split(residual, derivative)

    def forward(self, coefficients: Tensor) -> Tensor:
        """Synthesise the image."""
        return self.linearise(coefficients)[0]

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
