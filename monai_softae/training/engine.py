"""The one training loop, on MONAI's supervised trainer."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import torch
from ignite.engine import Events
from monai.engines import IterationEvents, SupervisedTrainer
from monai.inferers import Inferer
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from monai_softae.inference.cpu import keep_freed_memory
from monai_softae.inference.devices import can_compile, choose_device
from monai_softae.networks import Restorer, SoftThreshold
from monai_softae.training.losses import relative_mse

_WARM_UP_SHARE = 0.03
_STEPS_THAT_REPAY_COMPILING = 20_000


class Batches(Protocol):
    """An epoch of dictionaries of ``image``, ``label`` and whatever else the loss takes."""

    epoch: int

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[dict[str, Tensor]]: ...


def _prepare(batch: dict[str, Tensor], device: torch.device, non_blocking: bool) -> tuple[Any, ...]:
    batch = {key: value.to(device, non_blocking=non_blocking) for key, value in batch.items()}
    return batch["image"], batch, (batch.get("survey"),), {}


class Trainer(SupervisedTrainer):
    """Train a network on batches of patches.

    On a GPU it uses mixed precision, and captures the step of a long run in CUDA graphs. In a
    process group, the processes average their gradients.

    Args:
        network: What to train. It is moved to ``device``.
        dataset: The batches of an epoch.
        max_epochs: How many epochs.
        optimizer: Makes the optimiser, from the parameters and ``lr``.
        learning_rate: Its peak.
        device: Where to train.
        schedule: ``"cosine"``, with a warm-up; ``"constant"``; or a factor on the learning rate
            after each of some epochs, such as ``{"20": 0.5}``.
        clip: The longest gradient, or None for no limit.
        loss_function: Takes the output and the batch.
        inferer: Calls the network with the image and its survey.
        train_handlers: MONAI or ignite handlers.
        amp: Whether the network can bear mixed precision.

    Attributes:
        model: The network itself, outside any wrapper.
    """

    def __init__(
        self,
        *,
        network: Restorer,
        dataset: Batches,
        max_epochs: int,
        optimizer: Callable[..., torch.optim.Optimizer],
        learning_rate: float,
        device: torch.device | str | None = None,
        schedule: str | Mapping[str, float] = "cosine",
        clip: float | None = 1.0,
        loss_function: Callable[[Tensor, dict[str, Tensor]], Tensor] = relative_mse,
        inferer: Inferer | None = None,
        train_handlers: Sequence[Any] | None = None,
        amp: bool = True,
    ) -> None:
        if isinstance(schedule, str) and schedule not in ("cosine", "constant"):
            raise ValueError(f"schedule must be cosine, constant or a mapping, got {schedule!r}.")
        if min(max_epochs, len(dataset)) < 1:
            raise ValueError("Training needs at least one epoch of at least one step.")
        keep_freed_memory()
        device = choose_device(device)
        self.model = network.to(device).requires_grad_()
        self.dataset, self.clip = dataset, clip
        self.learning_rate, self.schedule = learning_rate, schedule
        shared = torch.distributed.is_initialized()
        is_long = max_epochs * len(dataset) >= _STEPS_THAT_REPAY_COMPILING
        super().__init__(
            device=device,
            max_epochs=max_epochs,
            train_data_loader=dataset,
            network=DistributedDataParallel(network) if shared else network,
            optimizer=optimizer(network.parameters(), lr=learning_rate),
            loss_function=loss_function,
            prepare_batch=_prepare,
            inferer=inferer,
            amp=amp and device.type == "cuda",
            decollate=False,
            optim_set_to_none=True,
            compile=is_long and can_compile(device),
            compile_kwargs={"mode": "reduce-overhead"},
        )
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(IterationEvents.BACKWARD_COMPLETED, self._prepare_update)
        self.add_event_handler(IterationEvents.MODEL_COMPLETED, self._lift_thresholds)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._check_weights)
        self._register_handlers(train_handlers or ())

    def run(self) -> None:  # type: ignore[override]
        """Train until ``max_epochs`` are done. Ignite would start a finished run again."""
        if self.state.epoch < self.state.max_epochs:
            super().run()

    def _start_epoch(self) -> None:
        self.dataset.epoch = self.state.epoch
        self.set_data(self.dataset)

    def _factor(self) -> float:
        if self.schedule == "cosine":
            done = (self.state.iteration - 0.5) / (self.state.max_epochs * self.state.epoch_length)
            return min(done / _WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * done)) / 2
        steps = {} if isinstance(self.schedule, str) else self.schedule
        passed = [epoch for epoch in steps if self.state.epoch > int(epoch)]
        return steps[max(passed, key=int)] if passed else 1.0

    def _prepare_update(self) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = self.learning_rate * self._factor()
        if self.clip is not None:
            if self.scaler is not None:
                self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.clip)

    def _lift_thresholds(self) -> None:
        """Below zero a soft threshold would get no gradient, and stay there for good."""
        for unit in self.model.modules():
            if isinstance(unit, SoftThreshold):
                unit.threshold.data.clamp_(min=0)

    def _check_weights(self) -> None:
        if not all(weight.isfinite().all() for weight in self.model.parameters()):
            raise ValueError(
                "Training diverged: the weights are not finite. Lower the learning rate."
            )
