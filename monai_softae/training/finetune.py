"""Adapt a CT model to a user's own scans, and write it as a bundle if it got no worse."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from monai_softae.data.dose import check_dose
from monai_softae.data.patches import Patches
from monai_softae.inference import Model, load_model
from monai_softae.io.atomic import staged_folder
from monai_softae.training.engine import Trainer
from monai_softae.training.finetune_data import (
    RecorruptedPatches,
    Sample,
    Source,
    find_sources,
    hold_back,
    make_sample,
    recorrupt_sample,
)
from monai_softae.training.finetune_report import Report, WorseModelError, measure
from monai_softae.training.outputs import write_bundle
from monai_softae.training.progress import Progress
from monai_softae.training.soap import Soap

# Without these, the quickest way to a lower loss is to give up fine detail and faint contrast.
KEEP_DETAIL: dict[str, Any] = {"emphasis": 1.0, "spare": 3.5}


def finetune(
    source: str | PathLike[str],
    bundle: str | PathLike[str],
    *,
    model: str | PathLike[str] | Model = "ldct_softae",
    mode: str | None = None,
    full_dose: str | PathLike[str] | None = None,
    dose: float = 0.25,
    steps: int = 500,
    learning_rate: float = 1e-3,
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: bool = False,
) -> Report:
    """Fine-tune ``model`` on the scans under ``source``, and write the new ``bundle``.

    Args:
        source: DICOM CT series or volumes in HU. They are never changed.
        bundle: A new or empty folder.
        model: The CT bundle to start from, by name or folder.
        mode: ``"pairs"``; ``"routine"``, which simulates a lower dose; or ``"low"``, which learns
            from the scans as they are. By default the doses that folders and series are named by
            decide, and scans of no stated dose get ``"low"``.
        full_dose: The full-dose partners of ``source``, if they lie elsewhere.
        dose: In mode ``"routine"``, the dose to simulate, as a fraction of the scans'.
        steps: Training steps, each of 8 patches.
        learning_rate: Its peak.
        seed: Decides the patches and the simulated noise.
        device: By default a GPU where there is one.
        progress: Show progress bars.

    Raises:
        WorseModelError: If the model got worse on the held-back slices. Nothing is written.
    """
    source, bundle = Path(source).expanduser(), Path(bundle).expanduser()
    if check_dose(dose) == 1 or steps < 1 or seed < 0 or not 0 < learning_rate < np.inf:
        raise ValueError(
            "The dose must be below 1, the steps and the learning rate above 0, and the seed 0 or "
            f"more; got {dose}, {steps}, {learning_rate} and {seed}."
        )
    if bundle.exists() and (bundle.is_file() or any(bundle.iterdir())):
        raise FileExistsError(f"{bundle}: exists already. Choose a new folder for the bundle.")
    start = load_model(model, device).require("ct")
    mode, sources = find_sources(source, mode, Path(full_dose).expanduser() if full_dose else None)
    chosen, held_sources = hold_back(sources)
    rng = np.random.default_rng(seed)

    def read(sources: Sequence[Source], name: str) -> list[Sample]:
        bar = tqdm(sources, name, unit="slice", leave=False, disable=None if progress else True)
        return [sample for one in bar if (sample := make_sample(one, mode, dose=dose, rng=rng))]

    training, held = read(chosen, "reading"), read(held_sources, "holding back")
    if not (training and held):
        raise ValueError(
            f"{source}: has too few slices with noise in them, to train on and to hold back. "
            "Give more scans, best a whole series or several."
        )
    if mode == "low":
        held = [recorrupt_sample(sample) for sample in held]

    # Staged before training, so that a folder that cannot be written wastes no time.
    with staged_folder(bundle.resolve()) as stage:
        network = start.network()
        patches = RecorruptedPatches if mode == "low" else Patches
        Trainer(
            network=network,
            dataset=patches(
                training,
                network=network,
                device=start.device,
                steps=steps,
                seed=seed,
                **KEEP_DETAIL,
            ),
            max_epochs=1,
            optimizer=Soap,
            learning_rate=learning_rate,
            device=start.device,
            train_handlers=[Progress()] if progress else None,
            amp=False,  # Not every network bears it, and the run is short.
        ).run()
        report = Report(
            bundle=bundle,
            start=start.name,
            mode=mode,
            steps=steps,
            trained_on=len(training),
            held_back=len(held),
            before=measure(start.network(), held, mode=mode, device=start.device),
            after=measure(network, held, mode=mode, device=start.device),
        )
        if report.faults():
            raise WorseModelError(report)
        name = bundle.resolve().name
        simulated = f", simulated dose {dose}" if mode == "routine" else ""
        card = (
            f"# {name}\n\n{report}\n\nStarting weights {start.fingerprint[:12]}, learning rate "
            f"{learning_rate}, seed {seed}{simulated}.\n\nIt is untested beyond those slices, and "
            f"may do worse than {start.name} on other scanners and kernels. Research software, "
            "not a certified medical device.\n"
        )
        write_bundle(
            network, stage, template=start.folder, name=name, card=card, covers=_covers(chosen)
        )
    return report


def _covers(sources: Sequence[Source]) -> dict[str, Any]:
    """Return, for the bundle's metadata, what the files say of the scans that it learned from."""
    kernels = sorted({source.kernel for source in sources if source.kernel})
    thicknesses = [source.slice.thickness for source in sources if source.slice.thickness]
    spacings = [step for source in sources for step in source.slice.spacing or ()]
    covers = {
        "kernels": kernels,
        "slice_thickness_mm": thicknesses and [min(thicknesses), max(thicknesses)],
        "pixel_spacing_mm": spacings and [min(spacings), max(spacings)],
    }
    return {key: value for key, value in covers.items() if value}
