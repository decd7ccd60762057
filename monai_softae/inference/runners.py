"""Run one network on batches of images, in the way that suits each kind of device."""

import copy
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from monai_softae.inference.cpu import keep_freed_memory, run_side_by_side, worker_count
from monai_softae.inference.devices import can_compile
from monai_softae.inference.padding import find_padding
from monai_softae.inference.tiles import run_in_tiles
from monai_softae.networks.base import Restorer

_SLICE = 512 * 512
# Compiling takes about this long, so a job that has run as long is likely to repay it.
_COMPILE_AFTER_SECONDS = 60.0


class Runner:
    """Applies a network to ``(batch, channels, height, width)`` arrays, leaving padding as it is."""

    tile_side: int

    def __init__(self, network: Restorer, device: torch.device) -> None:
        self.device = device
        self.network = copy.deepcopy(network).for_inference().to(device)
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
        self, images: np.ndarray, padding: np.ndarray | None, part: slice, strength: float
    ) -> Tensor:
        pixels = np.require(images[part], np.float32, ["C", "W"])
        if not np.isfinite(pixels).all():
            raise ValueError("The image holds NaN or infinite values. Replace them first.")
        inputs = self._upload(pixels)
        if strength == 0:
            return inputs
        ignored = np.stack([find_padding(image) for image in pixels])
        if padding is not None:
            ignored |= padding[part]
        valid = self._upload(~ignored[:, None]) if ignored.any() else None
        survey = self.network.survey(inputs, valid)
        outputs = run_in_tiles(
            self.forward, inputs, survey, valid, reach=self.network.reach, side=self.tile_side
        )
        if strength != 1:
            outputs = torch.lerp(inputs, outputs, strength)
        return outputs if valid is None else torch.where(valid, outputs, inputs)


class CpuRunner(Runner):
    """Gives each core an image of its own."""

    # 16 channels of such a tile just fit the largest block that the allocator reuses.
    tile_side = 720

    def __init__(self, network: Restorer, device: torch.device) -> None:
        super().__init__(network, device)
        keep_freed_memory()

    def batch_size(self, height: int, width: int) -> int:
        return worker_count() * min(max(4 * _SLICE // (height * width), 1), 32)

    def __call__(
        self, images: np.ndarray, padding: np.ndarray | None, strength: float
    ) -> np.ndarray:
        output = np.empty(images.shape, np.float32)
        area = images.shape[-2] * images.shape[-1]
        # Alone, a slice gets the same bits whatever came with it. Only thumbnails share a call.
        step = 1 if area > 32 * 32 else 64

        def work(start: int) -> None:
            part = slice(start, start + step)
            output[part] = self._denoise(images, padding, part, strength).numpy()

        run_side_by_side(work, range(0, len(images), step))
        return output


class CudaRunner(Runner):
    """Prepares and sends one batch while the GPU works on the one before."""

    tile_side = 2048

    def __init__(self, network: Restorer, device: torch.device) -> None:
        super().__init__(network, device)
        # A quarter of the free memory, at a generous 2 kB of activations a pixel.
        self.pixels = min(torch.cuda.mem_get_info(device)[0] // 4 // 2048, 32 * _SLICE)
        self.tile_side = min(self.tile_side, max(int(self.pixels**0.5), 512))
        self.seconds = 0.0

    def batch_size(self, height: int, width: int) -> int:
        return 2 * self._step(height, width)

    def _step(self, height: int, width: int) -> int:
        return min(max(self.pixels // (height * width), 1), 1024)

    def _upload(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).pin_memory().to(self.device, non_blocking=True)

    def __call__(
        self, images: np.ndarray, padding: np.ndarray | None, strength: float
    ) -> np.ndarray:
        is_long = self.seconds > _COMPILE_AFTER_SECONDS
        if is_long and self.forward is self.network and can_compile(self.device):
            self.forward = torch.compile(self.network, dynamic=True)
        began = time.perf_counter()
        output = np.empty(images.shape, np.float32)
        step = self._step(*images.shape[-2:])
        under_way: list[tuple[slice, Tensor, torch.cuda.Event]] = []

        def collect() -> None:
            part, result, done = under_way.pop(0)
            done.synchronize()
            output[part] = result.numpy()

        with torch.cuda.device(self.device):
            for start in range(0, len(images), step):
                part = slice(start, start + step)
                result = self._denoise(images, padding, part, strength).to("cpu", non_blocking=True)
                under_way.append((part, result, torch.cuda.current_stream().record_event()))
                if len(under_way) > 1:
                    collect()
            while under_way:
                collect()
        self.seconds += time.perf_counter() - began
        return output
