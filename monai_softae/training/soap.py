"""An optimiser that gets more out of each step than Adam does, for small networks."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99
_STEPS_BETWEEN_ROTATIONS = 10


def _eigenvectors(covariance: Tensor) -> Tensor:
    return torch.linalg.eigh(covariance.double()).eigenvectors.to(covariance.dtype)


class Soap(torch.optim.Optimizer):
    """Adam in the eigenbasis of each layer's gradient covariance (SOAP; Vyas et al., 2024).

    Neighbouring pixels are correlated, so the gradients of a filter's taps are too, and Adam
    crawls. Rotating them apart costs little in layers of this size. Parameters of one axis get
    plain Adam.

    Args:
        params: The parameters.
        lr: The learning rate.
    """

    def __init__(self, params: Iterable[Tensor], lr: float = 5e-3) -> None:
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update each parameter that has a gradient."""
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    change = self._direction(weight.grad, self.state[weight])
                    weight.sub_(change.view(weight.shape), alpha=group["lr"])

    def _direction(self, gradient: Tensor, state: dict[str, Any]) -> Tensor:
        is_matrix = gradient.ndim > 1
        gradient = gradient.reshape(len(gradient) if is_matrix else 1, -1)
        if not state:
            state.update(step=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
            for name, size in zip(("rows", "columns"), gradient.shape, strict=True):
                state[name] = torch.eye(size, device=gradient.device)
                state[f"{name}_covariance"] = torch.zeros_like(state[name])
        state["step"] += 1
        step, rows, columns = state["step"], state["rows"], state["columns"]
        mean = state["mean"].lerp_(gradient, 1 - _MOMENTUM) / (1 - _MOMENTUM**step)
        square = state["square"].lerp_((rows.T @ gradient @ columns).square(), 1 - _MEMORY)
        rotated = rows.T @ mean @ columns / ((square / (1 - _MEMORY**step)).sqrt() + 1e-12)
        if is_matrix:
            state["rows_covariance"].lerp_(gradient @ gradient.T, 1 - _MEMORY)
            state["columns_covariance"].lerp_(gradient.T @ gradient, 1 - _MEMORY)
            if step % _STEPS_BETWEEN_ROTATIONS == 2:
                state["rows"] = _eigenvectors(state["rows_covariance"])
                state["columns"] = _eigenvectors(state["columns_covariance"])
                # Carry the second moments over to the new axes.
                left, right = state["rows"].T @ rows, columns.T @ state["columns"]
                state["square"] = left.square() @ square @ right.square()
        return rows @ rotated @ columns.T
