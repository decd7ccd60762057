"""SRCNN, with the activations that the GenLU paper compares."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monai_softae.networks.activations import make_activation
from monai_softae.networks.base import Restorer

_ACTIVATIONS = ("genlu", "relu", "leaky")


class SRCNN(Restorer):
    """Sharpen a grey picture that has been enlarged bicubically (Dong et al., 2014).

    It has 64 filters of 9×9, 32 of 1×1 and one of 5×5. Pictures range from 0 to 1, and keep
    their size.

    Args:
        act: ``genlu``, ``relu`` or ``leaky``. GenLU starts at :math:`b = 0`, so that training
            alone decides which units enhance and which denoise.
        residual: Whether the input is added to the output. The network then starts as the
            identity, and needs none of the pre-trained weights that the paper starts from.

    Example:
        >>> sum(weight.numel() for weight in SRCNN(act="relu").parameters())
        8129
    """

    def __init__(self, *, act: str = "genlu", residual: bool = True) -> None:
        super().__init__()
        if act not in _ACTIVATIONS:
            raise ValueError(f"act must be one of {', '.join(_ACTIVATIONS)}, got {act!r}.")
        self.in_channels, self.reach, self.residual = 1, 6, residual
        self.extraction, self.mapping = nn.Conv2d(1, 64, 9), nn.Conv2d(64, 32, 1)
        self.reconstruction = nn.Conv2d(32, 1, 5)
        self.activations = nn.ModuleList(
            make_activation(act, channels=channels, threshold=0.0) for channels in (64, 32)
        )
        with torch.no_grad():
            # Filters that start blind to brightness put edges where the activations bend.
            self.extraction.weight -= self.extraction.weight.mean((2, 3), keepdim=True)
        for layer in (self.extraction, self.mapping, self.reconstruction):
            nn.init.zeros_(layer.get_parameter("bias"))
        if residual:
            nn.init.zeros_(self.reconstruction.weight)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(
        self, image: Tensor, survey: Tensor | None = None, valid: Tensor | None = None
    ) -> Tensor:
        # In a picture, padding is a black frame: an edge like any other.
        features = F.pad(image - 0.5, [self.reach] * 4, mode="replicate")
        features = self.activations[0](self.extraction(features))
        features = self.activations[1](self.mapping(features))
        return self.reconstruction(features) + (image if self.residual else 0.5)
