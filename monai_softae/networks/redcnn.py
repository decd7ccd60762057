"""RED-CNN, the usual baseline of low-dose CT denoising."""

import torch
from torch import Tensor, nn

from monai_softae.networks.base import Restorer


class REDCNN(Restorer):
    """The residual encoder-decoder of Chen et al. (2017): ten 5×5 layers, on images in HU.

    Args:
        channels: Channels of each hidden layer. With 96 there are 1.85 million parameters.
    """

    in_channels = 1
    reach = 20

    def __init__(self, *, channels: int = 96) -> None:
        super().__init__()
        widths = [1] + [channels] * 4
        self.encoder = nn.ModuleList(nn.Conv2d(width, channels, 5) for width in widths)
        self.decoder = nn.ModuleList(
            nn.ConvTranspose2d(channels, width, 5) for width in widths[::-1]
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(
        self, image: Tensor, survey: Tensor | None = None, valid: Tensor | None = None
    ) -> Tensor:
        x = (image + 1024) / 4096
        shortcuts = {}
        for depth, layer in enumerate(self.encoder):
            if depth % 2 == 0:
                shortcuts[depth] = x
            x = layer(x).relu_()
        for depth, layer in zip(range(4, -1, -1), self.decoder, strict=True):
            x = layer(x)
            x = (x + shortcuts[depth] if depth in shortcuts else x).relu_()
        return x * 4096 - 1024
