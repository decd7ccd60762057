"""The thin MONAI engines that ``inference.json`` and ``evaluate.json`` run."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from pathlib import Path
from typing import Any, Protocol

from monai.data import Dataset
from monai.engines import Evaluator
from tqdm import tqdm

from monai_softae.inference import choose_device
from monai_softae.io.atomic import check_free
from monai_softae.io.jobs import list_jobs
from monai_softae.io.runs import summarise
from monai_softae.pipeline import Settings
from monai_softae.quality.results import Results


class _Stepper(Evaluator):
    """An engine whose steps are those of a loop that the package has anyway."""

    def __init__(self, count: int, device: Any, val_handlers: Sequence[Any] | None) -> None:
        super().__init__(device, range(count), val_handlers=val_handlers, decollate=False)
        self.logger.disabled = True  # Ignite would log each error that is about to be raised.

    def _iteration(self, engine: Evaluator, batchdata: Any) -> Any:
        self._outputs.append(next(self._steps))
        return self._outputs[-1]

    def _step_through(self, steps: Iterable[Any], global_epoch: int) -> list[Any]:
        self._steps, self._outputs = iter(steps), list[Any]()
        if self.state.epoch_length:
            super().run(global_epoch)
        return [*self._outputs, *self._steps]  # Running the loop out closes its progress bar.


class Jobs(Dataset):
    """The series, volumes and pictures under ``source``. With no source it stands for the demo."""

    def __init__(self, source: str | Path | None, target: str | Path | None) -> None:
        if source is not None and target is None:
            raise ValueError("Give --output, the folder for the results.")
        self.target = target
        self.plan = None if source is None or target is None else list_jobs(source, target)
        super().__init__(self.plan.jobs if self.plan else [])


class Denoising(_Stepper):
    """An engine whose step hands one job to the pipeline. ``state.summary`` has the result.

    Args:
        jobs: What to denoise.
        settings: How.
        val_handlers: MONAI or ignite handlers. Each step's output is the job's outcome.
    """

    def __init__(
        self, jobs: Jobs, settings: Settings, val_handlers: Sequence[Any] | None = None
    ) -> None:
        super().__init__(len(jobs), choose_device(settings.device), val_handlers)
        self.jobs, self.settings = jobs, settings

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        """Denoise all the jobs and print the summary, or run the demo."""
        plan, settings = self.jobs.plan, self.settings
        if plan is None:
            from monai_softae.demo import run_demo

            self.state.summary = run_demo(
                self.jobs.target or "softae-demo",
                model=settings.model or "ldct_softae",
                strength=settings.strength,
                device=settings.device,
                overwrite=settings.overwrite,
            )
        else:
            outcomes = self._step_through(settings.run(plan.jobs, progress=True), global_epoch)
            self.state.summary = summarise(plan, outcomes)
        print(self.state.summary)


class _Scorer(Protocol):
    def accumulate(self, dataset: Any) -> Iterator[Results]: ...


class Scoring(_Stepper):
    """An engine whose step scores one pair or picture. ``state.output`` has the scores so far.

    Args:
        dataset: What to score.
        scorer: A :class:`.Scorer` for CT pairs, or a :class:`.PhotoScorer` for pictures.
        output: A file for the scores as JSON.
        overwrite: Replace that file if it exists.
        val_handlers: MONAI or ignite handlers.
    """

    def __init__(
        self,
        dataset: Sized,
        scorer: _Scorer,
        *,
        output: str | Path | None = None,
        overwrite: bool = False,
        val_handlers: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(len(dataset), "cpu", val_handlers)
        self.dataset, self.scorer = dataset, scorer
        self.output, self.overwrite = output and Path(output).expanduser(), overwrite

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        """Score everything, print the table, and write the JSON."""
        if self.output:
            check_free(self.output, overwrite=self.overwrite)
        steps = self.scorer.accumulate(self.dataset)
        bar = tqdm(steps, total=len(self.dataset), leave=False, disable=None)
        *_, results = self._step_through(bar, global_epoch)
        print(results)
        if self.output:
            results.save(self.output)
