"""Ways to spoil clean pictures, for training and for scoring."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from monai_softae.data.shapes import chance, log_uniform, uniform

#: From clean ``(batch, channels, H, W)`` pictures and a generator to spoilt ones.
Degradation = Callable[[Tensor, torch.Generator], Tensor]


@dataclass(frozen=True, kw_only=True)
class GaussianNoise:
    """Add white noise of one level.

    Attributes:
        sigma: Its standard deviation, with white at 1.
        clip: Whether negative values are then set to 0, as in the Soft-AE paper.
    """

    sigma: float
    clip: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.sigma, str) or not 0 <= self.sigma <= 1:
            raise ValueError(
                f"sigma must be a number from 0 to 1, such as 0.098 for 25/255, got {self.sigma!r}."
            )

    def __call__(self, clean: Tensor, generator: torch.Generator) -> Tensor:
        noisy = clean + self.sigma * torch.randn(clean.shape, generator=generator)
        return noisy.clamp(min=0) if self.clip else noisy


@dataclass(frozen=True, kw_only=True)
class Blur:
    """Shrink and enlarge again, both bicubically as Pillow does, and add white noise.

    Attributes:
        scale: The factor. Sides should be multiples of it.
        sigma: Standard deviation of the noise.
    """

    scale: int = 3
    sigma: float = 0.005

    def __call__(self, clean: Tensor, generator: torch.Generator) -> Tensor:
        size = clean.shape[2:]
        image = clean
        for shape in ([max(side // self.scale, 1) for side in size], size):
            image = F.interpolate(image, shape, mode="bicubic", antialias=True)
        return GaussianNoise(sigma=self.sigma)(image, generator)


@dataclass(frozen=True, kw_only=True)
class MixedNoise:
    """Give each picture noise of a level and a kind of its own.

    Half are clipped to the range from 0 to 1.

    Attributes:
        strongest: The highest standard deviation.
        faint_share: The share whose noise is fainter than 0.04, down to 0.001.
        camera_share: The share whose noise is like a camera's: correlated between neighbouring
            pixels and between colours, and dependent on brightness. The rest is white.
    """

    strongest: float = 0.25
    faint_share: float = 0.25
    camera_share: float = 0.2

    def __call__(self, clean: Tensor, generator: torch.Generator) -> Tensor:
        each = (len(clean), 1, 1, 1)
        sigma = torch.lerp(
            log_uniform(0.04, self.strongest, each, generator),
            log_uniform(0.001, 0.04, each, generator),
            chance(self.faint_share, each, generator),
        )
        camera = chance(self.camera_share, each, generator)
        noise = torch.randn(clean.shape, generator=generator)
        spread = camera * uniform(0, 0.4, each, generator)
        for axis in (2, 3):
            noise = noise + spread * (noise.roll(1, axis) + noise.roll(-1, axis))
        shared = camera * uniform(0, 0.8, each, generator)
        noise = F.normalize(noise.lerp(noise.mean(1, keepdim=True), shared).flatten(1))
        noise = noise.view(clean.shape) * noise.shape[1] ** 0.5
        gain = (clean.clamp(min=0) + 0.5) ** (camera * uniform(-0.5, 0.5, each, generator))
        noisy = clean + sigma * gain * noise
        return noisy.lerp(noisy.clamp(0, 1), chance(0.5, each, generator))
