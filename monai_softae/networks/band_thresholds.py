"""The thresholds of CNLD's unrolled steps: fixed, or lowered where the image is busy."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monai_softae.networks.lattice import BANDS

WINDOW = 7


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
    two axes share their parameters, which are all stored as logarithms.

    Args:
        multiples: Where each level's :math:`\lambda` starts, the finest first.
        steps: Number of steps.
    """

    def __init__(self, *, multiples: Sequence[float], steps: int) -> None:
        super().__init__()
        levels = len(multiples)
        start = torch.tensor([math.log(multiple) for multiple in multiples])
        self.multiple = nn.Parameter(start.view(1, levels, 1).repeat(steps, 1, 2))
        self.width = nn.Parameter(torch.ones(levels, 3))  # along, across, diagonal band
        self.spike = nn.Parameter(torch.full((levels, 1, 1, 1), -2.0))
        self.own = nn.Parameter(torch.full((steps, levels), -1.0))
        self.level = nn.Parameter(torch.full((steps, levels), -1.0))
        self.coarser = nn.Parameter(torch.full((steps, levels - 1), -1.0))
        self.finer = nn.Parameter(torch.full((steps, levels - 1), -2.0))

    def _windows(self) -> Tensor:
        offsets = torch.arange(WINDOW, device=self.width.device) - WINDOW // 2
        profiles = (-0.5 * (offsets / self.width.exp()[..., None]).square()).softmax(-1)
        along, across, diagonal = profiles.unbind(1)
        rows = torch.stack([along, across, diagonal], dim=1)[..., :, None]
        columns = torch.stack([across, along, diagonal], dim=1)[..., None, :]
        centre = (offsets[:, None] == 0) & (offsets == 0)
        return (rows * columns + self.spike.exp() * centre).view(-1, 1, WINDOW, WINDOW)

    def _links(self, step: int) -> Tensor:
        same = torch.eye(BANDS, device=self.own.device)
        between = (
            self.own[step].exp().diag_embed()
            + self.coarser[step].exp().diag_embed(1)
            + self.finer[step].exp().diag_embed(-1)
        )
        within = self.level[step].exp().diag_embed() / BANDS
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
        # The lowpass rides along, which is cheaper than cutting it off and putting it back.
        windows = F.pad(self._windows(), [0, 0, 0, 0, 0, 0, 0, 1])
        links = F.pad(self._links(step), [0, 1, 0, 1])
        start = F.pad(self.multiple[step][:, [0, 0, 1]].flatten(), [0, 1], value=-math.inf)
        activity = F.conv2d(guide.abs(), windows, padding=WINDOW // 2, groups=channels) / noise
        exponent = torch.baddbmm(start[:, None], -links.expand(batch, -1, -1), activity.flatten(2))
        return exponent.exp_().view_as(guide) * noise
