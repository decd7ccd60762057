"""Work through a plan's jobs, so that a fault in one costs the others nothing."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from monai_softae.io.jobs import Job, Plan
from monai_softae.io.progress import progress_bar
from monai_softae.io.summary import DenoiseError, Outcome, Summary

Advance = Callable[[int], object]
"""Takes the number of slices that were just done."""

Write = Callable[[Job, Advance], bool]
"""Writes a job's target unless it is there already, and returns whether it wrote it."""


def run_jobs(jobs: Sequence[Job], write: Write, *, progress: bool) -> Iterator[Outcome]:
    """Run jobs one after another, under one progress bar if asked."""
    total = sum(job.slices for job in jobs)
    with progress_bar(total, "slice", show=progress and bool(jobs)) as bar:
        for job in jobs:
            end = bar.n + job.slices
            yield run_job(job, write, advance=bar.update)
            bar.update(end - bar.n)  # It was kept or failed, or its slices were miscounted.


def run_job(job: Job, write: Write, *, advance: Advance) -> Outcome:
    """Do one series, volume or picture. A fault in it is returned, not raised."""
    slices = 0

    def count(done: int) -> None:
        nonlocal slices
        slices += done
        advance(done)

    try:
        written = write(job, count)
    except (MemoryError, OSError, ValueError) as error:
        return _failure(job, error)
    return Outcome(
        status="done" if written else "kept",
        source=job.sources[0],
        kind=job.kind,
        target=job.target,
        slices=slices,
    )


def summarise(plan: Plan, outcomes: Iterable[Outcome]) -> Summary:
    """Return the summary of a plan, given the outcomes of its jobs.

    Raises:
        DenoiseError: If anything failed, or if the plan had no job.
    """
    summary = Summary((*outcomes, *plan.outcomes), time.monotonic() - plan.started, plan.label)
    if summary.having("failed"):
        raise DenoiseError(f"Not everything was {plan.label}.", summary)
    if not plan.jobs:
        cause = f"nothing in it can be {plan.label}" if plan.outcomes else "it holds no files"
        raise DenoiseError(
            f"{plan.source}: {cause}. Choose DICOM CT images, volumes (NIfTI, NRRD, MetaImage, "
            ".npy) or pictures (PNG, TIFF, JPEG).",
            summary,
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
