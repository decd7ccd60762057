"""Write DICOM series as they would look at a lower dose."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from os import PathLike

import numpy as np

from monai_softae.data.dose import SliceNoise, check_dose, pixel_size
from monai_softae.io.dicom import Derivation, Slice, examine
from monai_softae.io.jobs import Job, list_jobs
from monai_softae.io.padding import find_padding
from monai_softae.io.results import write_result
from monai_softae.io.runs import Advance, run_jobs, summarise
from monai_softae.io.summary import Summary

_WORKERS = min(os.cpu_count() or 1, 4)


def simulate_files(
    source: str | PathLike[str],
    target: str | PathLike[str],
    *,
    dose: float,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = False,
) -> Summary:
    """Add the noise of a lower dose to every DICOM CT series in a file or under a folder.

    A series that fails does not stop the others. Series that an earlier call finished are kept.

    Args:
        source: A file or a folder. It is never changed.
        target: A folder, which gets a folder for each derived series. For a single series it
            may be a NIfTI file.
        dose: The new dose, as a fraction of the source's.
        seed: With each image's UID it decides the noise.
        overwrite: Replace series that were made with another dose or seed.
        progress: Show a progress bar.

    Returns:
        What became of each series, and of each other file.

    Raises:
        ValueError: If the dose is out of range, if there is no CT series, or if one failed.
    """
    dose = check_dose(dose)
    derivation = Derivation(
        label="simulated",
        description=f"Simulated low dose, not for diagnosis: noise of {100 * dose:g}% of the "
        f"source's dose added by monai-softae with seed {seed}",
        key=f"{dose} {seed}",
        number_offset=2000,
    )
    plan = list_jobs(
        source, target, label=derivation.label, identify_all=lambda paths: map(examine, paths)
    )
    if not plan.jobs and all(one.status == "skipped" for one in plan.outcomes):
        reasons = "; ".join(sorted({one.reason for one in plan.outcomes})) or "no files"
        raise ValueError(f"{source}: holds no CT series ({reasons}). Choose DICOM CT images.")

    def write(job: Job, advance: Advance) -> bool:
        return write_result(
            job,
            _NoiseAdder(job.slices, advance, dose=dose, seed=seed),
            derivation,
            batch_size=lambda height, width: 2 * _WORKERS,
            slice_axis=None,
            overwrite=overwrite,
        )

    return summarise(plan, run_jobs(plan.jobs, write, progress=progress))


class _NoiseAdder:
    """Adds noise to the slices of one series, and refuses a series that has none to go by."""

    def __init__(self, count: int, advance: Advance, *, dose: float, seed: int) -> None:
        self.advance, self.dose, self.seed = advance, dose, seed
        self.left, self.found = count, False

    def __call__(
        self, hu: np.ndarray, padding: np.ndarray | None, slices: list[Slice]
    ) -> np.ndarray:
        assert padding is not None
        with ThreadPoolExecutor(_WORKERS) as pool:
            result = np.stack(list(pool.map(self._add, hu, padding, slices)))
        self.left -= len(slices)
        self.advance(len(slices))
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
        if noise.found:
            self.found = True
        digest = hashlib.sha256(f"{self.seed} {one.uid} {one.frame}".encode()).digest()
        return hu + noise.added(self.dose, np.random.default_rng(list(digest)))
