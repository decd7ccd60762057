"""What running a network means on any device: padding, tiles and strength."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from monai_softae.inference.tiles import run_in_tiles
from monai_softae.io.padding import find_padding
from monai_softae.networks.base import Part, Restorer


class Runner:
    """Applies a network to ``(batch, channels, height, width)`` arrays, all but their padding."""

    tile_side: int

    def __init__(self, network: Restorer, device: torch.device) -> None:
        self.device = device
        self.network = copy.deepcopy(network).to(device)
        self.forward: Callable[[Tensor, Tensor, Tensor | None], Tensor] = self.network

    def batch_size(self, height: int, width: int) -> int:
        """Return how many images a call should bring."""
        raise NotImplementedError

    def __call__(
        self, images: np.ndarray, padding: np.ndarray | None, strength: float
    ) -> np.ndarray:
        """Return the denoised images; ``padding`` is ``(batch, height, width)``."""
        raise NotImplementedError

    def _upload(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array)

    @torch.inference_mode()
    def _denoise(
        self, images: np.ndarray, padding: np.ndarray | None, strength: float, output: Tensor
    ) -> Tensor:
        """Fill ``output``, which is on the device, and return it."""

        def blend(before: Tensor, after: Tensor, valid: Tensor | None) -> Tensor:
            after = after if strength == 1 else torch.lerp(before, after, strength)
            return after if valid is None else torch.where(valid, after, before)

        def run(tile: Tensor, survey: Tensor, valid: Tensor | None, part: Part) -> Tensor:
            result = self.network.restore_part(tile, survey, valid, part)
            return blend(tile[..., *part], result, None if valid is None else valid[..., *part])

        pixels = np.require(images, np.float32, ["C", "W"])
        if not np.isfinite(pixels).all():
            raise ValueError("The image holds NaN or infinite values. Replace them first.")
        inputs = self._upload(pixels)
        if strength == 0:
            return output.copy_(inputs)
        ignored = np.stack([find_padding(image) for image in pixels])
        if padding is not None:
            ignored |= padding
        valid = self._upload(~ignored[:, None]) if ignored.any() else None
        survey, reach = self.network.survey(inputs, valid), self.network.reach
        if pixels[0, 0].size <= self.tile_side**2:
            return output.copy_(blend(inputs, self.forward(inputs, survey, valid), valid))
        return run_in_tiles(
            run, inputs, survey, valid, output=output, reach=reach, side=self.tile_side
        )
