"""Soft-AE for photographs, whose noise is white and is clipped at black and at white."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monai_softae.networks.noise_map import NoiseMap, dilate, unpack_survey
from monai_softae.networks.softae import Prepared, SoftAE

# Gaussian noise of which a share p is clipped keeps 1 - 0.83 p of its deviation, for p up to 1/2.
_LOST_TO_CLIPPING = 0.83
_SHARE_RADIUS = 3
_LOWPASS_RADIUS = 7
# The orientations, as quarter turns and whether to mirror, with the least alike first.
_VIEWS = (
    (0, False),
    (1, True),
    (2, True),
    (3, False),
    (2, False),
    (3, True),
    (0, True),
    (1, False),
)


def _local_mean(x: Tensor, radius: int) -> Tensor:
    """Average over a square, with zeros beyond the border."""
    channels, side = x.shape[1], 2 * radius + 1
    taps = x.new_full((channels, 1, 1, side), 1 / side)
    rows = F.conv2d(x, taps, padding=(0, radius), groups=channels)
    return F.conv2d(rows, taps.mT, padding=(radius, 0), groups=channels)


class _UnclippedNoiseMap(NoiseMap):
    """The level that the noise had before it was clipped."""

    def forward(self, details: Tensor, unusable: Tensor) -> Tensor:
        kept = 1 - _LOST_TO_CLIPPING * _local_mean(unusable, _SHARE_RADIUS)
        return super().forward(details / kept, unusable)


def _clipped_side(image: Tensor, survey: Tensor) -> Tensor:
    """Return -1 where noise was clipped at the minimum, 1 at the maximum, and 0 elsewhere.

    A solid area at either value, such as a frame or a burnt-out sky, is not noise.
    """
    _, low, high = unpack_survey(survey, image)
    extreme = torch.cat([image <= low, image >= high], dim=1).to(image.dtype)
    below, above = (extreme - dilate(1 - dilate(1 - extreme, 1), 1)).chunk(2, dim=1)
    return above - below


class PhotoSoftAE(SoftAE):
    r"""The noise-adaptive :class:`SoftAE`, fitted to the noise of photographs.

    Clipping at black or white weakens noise and shifts its mean, so that shadows would come out
    grey. Here the noise map makes up for the first, and each clipped pixel is moved outwards by
    a learned multiple of the noise.

    Unlike CT noise, white noise is as strong at low frequencies, which small zero-mean filters
    hardly pass. So the filters are free, and see the picture less its mean over 15×15 pixels.
    The output still commutes with an offset and a scale.

    Args:
        in_channels: 1 for grey, or 3 for colour.
        channels: Channels of each hidden layer.
        dilations: One for each encoder layer.
        noise_window: Side of the noise map's minimum filter, in blocks of 4 pixels. Foliage and
            fur have wider stretches without a quiet spot than anatomy has.
        views: Outside training, the result is the mean over this many orientations of the
            picture, from 1 to 8. Each takes a pass of its own; four gain about 0.1 dB.
    """

    _noise_map_class = _UnclippedNoiseMap
    _keeps_mean = False

    def __init__(
        self,
        *,
        in_channels: int = 1,
        channels: int = 24,
        dilations: Sequence[int] = (1, 1, 2, 3, 2, 1),
        noise_window: int = 23,
        views: int = 1,
    ) -> None:
        super().__init__(
            2, in_channels, channels=channels, dilations=dilations, noise_window=noise_window
        )
        if views not in range(1, len(_VIEWS) + 1):
            raise ValueError(f"views must be from 1 to {len(_VIEWS)}, got {views!r}.")
        self.views = views
        self.overshoot = nn.Parameter(torch.tensor(0.5))
        self.reach += _SHARE_RADIUS + _LOWPASS_RADIUS + dilations[0]

    def _prepare(self, image: Tensor, survey: Tensor, valid: Tensor | None) -> Prepared:
        spread, low, _ = unpack_survey(survey, image)
        noise = self._measure(image, survey, valid)[1] * spread
        unclipped = image + self.overshoot * noise * _clipped_side(image, survey)
        weight = torch.ones_like(noise) if valid is None else valid.to(noise.dtype)
        with torch.autocast(image.device.type, enabled=False):
            raised = (unclipped - low) * weight
            share = _local_mean(weight, _LOWPASS_RADIUS).clamp(min=1e-6)
            detail = (raised - _local_mean(raised, _LOWPASS_RADIUS) / share) * weight
        return Prepared(unclipped, detail, 1 / noise, noise)

    def _first(self, features: Tensor) -> Tensor:
        # Beside a quiet area, the detail is more multiples of the noise than half precision holds.
        with torch.autocast(features.device.type, enabled=False):
            return self.encoder[0](features)

    def _change_in_view(self, detail: Tensor, noise: Tensor, turns: int, mirror: bool) -> Tensor:
        if mirror:
            return self._change_in_view(detail.flip(3), noise.flip(3), -turns, False).flip(3)
        if turns:
            detail, noise = (x.rot90(turns, (2, 3)).contiguous() for x in (detail, noise))
            return self._change_in_view(detail, noise, 0, False).rot90(-turns, (2, 3))
        return self._change(self._first(detail), noise)

    def _finish(self, prepared: Prepared) -> Tensor:
        unclipped, detail, gain, noise = prepared
        views, detail = _VIEWS[: 1 if self.training else self.views], detail * gain
        change = sum(self._change_in_view(detail, noise, *view) for view in views)
        return unclipped + change / len(views)
