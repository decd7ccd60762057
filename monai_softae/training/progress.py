"""Show how training goes."""

from collections.abc import Sequence

import numpy as np
import torch
from ignite.engine import Events

from monai_softae.data.patches import Example
from monai_softae.data.spread import evenly_spread
from monai_softae.inference.model import make_runner
from monai_softae.io.progress import progress_bar
from monai_softae.quality.metrics import psnr
from monai_softae.training.engine import Trainer

_MOST_VALIDATED = 16


class Progress:
    """A handler that shows a bar, and after each epoch its loss and the validation gain.

    Args:
        validation: CT pairs, of which at most 16, evenly spread, are scored.
    """

    def __init__(self, validation: Sequence[Example] = ()) -> None:
        self.validation = evenly_spread(validation, _MOST_VALIDATED)
        self._losses: list[torch.Tensor] = []

    def attach(self, trainer: Trainer) -> None:
        """Show the progress of ``trainer``, in the first process only."""
        if trainer.state.rank == 0:
            trainer.add_event_handler(Events.STARTED, self._start)
            trainer.add_event_handler(Events.ITERATION_COMPLETED, self._step)
            trainer.add_event_handler(Events.EPOCH_COMPLETED, self._report)
            trainer.add_event_handler(Events.COMPLETED, lambda: self._bar.close())

    def _start(self, trainer: Trainer) -> None:
        total = trainer.state.max_epochs * trainer.state.epoch_length
        self._bar = progress_bar(total, "step", initial=trainer.state.iteration)

    def _step(self, trainer: Trainer) -> None:
        # Kept on the device: reading each loss would make a GPU wait.
        self._losses.append(trainer.state.output["loss"].detach().clone())
        self._bar.update()

    def _report(self, trainer: Trainer) -> None:
        state = trainer.state
        state.metrics["loss"] = torch.stack(self._losses).mean().item()
        self._losses.clear()
        line = f"epoch {state.epoch}/{state.max_epochs}: training loss {state.metrics['loss']:.4g}"
        if self.validation:
            run, gains = make_runner(trainer.model, state.device), []
            for example in self.validation:
                low, full, padding = example.load()
                output = run(low[None, None], padding[None], 1.0)[0, 0]
                gains.append(psnr(output, full) - psnr(low, full))
            state.metrics["gain"] = float(np.mean(gains))
            line += f", validation gain {state.metrics['gain']:+.2f} dB"
        self._bar.write(line)
