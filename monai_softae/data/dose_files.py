"""Write DICOM series as they would look at a lower dose."""

import hashlib
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path

import numpy as np
from tqdm import tqdm

from monai_softae.data.dose import SliceNoise, check_dose, pixel_size
from monai_softae.inference.padding import find_padding
from monai_softae.io.dicom import Derivation, Series, Slice, derive_series, examine, group_series
from monai_softae.io.summary import Outcome
from monai_softae.io.walk import list_files


def simulate_files(
    source: str | PathLike[str],
    target: str | PathLike[str],
    *,
    dose: float,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = False,
) -> list[Outcome]:
    """Add the noise of a lower dose to every DICOM CT series in a file or under a folder.

    A series that fails does not stop the others. Series that an earlier call finished are kept.

    Args:
        source: A file or a folder. It is never changed.
        target: A folder, which gets a folder for each derived series.
        dose: The new dose, as a fraction of the source's.
        seed: With each image's UID it decides the noise.
        overwrite: Replace series that were made with another dose or seed.
        progress: Show a progress bar.

    Returns:
        What became of each series, and of each other file.

    Raises:
        ValueError: If the dose is out of range, or there is no CT series.
    """
    dose = check_dose(dose)
    source, target = Path(source).expanduser(), Path(target).expanduser()
    if target.is_file():
        raise NotADirectoryError(f"{target}: is a file, not a folder. Choose another output.")
    scan = group_series(map(examine, list_files(source, exclude=target)))
    if not (scan.series or scan.damaged):
        reasons = "; ".join(sorted(set(scan.skipped.values()))) or "no files"
        raise ValueError(f"{source}: holds no CT series ({reasons}). Choose DICOM CT images.")
    derivation = Derivation(
        label="simulated",
        description=f"Simulated low dose, not for diagnosis: noise of {100 * dose:g}% of the "
        f"source's dose added by monai-softae with seed {seed}",
        key=f"{dose} {seed}",
        number_offset=2000,
    )

    def outcomes(advance: Callable[[int], object]) -> Iterator[Outcome]:
        for series in scan.series:
            first = next(iter(series.files), source)
            try:
                folder, written = derive_series(
                    series,
                    target,
                    _NoiseAdder(series, dose=dose, seed=seed),
                    derivation,
                    batch_size=lambda height, width: 1,
                    overwrite=overwrite,
                    progress=advance,
                )
            except (OSError, ValueError) as error:
                yield Outcome.failed(first, str(error), kind="series")
            else:
                yield Outcome(
                    status="done" if written else "kept",
                    source=first,
                    kind="series",
                    target=folder,
                    slices=len(series.slices) * written,
                )

    total = sum(len(series.slices) for series in scan.series)
    with tqdm(total=total, unit="slice", disable=None if progress else True) as bar:
        return [
            *outcomes(bar.update),
            *(Outcome.skipped(path, reason) for path, reason in scan.skipped.items()),
            *(Outcome.failed(path, message) for path, message in scan.damaged.items()),
        ]


class _NoiseAdder:
    """Adds noise to the slices of one series, and refuses a series that has none to go by."""

    def __init__(self, series: Series, *, dose: float, seed: int) -> None:
        self.dose, self.seed = dose, seed
        self.left, self.found = len(series.slices), False

    def __call__(self, hu: np.ndarray, padding: np.ndarray, slices: list[Slice]) -> np.ndarray:
        result = np.stack([self._add(*each) for each in zip(hu, padding, slices, strict=True)])
        self.left -= len(slices)
        if not (self.left or self.found):
            raise ValueError(
                f"{slices[0].path}: its series has no noise from which to tell its dose. "
                "Choose a real scan."
            )
        return result

    def _add(self, hu: np.ndarray, padding: np.ndarray, one: Slice) -> np.ndarray:
        try:
            noise = SliceNoise(
                hu, spacing=pixel_size(one.spacing), padding=padding | find_padding(hu)
            )
        except ValueError as error:
            raise ValueError(f"{one.path}: {error}") from error
        self.found |= noise.found
        digest = hashlib.sha256(f"{self.seed} {one.uid} {one.frame}".encode()).digest()
        return hu + noise.added(self.dose, np.random.default_rng(list(digest)))
