"""DnCNN, the baseline of the CNLD paper."""

import torch
from torch import Tensor, nn

from monai_softae.networks.base import Restorer


class DnCNN(Restorer):
    """The residual denoiser of Zhang et al. (2017), for pictures in the range 0 to 1.

    The defaults give the 668,225 parameters of the CNLD paper's table 1. The hidden layers
    start close to the identity and the last at zero, so that a short training gets somewhere.

    Args:
        layers: Number of 3×3 convolutions.
        channels: Channels between them.
    """

    def __init__(self, *, layers: int = 20, channels: int = 64) -> None:
        super().__init__()
        if layers < 2:
            raise ValueError(f"layers must be 2 or more, got {layers}.")
        self.in_channels, self.reach = 1, layers
        first, last = nn.Conv2d(1, channels, 3, padding=1), nn.Conv2d(channels, 1, 3, padding=1)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.noise = nn.Sequential(first, nn.ReLU(inplace=True))
        for _ in range(layers - 2):
            convolution, norm = (
                nn.Conv2d(channels, channels, 3, padding=1),
                nn.BatchNorm2d(channels),
            )
            # The random part stays: a constant channel would blow up the norm's gradient.
            convolution.weight.data += 2 * nn.init.dirac_(torch.empty_like(convolution.weight))
            nn.init.ones_(norm.bias)
            self.noise.extend([convolution, norm, nn.ReLU(inplace=True)])
        self.noise.append(last)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(
        self, image: Tensor, survey: Tensor | None = None, valid: Tensor | None = None
    ) -> Tensor:
        centred = image - 0.5
        return image - self.noise(centred if valid is None else centred.where(valid, 0))
