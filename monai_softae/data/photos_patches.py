"""Batches of training patches from photographs."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from monai_softae.data.patches import epoch_seed
from monai_softae.data.photos import Photos
from monai_softae.data.photos_noise import Degradation


class PhotoPatches:
    """One epoch of batches of ``image`` and ``label``. The seed and the epoch decide all of it.

    Patches are cut at random, flipped and transposed at random, and then spoilt.

    Args:
        photos: Clean pictures. One that is smaller than a patch is mirrored out to its size.
        degradation: Makes each ``image`` from its ``label``.
        steps: Batches in an epoch.
        batch_size: Patches in a batch.
        size: Side of a patch.
        resident: The most values in memory. Of a larger set, each epoch draws this many.
        seed: Seed of all the random choices.

    Attributes:
        epoch: The epoch to give next. The trainer sets it.
    """

    def __init__(
        self,
        photos: Photos,
        *,
        degradation: Degradation,
        steps: int = 250,
        batch_size: int = 8,
        size: int = 64,
        resident: int = 500_000_000,
        seed: int = 0,
    ) -> None:
        if min(batch_size, size) < 1:
            raise ValueError(f"batch_size and size must be 1 or more, got {batch_size} and {size}.")
        self.photos, self.degradation = photos, degradation
        self.steps, self.batch_size, self.size = steps, batch_size, size
        self.resident, self.seed = resident, seed
        self.epoch = 1
        self._bank: list[np.ndarray] = []

    def describe(self) -> str:
        """Say what the patches are made of."""
        return f"patches of {self.size} from {len(self.photos)} pictures, {self.degradation}"

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        if not len(self.photos):
            raise ValueError("There are no pictures to train on.")
        seed = epoch_seed(self.seed, self.epoch)
        if len(self._bank) < len(self.photos):
            self._fill(np.random.default_rng(seed))
        rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
        for _ in range(self.steps):
            chosen = rng.integers(len(self._bank), size=self.batch_size)
            label = torch.from_numpy(np.array([self._cut(self._bank[at], rng) for at in chosen]))
            yield {"image": self.degradation(label, generator), "label": label}

    def _fill(self, rng: np.random.Generator) -> None:
        self._bank, loaded, room = [], {}, self.resident
        for index in rng.permutation(len(self.photos)):
            photo = self.photos[index]
            missing = [(0, max(self.size - side, 0)) for side in photo.shape[1:]]
            loaded[index] = np.pad(photo, [(0, 0), *missing], mode="symmetric")
            room -= loaded[index].size
            if room <= 0:
                break
        self._bank = [loaded[index] for index in sorted(loaded)]

    def _cut(self, photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        places = [side - self.size + 1 for side in photo.shape[1:]]
        top, left, turns, mirrored = rng.integers([*places, 4, 2])
        patch = np.rot90(photo[:, top : top + self.size, left : left + self.size], turns, (1, 2))
        return patch[..., ::-1] if mirrored else patch
