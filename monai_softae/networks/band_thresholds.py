"""The thresholds of CNLD's unrolled steps: fixed, or lowered where the image is busy."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monai_softae.networks.lattice import BANDS

WINDOW = 9
# Parameters are logarithms over this, so that one learning rate suits them and the angles.
_PACE = 4.0


def _parameter(value: float | Tensor, *shape: int) -> nn.Parameter:
    return nn.Parameter((value * torch.ones(shape)).log() / _PACE)


def _value(parameter: Tensor) -> Tensor:
    return (_PACE * parameter).exp()


class FixedThresholds(nn.Module):
    """One multiple of the noise for each level, the same at every step and pixel.

    Args:
        multiples: Each level's threshold over its noise, the finest first.
    """

    multiples: Tensor

    def __init__(self, *, multiples: Sequence[float]) -> None:
        super().__init__()
        bands = [*(float(multiple) for multiple in multiples for _ in range(BANDS)), 0.0]
        self.register_buffer("multiples", torch.tensor(bands).view(-1, 1, 1), persistent=False)

    def forward(self, step: int, guide: Tensor, noise: Tensor) -> Tensor:
        return self.multiples * noise


class AdaptiveThresholds(nn.Module):
    r"""Learned thresholds that fall where nearby coefficients stand out from the noise.

    .. math:: t_b = \sigma_b \lambda_b \exp\Big(-\sum_c M_{bc} \, (w_c * |y_c|) / \sigma_c\Big)

    :math:`w` is a Gaussian window with a spike at its centre, and has one width along a band's
    edges and one across. :math:`M` links a band to itself, to its level and to the same
    direction one level up and down. Each step has its own :math:`\lambda` and :math:`M`. The
    two axes share their parameters.

    Args:
        multiples: Where each level's :math:`\lambda` starts, the finest first.
        steps: Number of steps.
    """

    def __init__(self, *, multiples: Sequence[float], steps: int) -> None:
        super().__init__()
        levels = len(multiples)
        self.multiple = _parameter(torch.tensor(multiples)[:, None], steps, levels, 2)
        self.width = _parameter(4.0, levels, 3)  # along, across, and in the diagonal band
        self.spike = _parameter(0.1, levels, 1, 1, 1)
        self.own = _parameter(0.4, steps, levels)
        self.level = _parameter(0.4, steps, levels)
        self.coarser = _parameter(0.4, steps, levels - 1)
        self.finer = _parameter(0.15, steps, levels - 1)

    def _windows(self) -> Tensor:
        offsets = torch.arange(WINDOW, device=self.width.device) - WINDOW // 2
        profiles = (-0.5 * (offsets / _value(self.width)[..., None]).square()).softmax(-1)
        along, across, diagonal = profiles.unbind(1)
        rows = torch.stack([along, across, diagonal], dim=1)[..., :, None]
        columns = torch.stack([across, along, diagonal], dim=1)[..., None, :]
        centre = (offsets[:, None] == 0) & (offsets == 0)
        return (rows * columns + _value(self.spike) * centre).view(-1, 1, WINDOW, WINDOW)

    def _links(self, step: int) -> Tensor:
        same = torch.eye(BANDS, device=self.own.device)
        between = (
            _value(self.own[step]).diag_embed()
            + _value(self.coarser[step]).diag_embed(1)
            + _value(self.finer[step]).diag_embed(-1)
        )
        within = _value(self.level[step]).diag_embed() / BANDS
        links = between[:, None, :, None] * same[:, None] + within[:, None, :, None]
        return links.flatten(2).flatten(0, 1)

    def forward(self, step: int, guide: Tensor, noise: Tensor) -> Tensor:
        """Return a threshold for each coefficient.

        Args:
            step: Which step it is for, from 0.
            guide: Coefficients of the current estimate of the image.
            noise: The noise in each band, positive. It must broadcast over ``guide``.
        """
        batch, channels = guide.shape[:2]
        straight, diagonal = self.multiple[step].unbind(1)
        multiples = torch.stack([straight, straight, diagonal], dim=1)
        # The lowpass rides along, which is cheaper than cutting it off and putting it back.
        windows = F.pad(self._windows(), [0, 0, 0, 0, 0, 0, 0, 1])
        links = F.pad(self._links(step), [0, 1, 0, 1])
        start = F.pad(_PACE * multiples.flatten(), [0, 1], value=-math.inf)
        activity = F.conv2d(guide.abs(), windows, padding=WINDOW // 2, groups=channels) / noise
        exponent = torch.baddbmm(start[:, None], -links.expand(batch, -1, -1), activity.flatten(2))
        return exponent.exp_().view_as(guide) * noise
