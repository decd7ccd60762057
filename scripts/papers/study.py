"""What the papers' tables share: the data, resumable training runs and remembered scores."""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

from monai_softae import bundle_path
from monai_softae.io.atomic import staged_file


@dataclass(frozen=True, kw_only=True)
class Study:
    """The part of the grid to run, and where. The command's help explains each field."""

    output: Path
    datasets: Mapping[str, Path | None]
    structures: Sequence[int]
    acts: Sequence[str]
    sigmas: Sequence[float]
    seeds: int
    schedule: str
    steps: int | None
    limit: int | None
    device: str | None

    def dataset(self, name: str) -> Path:
        """Return where a data set lies."""
        path = self.datasets[name]
        if path is None or not path.exists():
            raise FileNotFoundError(f"{path or name}: not found. Say where it is with --{name}.")
        return path

    def folder(self, run: str) -> Path:
        """Return the folder of a run. Runs of different lengths never share one."""
        return self.output / (self.schedule + (f"-{self.steps}" if self.steps else "")) / run

    def train(
        self, run: str, *, bundle: str, overlays: Sequence[str] = (), settings: Mapping[str, Any]
    ) -> Path:
        """Run a bundle's ``train.json``, or what is left of it, and return the trained bundle.

        Args:
            run: Names the run's folder.
            bundle: An installed bundle.
            overlays: Names of its other configs.
            settings: Values in place of the configs'.
        """
        folder = self.folder(run)
        shortened = {"epochs": 1, "steps": self.steps} if self.steps else {}
        workflow = ConfigWorkflow(
            [str(bundle_path(bundle) / "configs" / name) for name in ("train.json", *overlays)],
            workflow_type="train",
            **{**settings, **shortened, "output_dir": folder, "device": self.device},
        )
        print(f"Training {run}", flush=True)
        began = time.process_time()
        workflow.initialize()
        workflow.run()
        workflow.finalize()
        print(f"It took {time.process_time() - began:.0f} s of CPU time.", flush=True)
        return folder

    def remember(self, run: str, *, given: Any, measure: Callable[[], Any]) -> Any:
        """Return what ``measure`` gave for this run before, or else call it and keep its result.

        Args:
            run: Names the result.
            given: All else that the result depends on. If it has changed, so may the result.
            measure: Returns JSON's types.
        """
        folder = self.folder(run)
        path = folder.with_name(f"{folder.name}.json")
        given = json.loads(json.dumps([given, self.limit], default=str))
        if path.exists() and (saved := json.loads(path.read_bytes()))["given"] == given:
            return saved["result"]
        result = measure()
        path.parent.mkdir(parents=True, exist_ok=True)
        with staged_file(path) as staged:
            staged.write_text(json.dumps({"given": given, "result": result}), encoding="utf-8")
        return result


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
