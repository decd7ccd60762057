"""What the bundles' configs call: thin MONAI engines over the pipeline and the scores."""

import inspect
import sys
import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow
from monai.data import Dataset
from monai.engines import Evaluator

from monai_softae import pipeline
from monai_softae.inference import choose_device
from monai_softae.inference.bundles import DEFINITION_FILE, find_bundle

_PATHS = ("input", "output", "dataset_dir", "full_dose_dir", "output_dir", "bundle_root")
_MONAI_FLAGS = (
    *inspect.signature(ConfigWorkflow).parameters,
    *("args_file", "config", "workflow_name"),
)


class Workflow(ConfigWorkflow):
    """Runs a bundle's ``inference.json``, given only the bundle.

    Args:
        config: The bundle's folder or name.
        override: Values in place of the config's, such as ``input`` and ``output``.
    """

    def __init__(self, config: str | PathLike[str], **override: Any) -> None:
        _tell_errors_plainly()
        config_file = str(find_bundle(str(config)) / DEFINITION_FILE)
        super().__init__(config_file, **{"workflow_type": "infer", **override})


def _running() -> ConfigWorkflow:
    """Return the workflow that is resolving a config. MONAI has no other way to ask for it."""
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(workflow := frame.f_locals.get("self"), ConfigWorkflow):
            return workflow
        frame = frame.f_back
    raise ValueError("Outside a ConfigWorkflow, set bundle_root to the bundle's folder.")


def running_bundle() -> Path:
    """Return the folder of the config being run, so that a copied bundle uses its own weights."""
    return _running().config_root_path.resolve().parent


def _is_command() -> bool:
    """Say whether this process is ``python -m monai.bundle``."""
    return getattr(sys.modules["__main__"].__spec__, "name", "") == "monai.bundle.__main__"


def _tell_errors_plainly() -> None:
    """In MONAI's command, print the cause of an expected failure in place of its tracebacks."""

    def tell(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        cause = error
        while type(cause) is RuntimeError and cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, OSError | ValueError):
            print(f"softae: {cause}", file=sys.stderr)
        else:
            sys.__excepthook__(kind, error, trace)

    if _is_command():
        sys.excepthook = tell
        # pydicom's warnings quote values from the files.
        warnings.filterwarnings("ignore", module="pydicom")


def _typed_flags() -> dict[str, str]:
    """Return MONAI's command line as it was typed, before Fire read its values as Python."""
    words = sys.argv[1:] if _is_command() else []
    flags = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            flags[name.replace("-", "_")] = value if equals else following
    return flags


def check_arguments(required: Sequence[str] = ()) -> None:
    """Refuse what MONAI lets pass: a misspelt or missing flag, and a path that it has changed.

    Args:
        required: The entries that must be given.
    """
    _tell_errors_plainly()
    workflow, typed = _running(), _typed_flags()
    config: Any = workflow.parser.config
    if "help" in typed:
        raise ValueError("For help, read docs/README.md in the bundle, or run softae --help.")
    known = set(_MONAI_FLAGS)
    for path in workflow.config_root_path.glob("*.json"):
        if path.name != "metadata.json":
            known.update(ConfigParser.load_config_file(path))
    for name in typed:
        if name not in known and "::" not in name and "#" not in name:
            raise ValueError(f"--{name}: this bundle has no such option. Check its spelling.")
    for name in _PATHS:
        value = config.get(name)
        if name in required and value is None:
            raise ValueError(f"Give --{name}.")
        changed = name in typed and typed[name] != value
        if changed or (isinstance(value, str) and "::" in value):
            raise ValueError(
                f"--{name}: MONAI reads {typed.get(name, value)!r} as {value!r}. Start the path "
                "with ./ or, if it holds a #, rename it. The softae command takes any path."
            )


class Jobs(Dataset):
    """The series, volumes and pictures under ``source``. With no source it stands for the demo."""

    def __init__(self, source: str | Path | None, target: str | Path | None) -> None:
        if source is not None and target is None:
            raise ValueError("Give --output, the folder for the results.")
        self.target = target
        self.plan = None if source is None or target is None else pipeline.list_jobs(source, target)
        super().__init__(self.plan.jobs if self.plan else [])


class Denoising(Evaluator):
    """An engine whose step hands one job to the pipeline. ``state.summary`` has the result.

    Args:
        jobs: What to denoise.
        settings: How.
        val_handlers: MONAI or ignite handlers. Each step's output is the job's outcome.
    """

    def __init__(
        self, jobs: Jobs, settings: pipeline.Settings, val_handlers: Sequence[Any] | None = None
    ) -> None:
        super().__init__(
            device=choose_device(settings.device),
            val_data_loader=jobs.data,
            val_handlers=val_handlers,
            decollate=False,
        )
        self.jobs, self.settings = jobs, settings
        self.logger.disabled = True  # Ignite would log each error that is about to be raised.

    def _iteration(self, engine: Evaluator, batchdata: Any) -> Any:
        self._done.append(next(self._outcomes))
        return self._done[-1]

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
            self._done: list[pipeline.Outcome] = []
            self._outcomes = pipeline.run_jobs(plan.jobs, settings, progress=True)
            if plan.jobs:
                super().run(global_epoch)
            # Running the generator out closes its progress bar.
            self.state.summary = pipeline.summarise(plan, [*self._done, *self._outcomes])
        print(self.state.summary)
