"""Files in, files out: the one path behind the command, the bundle and the DICOM node.

:func:`denoise_files` is three steps, which front ends with a loop of their own call themselves:
:func:`.list_jobs`, :meth:`Settings.run` and :func:`.summarise`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
from pydicom import Dataset

from monai_softae.io.dicom import DENOISED, Derivation, Slice, derive_datasets
from monai_softae.io.jobs import Job, list_jobs
from monai_softae.io.results import write_result
from monai_softae.io.runs import Advance, run_jobs, summarise
from monai_softae.io.summary import DenoiseError, Outcome, Summary

if TYPE_CHECKING:
    import torch

    from monai_softae.inference import Model

__all__ = ["DenoiseError", "Outcome", "Settings", "Summary", "denoise_datasets", "denoise_files"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to denoise. The attributes are the arguments of :func:`denoise_files`."""

    model: str | PathLike[str] | Model | None = None
    strength: float = 1.0
    device: str | torch.device | None = None
    slice_axis: int | None = None
    overwrite: bool = False

    def load(self, kind: str) -> tuple[Model, Derivation]:
        """Return the model for a kind of job, and the record of what it does."""
        # Imported here, so that a wrong path is reported without waiting for torch.
        from monai_softae.inference import check_strength, load_model

        strength = abs(check_strength(self.strength))  # -0.0 must give the UIDs of 0.
        default = "image_softae" if kind == "picture" else "ldct_softae"
        model = load_model(default if self.model is None else self.model, self.device)
        return model, Derivation(
            label=DENOISED,
            description=f"Denoised by monai-softae with model {model.name} "
            f"({model.fingerprint[:12]}) at strength {strength}",
            key=f"{model.fingerprint} {strength}",
            number_offset=1000,
        )

    def run(self, jobs: Sequence[Job], *, progress: bool) -> Iterator[Outcome]:
        """Denoise the jobs in turn. A model that cannot be used is refused before the first."""
        for kind in {job.kind for job in jobs}:
            self.load(kind)
        return run_jobs(jobs, self.write, progress=progress)

    def write(self, job: Job, advance: Advance) -> bool:
        """Denoise one job, unless its result is there already; return whether it was written."""
        model, derivation = self.load(job.kind)
        if job.kind != "picture":
            model.require("ct")

        def function(images: np.ndarray, padding: np.ndarray | None, _: list[Slice]) -> np.ndarray:
            if model.domain == "ct" and images.ndim == 4 and images.shape[1] != 1:
                raise ValueError(f"is in colour, but {model.name} is for CT. Use image_softae.")
            result = model(images, strength=self.strength, padding=padding)
            advance(len(images))
            return result

        return write_result(
            job,
            function,
            derivation,
            batch_size=model.batch_size,
            slice_axis=self.slice_axis,
            overwrite=self.overwrite,
        )


def denoise_files(
    source: str | PathLike[str],
    target: str | PathLike[str],
    *,
    model: str | PathLike[str] | Model | None = None,
    strength: float = 1.0,
    device: str | torch.device | None = None,
    slice_axis: int | None = None,
    overwrite: bool = False,
    nifti: bool = False,
    progress: bool = False,
) -> Summary:
    """Denoise every CT series, volume or picture in a file or under a folder.

    Results that an earlier call finished are kept, so a second call completes the first.

    Args:
        source: A file or a folder. It is never changed.
        target: A folder, which gets a folder for each series and a file for each volume or
            picture. For a single result it may be the file.
        model: A bundle's name or folder, or a loaded model. By default pictures get
            ``image_softae`` and all else ``ldct_softae``.
        strength: From 0, the input, to 1, the model's output.
        device: By default a GPU where there is one.
        slice_axis: The axis across the slices of volume files, if geometry should not decide.
        overwrite: Replace results that were made from other input or with other settings.
        nifti: Write each DICOM series as a NIfTI file.
        progress: Show a progress bar.

    Returns:
        What became of each input.

    Raises:
        DenoiseError: If anything failed, once all else is done, or if there is nothing to do.
        OSError: If ``source`` or the model is missing.
        ValueError: If the model, the strength or the name of ``target`` cannot be used.
    """
    plan = list_jobs(source, target, nifti=nifti)
    settings = Settings(
        model=model, strength=strength, device=device, slice_axis=slice_axis, overwrite=overwrite
    )
    return summarise(plan, settings.run(plan.jobs, progress=progress))


def denoise_datasets(
    datasets: Iterable[Dataset],
    *,
    model: str | PathLike[str] | Model = "ldct_softae",
    strength: float = 1.0,
    device: str | torch.device | None = None,
) -> list[Dataset]:
    """Return the derived image of each CT data set, as :func:`denoise_files` would write it.

    The data sets may belong to any series. They are not changed, and nothing is written to disk.

    Args:
        datasets: CT or Enhanced CT images, with their pixels.
        model: A bundle's name or folder, or a loaded model.
        strength: From 0, the input, to 1, the model's output.
        device: By default a GPU where there is one.

    Raises:
        ValueError: If a data set is damaged, or is one that would be skipped as a file.
    """
    if isinstance(datasets, Dataset):
        raise TypeError("denoise_datasets takes a list of data sets: pass [dataset].")
    loaded, derivation = Settings(model=model, strength=strength, device=device).load("series")
    loaded.require("ct")
    return derive_datasets(
        datasets,
        lambda hu, padding, _: loaded(hu, strength=strength, padding=padding),
        derivation,
        batch_size=loaded.batch_size,
    )
