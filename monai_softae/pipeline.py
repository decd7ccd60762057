"""Files in, files out: the one path behind the command, the bundle and the DICOM node.

:func:`denoise_files` is three steps, which front ends with a loop of their own call themselves:
:func:`list_jobs`, :func:`run_job` for each job, and :func:`summarise`.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
from pydicom import Dataset
from tqdm import tqdm

from monai_softae.io.dicom import DENOISED, Derivation, derive_datasets
from monai_softae.io.jobs import Job, Plan, list_jobs
from monai_softae.io.results import write_result
from monai_softae.io.summary import DenoiseError, Outcome, Summary

if TYPE_CHECKING:
    import torch

    from monai_softae.inference import Model

__all__ = [
    "DenoiseError",
    "Job",
    "Outcome",
    "Plan",
    "Settings",
    "Summary",
    "denoise_datasets",
    "denoise_files",
    "list_jobs",
    "run_job",
    "run_jobs",
    "summarise",
]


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
    return summarise(plan, run_jobs(plan.jobs, settings, progress=progress))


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


def run_jobs(jobs: Sequence[Job], settings: Settings, *, progress: bool) -> Iterator[Outcome]:
    """Run jobs one after another, under one progress bar if asked."""
    for kind in {job.kind for job in jobs}:
        settings.load(kind)
    total = sum(job.slices for job in jobs)
    interval = 0.1 if sys.stderr and sys.stderr.isatty() else 30  # A log needs few updates.
    with tqdm(
        total=total, unit="slice", mininterval=interval, disable=not (progress and jobs)
    ) as bar:
        for job in jobs:
            end = bar.n + job.slices
            yield run_job(job, settings, progress=bar.update)
            bar.update(end - bar.n)  # It was kept or failed, or its slices were miscounted.


def run_job(
    job: Job, settings: Settings, *, progress: Callable[[int], object] | None = None
) -> Outcome:
    """Denoise one series, volume or picture. A fault in it is returned, not raised.

    Args:
        job: One of a plan's jobs.
        settings: How to denoise.
        progress: Called with the number of slices that were just denoised.
    """
    model, derivation = settings.load(job.kind)
    source, slices = job.sources[0], 0

    def function(images: np.ndarray, padding: np.ndarray | None) -> np.ndarray:
        nonlocal slices
        shape = images.shape
        if job.kind == "picture" and model.domain == "ct":
            if shape[1] != 1:
                raise ValueError(f"is in colour, but {model.name} is for CT. Use image_softae.")
            images = images[:, 0]
        result = model(images, strength=settings.strength, padding=padding)
        slices += len(images)
        if progress:
            progress(len(images))
        return result.reshape(shape)

    try:
        if job.kind != "picture":
            model.require("ct")
        written = write_result(
            job,
            function,
            derivation,
            batch_size=model.batch_size,
            slice_axis=settings.slice_axis,
            overwrite=settings.overwrite,
        )
    except (MemoryError, OSError, ValueError) as error:
        return _failure(job, error)
    return Outcome(
        status="done" if written else "kept",
        source=source,
        kind=job.kind,
        target=job.target,
        slices=slices,
    )


def summarise(plan: Plan, outcomes: Iterable[Outcome]) -> Summary:
    """Return the summary of a plan, given the outcomes of its jobs.

    Raises:
        DenoiseError: If anything failed, or if the plan had no job.
    """
    summary = Summary((*outcomes, *plan.outcomes), time.monotonic() - plan.started)
    if summary.having("failed"):
        raise DenoiseError("Not everything was denoised. The same call does what is left.", summary)
    if not plan.jobs:
        cause = "nothing in it can be denoised" if plan.outcomes else "it holds no files"
        raise DenoiseError(
            f"{plan.source}: {cause}. Choose DICOM CT images, volumes or pictures.", summary
        )
    return summary


def _failure(job: Job, error: Exception) -> Outcome:
    source, message = job.sources[0], str(error)
    folders = {path.parent for path in (*job.sources, job.target)}
    if isinstance(error, MemoryError):
        message = f"{source}: does not fit in memory. Free some, or split the file."
    elif isinstance(error, OSError) and error.filename in map(str, job.sources):
        message = f"{source}: cannot be read ({error.strerror})."
    elif isinstance(error, OSError) and error.errno:
        message = f"{job.target}: could not be made ({error.strerror}). Mend that and run again."
    elif not any(str(path) in message for path in (*job.sources, job.target.name)):
        message = f"{source}: {message}"
    return Outcome.failed(source, message, kind=job.kind, folders=folders)
