"""An undecimated, separable conjugate quadrature filter bank in lattice form."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

BANDS = 3  # detail bands of one level
_HIGHEST_ORDER = 64
# The angles of Daubechies's least asymmetric wavelets, by order. The last angle follows.
_SYMLETS = [
    [],
    [1.04719755],
    [1.17974313, 2.64175139],
    [2.76874144, 1.42834626, 0.89857537],
    [2.31775566, 1.81108951, 0.69203416, 1.29752694],
]


def _shift(planes: Sequence[Tensor], offsets: Sequence[int]) -> Tensor:
    """Delay each ``(batch, pixels)`` plane cyclically, and stack them, in one copy."""
    pixels = planes[0].shape[1]
    pieces: list[Tensor] = []
    for plane, offset in zip(planes, offsets, strict=True):
        head, tail = plane.split([pixels - offset % pixels, offset % pixels], dim=1)
        pieces += [tail, head]
    return torch.cat(pieces, dim=1).view(-1, len(planes), pixels)


class Lattice(nn.Module):
    r"""One level of the filter bank: an image to a lowpass and three detail bands, and back.

    Along each axis the synthesis polyphase matrix is a cascade of rotations and delays,

    .. math:: R(z) = Q(\theta_0) \Lambda(z) Q(\theta_1) \cdots \Lambda(z) Q(\theta_N),

    so the bank is a tight frame whatever the angles: :meth:`synthesise` is both the transpose
    and the inverse of :meth:`analyse`.

    The image is taken as one ring of pixels, each row running on into the next. That is exact
    for any size, and makes a delay in both directions a single copy.

    Args:
        order: Polyphase order :math:`N`. The filters have :math:`2N + 2` taps.
        dilation: Distance between taps, in pixels.
        regular: Shift each axis's angles alike so that they sum to :math:`\pi / 4`. A constant
            image then has no detail at all.
        start: The wavelet that it starts as: ``haar``, or ``symlet`` for orders up to 4.

    Attributes:
        angles: Of shape ``(2, order + 1)``: the vertical axis, then the horizontal.
    """

    def __init__(
        self, *, order: int = 1, dilation: int = 1, regular: bool = True, start: str = "haar"
    ) -> None:
        super().__init__()
        if not 0 <= order <= _HIGHEST_ORDER:
            raise ValueError(f"order must be from 0 to {_HIGHEST_ORDER}, got {order}.")
        if not (start == "haar" or (start == "symlet" and order < len(_SYMLETS))):
            raise ValueError(f"start must be haar, or symlet up to order 4, got {start!r}.")
        self.dilation, self.regular = dilation, regular
        # Quarter turns swap the two branches, which keeps Haar's taps in the filter's middle.
        angles = [math.pi / 2] * order if start == "haar" else _SYMLETS[order]
        angles = [*angles, math.pi / 4 - sum(angles)]
        self.angles = nn.Parameter(torch.tensor([angles, angles]))

    def _rotations(self) -> Tensor:
        """Return each stage's 4×4 matrix: the Kronecker product of its two axes' rotations."""
        angles: Tensor = self.angles
        if self.regular:
            angles = angles + (math.pi / 4 - angles.sum(1, keepdim=True)) / angles.shape[1]
        cos, sin = angles.cos(), angles.sin()
        down, across = torch.stack([cos, -sin, sin, cos], dim=-1).view(2, -1, 2, 2)
        both = (down[:, :, None, :, None] * across[:, None, :, None, :]).reshape(-1, 4, 4)
        # Undecimated, each axis needs a factor of 1 / sqrt(2).
        return torch.cat([both[:1] / 2, both[1:]])

    def _delays(self, stage: int, width: int) -> list[int]:
        """Return the four branches' delays, split about zero so that the bands stay in place."""
        gap = self.dilation * (2 if stage else 1)
        pair = (-(gap // 2), gap - gap // 2)
        return [down * width + across for down in pair for across in pair]

    def analyse(self, image: Tensor) -> Tensor:
        """Split ``(batch, 1, h, w)`` into ``(batch, 4, h, w)``.

        The bands are the lowpass, then the details that vary across, down and diagonally.
        """
        batch, _, height, width = image.shape
        planes: Sequence[Tensor] = [image.flatten(1)] * 4
        for stage, rotation in enumerate(self._rotations()):
            bands = rotation.T.expand(batch, 4, 4) @ _shift(planes, self._delays(stage, width))
            planes = bands.unbind(1)
        return bands.view(batch, 4, height, width)

    def synthesise(self, bands: Tensor) -> Tensor:
        """Merge ``(batch, 4, h, w)`` into ``(batch, 1, h, w)``."""
        batch, _, height, width = bands.shape
        bands = bands.flatten(2)
        for stage, rotation in reversed(list(enumerate(self._rotations()))):
            advances = [-delay for delay in self._delays(stage, width)]
            bands = _shift((rotation.expand(batch, 4, 4) @ bands).unbind(1), advances)
        return bands.sum(1).view(batch, 1, height, width)
