"""The two decoders of Soft-AE."""

import itertools
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CONVOLUTION = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}


class MirrorDecoder(nn.Module):
    """The paper's decoder: one layer for each of the encoder's, back to the image.

    Args:
        spatial_dims: 1, 2 or 3.
        widths: Channels into each layer, from the deepest outwards.
        channels: Channels out of each layer but the last.
        out_channels: Channels of the image.
        dilations: Of each layer.
        activation: Gives each layer's activation from its index.
    """

    def __init__(
        self,
        *,
        spatial_dims: int,
        widths: Sequence[int],
        channels: int,
        out_channels: int,
        dilations: Sequence[int],
        activation: Callable[[int], nn.Module],
    ) -> None:
        super().__init__()
        outputs = [channels] * (len(widths) - 1) + [out_channels]
        self.layers = nn.ModuleList(
            CONVOLUTION[spatial_dims](width, output, 3, padding=dilation, dilation=dilation)
            for width, output, dilation in zip(widths, outputs, dilations, strict=True)
        )
        self.activations = nn.ModuleList(activation(index) for index in range(len(widths)))

    def forward(self, features: Tensor, shortcuts: dict[int, Tensor]) -> Tensor:
        """Decode ``features``, adding ``shortcuts[d]`` at depth ``d``. The image has depth 0."""
        depth = len(self.layers)
        for layer, activation in zip(self.layers, self.activations, strict=True):
            depth -= 1
            features = layer(features)
            if depth == 0 and depth in shortcuts:
                features = features + shortcuts[depth]
            features = activation(features)
            if depth > 0 and depth in shortcuts:
                features = features + shortcuts[depth]
        return features


class Synthesis(nn.Module):
    """Filters, 3 pixels a side, from the subbands of several layers to the image.

    A convolution down to one channel wastes most of a vector unit. So each layer's subbands are
    mixed by a matrix product into one plane for each tap of the filter, the layers' planes are
    summed, and the planes are shifted and added once.

    Args:
        spatial_dims: 1, 2 or 3.
        layers: How many layers feed it.
        channels: Channels of each of them.
        out_channels: Channels of the image.
        zero_mean: Whether each filter's mean is removed, which keeps the image's.
    """

    def __init__(
        self,
        *,
        spatial_dims: int,
        layers: int,
        channels: int,
        out_channels: int,
        zero_mean: bool = True,
    ) -> None:
        super().__init__()
        self.zero_mean = zero_mean
        self.shifts = list(itertools.product(range(3), repeat=spatial_dims))
        self.weight = nn.Parameter(torch.zeros(layers, out_channels, 3**spatial_dims, channels))

    def matrix(self, layer: int) -> Tensor:
        """Return one layer's filters as they are applied, with a row for each plane."""
        weight = self.weight[layer]
        return (weight - weight.mean(1, keepdim=True) if self.zero_mean else weight).flatten(0, 1)

    @staticmethod
    def accumulate(planes: Tensor | None, matrix: Tensor, subbands: Tensor) -> Tensor:
        """Add one layer's share to ``planes``, which is None at first."""
        # One product for each row of pixels rounds alike however many threads there are.
        rows = subbands.movedim(1, -1).flatten(0, -3).mT
        matrix = matrix.to(rows.dtype).expand(rows.shape[0], -1, -1)
        if planes is None:
            return torch.bmm(matrix, rows)
        return planes.baddbmm_(matrix, rows)

    def forward(self, planes: Tensor, gain: Tensor) -> Tensor:
        """Return the image, with the subbands multiplied by ``gain``, ``(batch, 1, *spatial)``."""
        batch, _, *size = gain.shape
        planes = planes.view(batch, *size[:-1], *self.weight.shape[1:3], size[-1])
        image, *others = (
            F.pad(
                plane.movedim(-2, 1) * gain,
                [side for shift in taps[::-1] for side in (1 - shift, shift - 1)],
            )
            for plane, taps in zip(planes.unbind(-2), self.shifts, strict=True)
        )
        return sum(others, image)
