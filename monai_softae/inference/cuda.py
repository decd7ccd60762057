"""Keep a GPU busy."""

import threading
import time
from collections import deque

import numpy as np
import torch
from torch import Tensor

from monai_softae.inference.devices import can_compile
from monai_softae.inference.runner import Runner
from monai_softae.networks.base import Restorer

# Compiling takes about this long, so a job that has run as long is likely to repay it.
_COMPILE_AFTER_SECONDS = 60.0
# Half precision errs in proportion to the strongest edge, which only metal takes past this.
_WIDEST_RANGE_IN_HALF = 6500.0
_BYTES_A_PIXEL = 2048  # Generous for the activations of any shipped network.
# cuDNN's flags belong to the whole process.
_LOCK = threading.Lock()


class CudaRunner(Runner):
    """Prepares and sends one batch while the GPU works on the one before."""

    def __init__(self, network: Restorer, device: torch.device) -> None:
        super().__init__(network, device)
        free, _ = torch.cuda.mem_get_info(device)
        self.pixels = min(free // 4 // _BYTES_A_PIXEL, 16 * 512 * 512)
        self.tile_side = max(int(self.pixels**0.5), 512)
        self.seconds = 0.0

    def batch_size(self, height: int, width: int) -> int:
        return 2 * self._step(height, width)

    def _step(self, height: int, width: int) -> int:
        return min(max(self.pixels // (height * width), 1), 1024)

    def _upload(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).pin_memory().to(self.device, non_blocking=True)

    def _start(
        self, images: np.ndarray, padding: np.ndarray | None, strength: float, *, half: bool
    ) -> tuple[Tensor, torch.cuda.Event]:
        """Queue a batch. The pinned tensor holds the result once the event has passed."""
        result = torch.empty(images.shape, dtype=torch.float32, device=self.device)
        with torch.autocast(self.device.type, torch.float16, enabled=half):
            self._denoise(images, padding, strength, result)
        return result.to("cpu", non_blocking=True), torch.cuda.current_stream().record_event()

    def __call__(
        self, images: np.ndarray, padding: np.ndarray | None, strength: float
    ) -> np.ndarray:
        output = np.empty(images.shape, np.float32)
        step = self._step(*images.shape[-2:])
        under_way: deque[tuple[slice, Tensor, torch.cuda.Event]] = deque()

        def start(part: slice, *, half: bool) -> tuple[Tensor, torch.cuda.Event]:
            declared = None if padding is None else padding[part]
            return self._start(images[part], declared, strength, half=half)

        def collect() -> None:
            part, result, done = under_way.popleft()
            done.synchronize()
            # Where there is next to no noise, edges in multiples of it overflow half precision.
            if not result.isfinite().all():
                result, done = start(part, half=False)
                done.synchronize()
            output[part] = result.numpy()

        # TensorFloat-32, cuDNN's default, rounds CT numbers to about 1 HU.
        exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        with _LOCK, exact, torch.cuda.device(self.device):
            is_long = self.seconds > _COMPILE_AFTER_SECONDS
            if is_long and self.forward is self.network and can_compile(self.device):
                self.forward = torch.compile(self.network, dynamic=True)
            began = time.perf_counter()
            for first in range(0, len(images), step):
                part = slice(first, first + step)
                span = float(images[part].max()) - float(images[part].min())
                half = self.network.bears_half and span <= _WIDEST_RANGE_IN_HALF
                under_way.append((part, *start(part, half=half)))
                if len(under_way) > 1:
                    collect()
            while under_way:
                collect()
            self.seconds += time.perf_counter() - began
        return output
