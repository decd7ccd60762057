"""Turn a user's scans, paired or not, into slices to train on and slices to hold back."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from torch import Tensor

from monai_softae.data.dose import SliceNoise, pixel_size
from monai_softae.data.layouts import dose_of
from monai_softae.data.pairs import NoPairsError, Pair, find_pairs, find_stacks
from monai_softae.data.patches import Patches
from monai_softae.data.spread import evenly_spread
from monai_softae.data.stacks import Stack, StoredSlice, to_hounsfield
from monai_softae.inference import find_padding
from monai_softae.io.dicom import Slice
from monai_softae.io.jobs import is_denoised_note
from monai_softae.io.volumes import open_volume, volume_suffix

MODES = ("pairs", "routine", "low")

_HELD_SHARE = 5  # One slice or patient in this many is held back.
_MOST_TRAINING_PIXELS, _MOST_HELD_PIXELS = 96 * 512**2, 12 * 512**2
# The share of its noise that a model trained on real pairs leaves in a quarter-dose scan, because
# the routine-dose target has it too. Asking for less would wipe out faint detail with it.
_NOISE_LEFT = 0.2
_NOISE_ADDED = 0.7

Images = TypeVar("Images", np.ndarray, Tensor)


@dataclass(frozen=True, kw_only=True)
class Source:
    """A slice on disk, with its full-dose partner if it has one."""

    patient: str
    kernel: str
    slice: StoredSlice
    pair: Pair | None = None


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A noisy slice and its target, in memory."""

    noisy: np.ndarray
    target: np.ndarray
    padding: np.ndarray

    def load(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the three arrays, as :class:`~monai_softae.data.patches.Patches` asks."""
        return self.noisy, self.target, self.padding


def find_sources(root: Path, mode: str | None, full_dose: Path | None) -> tuple[str, list[Source]]:
    """Return the mode, chosen from the names in ``root`` unless given, and the slices for it."""
    if mode not in (None, *MODES):
        raise ValueError(f"The mode must be one of {', '.join(MODES)}, got {mode!r}.")
    if full_dose and mode not in (None, "pairs"):
        raise ValueError(f"Mode {mode} takes no full-dose folder. Leave out one or the other.")
    if full_dose or mode == "pairs":
        return "pairs", _paired(root, full_dose)
    stacks = list(find_stacks(root)) or [(None, stack) for stack in _unnamed_volumes(root)]
    doses = {dose for dose, _ in stacks}
    if not stacks:
        raise ValueError(
            f"{root}: holds no CT slices to learn from. Choose DICOM CT series or volumes in HU "
            "that are not denoised."
        )
    if mode is None and {"low", "full"} <= doses:
        try:
            return "pairs", _paired(root, None)
        except NoPairsError as error:
            raise ValueError(f"{error} To use one dose, give --mode routine or low.") from error
    stated = doses - {None} or {dose_of(root.resolve().name)}
    mode = mode or ("routine" if "full" in stated else "low")
    other = "low" if mode == "routine" else "full"
    chosen = [stack for dose, stack in stacks if dose != other or doses == {other}]
    return mode, [
        Source(patient=stack.patient, kernel=stack.kernel, slice=one)
        for stack in chosen
        for one in stack.slices
    ]


def _paired(root: Path, full_dose: Path | None) -> list[Source]:
    return [
        Source(patient=pair.patient, kernel=pair.kernel, slice=pair.low, pair=pair)
        for pair in find_pairs(root, full_dose)
    ]


def _unnamed_volumes(root: Path) -> Iterator[Stack]:
    for _, stack in find_stacks(root, "low"):
        path = stack.slices[0].path
        if volume_suffix(path) and not is_denoised_note(open_volume(path).note):
            yield stack


def hold_back(sources: Sequence[Source]) -> tuple[list[Source], list[Source]]:
    """Return the slices to train on and those to judge by, a bounded number of each.

    Of five patients or more, every fifth is held back whole. Of fewer, each gives the middle
    fifth of its positions, in all of its series.
    """
    patients: dict[str, list[Source]] = defaultdict(list)
    for source in sources:
        patients[source.patient].append(source)
    training: list[Source] = []
    held: list[Source] = []
    for index, own in enumerate(patients.values()):
        if len(patients) >= _HELD_SHARE:
            (training if index % _HELD_SHARE else held).extend(own)
            continue
        located = [(_place(source.slice, order), source) for order, source in enumerate(own)]
        places = sorted({place for place, _ in located})
        count = round(len(places) / _HELD_SHARE)
        start = (len(places) - count) // 2
        gap = int(count >= 3)  # Neighbouring slices often overlap, and share their noise.
        middle = set(places[start : start + count])
        near = set(places[start - gap : start + count + gap])
        held += [source for place, source in located if place in middle]
        training += [source for place, source in located if place not in near]
    if not held:
        training, held = training[:-1], training[-1:]
    return _spread(training, _MOST_TRAINING_PIXELS), _spread(held, _MOST_HELD_PIXELS)


def _place(one: StoredSlice, order: int) -> float:
    return round(one.location, 1) if isinstance(one, Slice) and one.location is not None else order


def _spread(sources: list[Source], pixels: int) -> list[Source]:
    """Return evenly spaced slices, of about this many pixels in all."""
    total = sum(source.slice.shape[0] * source.slice.shape[1] for source in sources)
    return evenly_spread(sources, max(len(sources) * pixels // max(total, 1), 1))


def make_sample(
    source: Source, mode: str, *, dose: float, rng: np.random.Generator
) -> Sample | None:
    """Read a slice and, without a partner, add noise to it. Return None if it has no noise."""
    if source.pair:
        noisy, target, padding = source.pair.load()
    else:
        target, padding = source.slice.read()
        if volume_suffix(source.slice.path) == ".npy":
            target = to_hounsfield(source.slice.path, target, target)[0]
        padding = padding | find_padding(target)
        try:
            noise = SliceNoise(target, spacing=pixel_size(source.slice.spacing), padding=padding)
        except ValueError as error:
            raise ValueError(f"{source.slice.path}: {error}") from error
        noisy = target + (noise.added(dose, rng) if mode == "routine" else noise.twin(rng))
    if not (noisy != target)[~padding].any():
        return None
    return Sample(noisy=noisy, target=target, padding=padding)


def recorrupt(noisy: Images, scan: Images) -> tuple[Images, Images]:
    r"""Make an input and a target from a low-dose ``scan`` and a copy with twin noise added.

    With :math:`y` the scan and :math:`z` noise like its own, the noises of :math:`y + a z` and
    :math:`y - z / a` are uncorrelated, however the pixels correlate. So one is a fair target for
    the other (Recorrupted-to-Recorrupted; Pang et al., 2021).
    """
    twin = noisy - scan
    image, independent = scan + _NOISE_ADDED * twin, scan - twin / _NOISE_ADDED
    return image, independent + _NOISE_LEFT * (image - independent)


def recorrupt_sample(sample: Sample) -> Sample:
    """Return :func:`recorrupt` of a whole slice."""
    noisy, target = recorrupt(sample.noisy, sample.target)
    return replace(sample, noisy=noisy, target=target)


class RecorruptedPatches(Patches):
    """Batches that are recorrupted once cut, since cutting shifts the noise and flips its sign."""

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        for batch in super().__iter__():
            image, label = recorrupt(batch["image"], batch["label"])
            yield {**batch, "image": image, "label": label}
