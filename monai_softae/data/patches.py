"""Batches of training patches, cut on the device from a bank of slices."""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from monai_softae.data.restyle import LARGEST_PIXEL, blur, restyle
from monai_softae.data.shapes import chance, random_shapes
from monai_softae.inference import choose_device
from monai_softae.networks.base import Restorer

_CENTRES = 2048
_SHIFT = 8
_SIMULATED_SHARE = 0.4


class Example(Protocol):
    """A slice to learn from or to score."""

    def load(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the noisy image, the better one and the padding."""


def epoch_seed(seed: int, epoch: int) -> int:
    """Return a seed of its own for each epoch and each process, so that a resumed run agrees."""
    rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
    return int(np.random.SeedSequence([seed, epoch, rank]).generate_state(1)[0])


class _Bank:
    """Slices of any sizes, end to end in two tensors, with places worth cutting."""

    def __init__(
        self, examples: Sequence[Example], network: Restorer, device: torch.device
    ) -> None:
        columns: list[tuple[np.ndarray | Tensor, ...]] = []
        for index, example in enumerate(examples):
            noisy, clean, padding = example.load()
            noise = np.where(padding, 0, noisy - clean).astype(np.float32)
            clean = np.where(padding, -1024, clean).astype(np.float32)
            if not np.isfinite(noise).all():
                raise ValueError("A training slice holds NaN or infinite values.")
            interest = np.where((clean > -950) & (noise != 0), 1.0, 0.03).ravel()
            centres = np.random.default_rng(index).choice(
                clean.size, _CENTRES, p=interest / interest.sum()
            )
            with torch.no_grad():
                survey = network.survey(
                    torch.as_tensor(clean + noise, device=device)[None, None],
                    torch.as_tensor(~padding, device=device)[None, None],
                )
            variance = noise.ravel()[centres].var(keepdims=True)
            shape = np.array([clean.shape])
            columns.append((clean.ravel(), noise.ravel(), shape, centres[None], variance, survey))
        self.clean, self.noise, self.shapes, self.centres, self.variances, self.surveys = (
            torch.cat([torch.as_tensor(part, device=device) for part in column])
            for column in zip(*columns, strict=True)
        )
        areas = self.shapes.prod(1)
        self.starts = areas.cumsum(0) - areas

    def cut(self, plane: Tensor, slices: Tensor, centres: Tensor, side: int) -> Tensor:
        """Return ``(count, side, side)`` patches, mirrored where they cross a border."""
        shapes = self.shapes[slices][..., None]
        places = (centres[..., None] + torch.arange(side, device=plane.device) - side // 2) % (
            2 * shapes
        )
        rows, columns = torch.minimum(places, 2 * shapes - 1 - places).unbind(1)
        first = self.starts[slices, None] + rows * shapes[:, 1]
        return plane.take(first[:, :, None] + columns[:, None, :])


class Patches:
    """One epoch of training batches for CT. The seed and the epoch decide all of it.

    A pair's noise is its difference. It is given a random sign and a shift of up to 8 pixels,
    and is added back to the better image. Each batch is a dictionary of ``image``, ``label``,
    each pixel's ``weight``, the slices' ``survey``, and ``variance``, that of each patch's noise.

    Args:
        pairs: Real pairs, or anything else with their ``load``.
        network: Surveys each slice.
        device: Where the slices are kept and cut.
        simulated: More examples, which give 40% of the patches.
        steps: Batches in an epoch.
        batch_size: Patches in a batch.
        size: Side of a patch.
        shapes: The share of patches that get random dots, lines and shapes.
        emphasis: The extra weight, in the loss, of those shapes' finest parts.
        spare: If not 0, the label keeps the noise that outlasts a Gaussian blur of this many
            pixels. A network cannot tell that from a faint lesion, so it learns to leave both.
        variety: The share that are moved to another dose, kernel and pixel size.
        resident: The most slices of each kind in memory. Of more, each epoch draws this many.
        seed: Seed of all the random choices.

    Attributes:
        epoch: The epoch to give next. The trainer sets it.
    """

    def __init__(
        self,
        pairs: Sequence[Example],
        *,
        network: Restorer,
        device: torch.device | str | None = None,
        simulated: Sequence[Example] = (),
        steps: int = 250,
        batch_size: int = 8,
        size: int = 64,
        shapes: float = 1 / 3,
        emphasis: float = 0.0,
        spare: float = 0.0,
        variety: float = 0.0,
        resident: int = 256,
        seed: int = 0,
    ) -> None:
        self.kinds = [(pairs, 1 - _SIMULATED_SHARE), (simulated, _SIMULATED_SHARE)]
        self.network, self.device = network, choose_device(device)
        self.steps, self.batch_size, self.size = steps, batch_size, size
        self.shapes, self.variety, self.resident, self.seed = shapes, variety, resident, seed
        self.emphasis, self.spare = emphasis, spare
        self.epoch = 1
        self._bank: _Bank | None = None

    def describe(self) -> str:
        """Say how many slices there are."""
        return "{} real and {} simulated pairs".format(*(len(kind) for kind, _ in self.kinds))

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        seed = epoch_seed(self.seed, self.epoch)
        if self._bank is None or any(len(kind) > self.resident for kind, _ in self.kinds):
            self._fill(np.random.default_rng(seed))
        generator = torch.Generator(self.device).manual_seed(seed)
        for _ in range(self.steps):
            yield self._batch(generator)

    def _fill(self, rng: np.random.Generator) -> None:
        examples, odds = [], []
        for kind, share in self.kinds:
            chosen = sorted(rng.permutation(len(kind))[: self.resident])
            examples += [kind[index] for index in chosen]
            odds += [share / len(chosen) for _ in chosen]
        if not examples:
            raise ValueError("There are no slices to train on.")
        self._bank = None  # Free the old bank first.
        self._bank = _Bank(examples, self.network, self.device)
        self._odds = torch.tensor(odds, device=self.device) + 1e-12

    def _batch(self, generator: torch.Generator) -> dict[str, Tensor]:
        bank, count = self._bank, self.batch_size
        assert bank is not None

        def integers(low: int, high: int, *shape: int) -> Tensor:
            return torch.randint(low, high, shape, generator=generator, device=self.device)

        slices = torch.multinomial(self._odds, count, replacement=True, generator=generator)
        flat, widths = bank.centres[slices, integers(0, _CENTRES, count)], bank.shapes[slices, 1]
        centres = torch.stack([flat // widths, flat % widths], dim=1)
        side = math.ceil(self.size * LARGEST_PIXEL) + 6 if self.variety else self.size
        clean = bank.cut(bank.clean, slices, centres, side)
        noise = bank.cut(
            bank.noise, slices, centres + integers(-_SHIFT, _SHIFT + 1, count, 2), side
        )
        noise = noise * (2 * chance(0.5, (count, 1, 1), generator) - 1)
        if self.variety:
            clean, noise = restyle(
                clean, noise, size=self.size, share=self.variety, generator=generator
            )
        variance = noise.var((1, 2)) + 0.1 * bank.variances[slices] + 1e-6
        weight = torch.ones_like(clean)
        if self.shapes:
            # Sharp kernels are chosen to show fine detail, so it counts for more in their patches.
            # This ratio is about 0.5 for a body kernel, and 2 for white noise.
            sharpness = (noise.diff().var((1, 2)) / variance).clamp(0.5, 2)
            present = chance(self.shapes * sharpness, (count,), generator)
            shapes = present[:, None, None] * random_shapes(count, self.size, generator)
            clean = clean + variance.sqrt()[:, None, None] * shapes
            fine = (shapes - F.avg_pool2d(shapes, 5, stride=1, padding=2)).abs()
            weight = 1 + self.emphasis * sharpness[:, None, None] * (fine / 2).clamp(max=1).square()
        label = clean + blur(noise, self.spare) if self.spare else clean
        pair = torch.stack([clean + noise, label, weight])
        for turned in (lambda x: x.flip(-1), lambda x: x.flip(-2), lambda x: x.mT):
            pair = torch.where(integers(0, 2, count, 1, 1) == 1, turned(pair), pair)
        image, label, weight = pair.contiguous().unsqueeze(2)
        return {
            "image": image,
            "label": label,
            "weight": weight,
            "survey": bank.surveys[slices],
            "variance": variance,
        }
