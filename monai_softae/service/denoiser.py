"""Take quiet series from the spool through the pipeline."""

import errno
import faulthandler
import logging
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monai_softae.io.dicom import ALREADY_DENOISED
from monai_softae.io.jobs import list_jobs
from monai_softae.io.runs import run_job
from monai_softae.pipeline import Outcome, Settings
from monai_softae.service.spool import Spool

POLL_SECONDS = 0.05

_NOTHING_LOST = (ALREADY_DENOISED, "duplicate")
# Faults of the machine, which say nothing about the series.
_PASSING = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.EIO)]
_PAUSE_SECONDS = 5.0

log = logging.getLogger(__name__)


class _StoppedError(Exception):
    """Ends a series early, when the node stops."""


def denoise_forever(
    spool: Spool, settings: Settings, *, idle: float, stop: threading.Event
) -> None:
    """Denoise each series once it has been quiet for ``idle`` seconds, until ``stop`` is set."""
    while not stop.is_set():
        try:
            spool.release()
            if folder := spool.claim(idle=idle):
                _denoise(spool, folder, settings, stop)
            else:
                stop.wait(POLL_SECONDS)
        except _StoppedError:
            return
        except OSError as error:
            log.error("Denoising must wait: %s.", error.strerror or error)
            stop.wait(_PAUSE_SECONDS)


@contextmanager
def crashes_recorded(spool: Spool) -> Iterator[None]:
    """Set aside the series that crashed the process last time, and record any new crash.

    A series that makes a decoder crash would otherwise do so at every start. A kill or a power
    cut leaves no record, so the series that it interrupts is tried again.
    """
    record = spool.root / "crash.txt"
    if record.exists() and (trace := record.read_text(errors="replace")):
        for folder in spool.working.iterdir():
            _set_aside(spool, folder, list(folder.iterdir()), "the node crashed on it", trace)
    with record.open("w") as file:
        faulthandler.enable(file)
        try:
            yield
        finally:
            faulthandler.disable()


def _denoise(spool: Spool, folder: Path, settings: Settings, stop: threading.Event) -> None:
    def check_stop(_: int) -> None:
        if stop.is_set():
            raise _StoppedError

    started = time.monotonic()
    with tempfile.TemporaryDirectory(dir=spool.scratch) as output:
        try:
            plan = list_jobs(folder, output)
            outcomes = [run_job(job, settings.write, advance=check_stop) for job in plan.jobs]
            outcomes += plan.outcomes
        except (_StoppedError, OSError):
            raise
        except Exception as error:  # Whatever one series does, the others must go on.
            kind = type(error).__name__  # Its message might quote the images.
            outcomes = [Outcome(status="failed", source=folder, reason=kind, detail=repr(error))]
        failed = [one for one in outcomes if one.status == "failed"]
        for fault in _PASSING:
            if any(fault in one.reason for one in failed):
                raise OSError(fault)
        for one in outcomes:
            if one.target:
                spool.publish(one.target, folder.name)
                seconds = time.monotonic() - started
                log.info(
                    "Series %s: denoised %d slices in %.1f s.", folder.name, one.slices, seconds
                )
    skipped = [
        one for one in outcomes if one.status == "skipped" and one.reason not in _NOTHING_LOST
    ]
    if faults := failed or skipped:
        files = list(folder.iterdir()) if failed else [one.source for one in skipped]
        _set_aside(spool, folder, files, faults[0].reason, "\n".join(one.detail for one in faults))
    shutil.rmtree(folder)


def _set_aside(spool: Spool, folder: Path, files: list[Path], reason: str, detail: str) -> None:
    target = spool.set_aside(folder, files, f"{reason}\n\n{detail}")
    log.warning("Series %s: %d set aside in %s: %r", folder.name, len(files), target, reason)
