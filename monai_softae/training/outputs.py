"""What a training run leaves: a checkpoint to resume from, and at its end a whole bundle."""

import json
import shutil
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events

from monai_softae.inference.bundles import (
    DEFINITION_FILE,
    METADATA_FILE,
    WEIGHT_FILES,
    read_config,
    read_saved,
)
from monai_softae.io.atomic import STAGING_SUFFIX, staged_file
from monai_softae.networks.base import Restorer
from monai_softae.training.engine import Trainer

CHECKPOINT_FILE = "checkpoint.pt"
_CHECKPOINT_FORMAT = 1


def _write_json(path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=4) + "\n", encoding="utf-8")


def write_bundle(
    network: Restorer,
    folder: Path,
    *,
    template: Path,
    name: str,
    card: str,
    covers: Mapping[str, Any] | None = None,
) -> None:
    """Fill ``folder`` with a copy of the bundle ``template`` that has ``network`` in it.

    Args:
        network: A colour network takes the place of the template's colour one, if it has one.
        folder: Where to write.
        template: The bundle that lends its configs and licence.
        name: The new bundle's name, which derived images will carry.
        card: The model card, in Markdown.
        covers: For the metadata, the kinds of scan that the network was trained on.
    """
    for part in ("configs", "models", "docs"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for pattern in ("configs/*.json", "configs/*.conf", "LICENSE", *WEIGHT_FILES.values()):
        for path in template.glob(pattern):
            shutil.copyfile(path, folder / path.relative_to(template))
    definitions = read_config(folder / DEFINITION_FILE)
    is_twin = network.in_channels > 1 and "network_def_colour" in definitions
    key = "network_def_colour" if is_twin else "network_def"
    _write_json(folder / DEFINITION_FILE, {**definitions, key: network.definition})
    training = folder / "configs" / "train.json"
    if training.is_file() and not is_twin:
        _write_json(training, {**read_config(training), key: network.definition})
    metadata = read_config(folder / METADATA_FILE)
    metadata["description"] = f"Has the configs of {metadata.get('name')}: see docs/README.md."
    metadata["data_source"] = "See docs/README.md."
    metadata["name"] = name
    metadata["softae"]["covers"] = dict(covers or {})
    _write_json(folder / METADATA_FILE, metadata)
    (folder / "docs" / "README.md").write_text(card, encoding="utf-8")
    with staged_file(folder / WEIGHT_FILES[key]) as path:
        torch.save({part: value.cpu() for part, value in network.state_dict().items()}, path)


class RunFolder:
    """A handler that checkpoints each epoch, resumes, and ends by making the folder a bundle.

    Args:
        folder: New or empty, or the folder of the same run, which then goes on.
        template: The bundle that is being trained. It is never changed.
        settings: What makes it the same run, besides the network's definition.
    """

    def __init__(
        self,
        folder: str | PathLike[str],
        *,
        template: str | PathLike[str],
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.folder, self.template = Path(folder).expanduser(), Path(template)
        self.settings = dict(settings or {})

    def attach(self, trainer: Trainer) -> None:
        """Resume ``trainer`` if there is a checkpoint, and have it save its work."""
        described = {
            "network": trainer.model.definition,
            "optimizer": type(trainer.optimizer).__name__,
            "learning_rate": trainer.learning_rate,
            "schedule": trainer.schedule,
            "epochs": trainer.state.max_epochs,
            "steps": trainer.state.epoch_length,
            **self.settings,
        }
        self.settings = json.loads(json.dumps(described, default=str))
        if (self.folder / CHECKPOINT_FILE).exists():
            self._resume(trainer)
            self._tell(trainer)
        elif self.folder.exists() and any(
            path.suffix != STAGING_SUFFIX for path in self.folder.iterdir()
        ):
            raise FileExistsError(f"{self.folder}: holds other files. Choose a new output_dir.")
        if trainer.state.rank == 0:
            trainer.add_event_handler(Events.EPOCH_COMPLETED, self._save)
            trainer.add_event_handler(Events.COMPLETED, self._tell)

    def _resume(self, trainer: Trainer) -> None:
        path = self.folder / CHECKPOINT_FILE
        saved = read_saved(path)
        if saved.get("format") != _CHECKPOINT_FORMAT:
            raise ValueError(f"{path}: not a checkpoint of this release. Choose a new output_dir.")
        was = saved["settings"]
        if changed := [key for key in was if was[key] != self.settings.get(key)]:
            raise ValueError(
                f"{path}: belongs to a run with {changed[0]} = {was[changed[0]]}, not "
                f"{self.settings.get(changed[0])}. Restore that, or choose a new output_dir."
            )
        trainer.model.load_state_dict(saved["network"])
        trainer.optimizer.load_state_dict(saved["optimizer"])
        trainer.state.epoch = saved["epoch"]
        trainer.state.iteration = saved["epoch"] * trainer.state.epoch_length

    def _save(self, trainer: Trainer) -> None:
        # The bundle comes first, so that the last checkpoint means a complete run.
        if trainer.state.epoch == trainer.state.max_epochs:
            name = self.folder.resolve().name
            write_bundle(
                trainer.model, self.folder, template=self.template, name=name, card=self._card(name)
            )
        checkpoint = {
            "format": _CHECKPOINT_FORMAT,
            "settings": self.settings,
            "epoch": trainer.state.epoch,
            "network": trainer.model.state_dict(),
            "optimizer": trainer.optimizer.state_dict(),
        }
        with staged_file(self.folder / CHECKPOINT_FILE) as path:
            torch.save(checkpoint, path)

    def _tell(self, trainer: Trainer) -> None:
        if trainer.state.rank == 0 and trainer.state.epoch == trainer.state.max_epochs:
            print(f"{self.folder} is finished. Use it with --model {self.folder.resolve()}")

    def _card(self, name: str) -> str:
        return (
            f"# {name}\n\nTrained with monai-softae, and untested: score it before you use it. "
            "Research software, not a certified medical device.\n\n"
            f"```json\n{json.dumps(self.settings, indent=4)}\n```\n"
        )
