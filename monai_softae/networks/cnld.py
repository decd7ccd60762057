"""The denoiser of Kobayashi and Muramatsu: ISTA over a convolutional nonlinear dictionary."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monai_softae.networks.band_thresholds import WINDOW, AdaptiveThresholds, FixedThresholds
from monai_softae.networks.base import Restorer
from monai_softae.networks.borders import fill_gaps, mirror
from monai_softae.networks.dictionary import Dictionary, per_level
from monai_softae.networks.ista import shrink
from monai_softae.networks.lattice import BANDS
from monai_softae.networks.noise_map import NoiseMap, survey_image, unpack_survey, unusable_pixels
from monai_softae.networks.white_noise import white_noise_level

# Brightness and two colour differences. The rows are orthonormal, so white noise stays white.
_PLANES = {1: [[1.0]], 3: [[1.0, 1.0, 1.0], [1.0, 0.0, -1.0], [1.0, -2.0, 1.0]]}
_LEAST_NOISE = 1e-6  # as a share of the image's standard deviation
_MOST_STEPS = 1000

Solver = Callable[[Dictionary, Tensor], Tensor]


class CNLD(Restorer):
    r"""Denoise by a few steps of ISTA over a :class:`Dictionary` :math:`\phi`.

    The coefficients start as the exact analysis of the image :math:`v`. Each step is

    .. math:: y \leftarrow \operatorname{soft}\big(y + \tau J^T (v - \phi(y)),\ \tau t\big)

    where :math:`J` is the Jacobian of :math:`\phi` at :math:`y`, and the thresholds :math:`t`
    are multiples of the noise, which is estimated from the image. The dictionary sees the
    image less its mean, so the network commutes with an offset and with a positive scale.

    The defaults are the paper's: 13 channels and 20 parameters. With ``order=0`` the untrained
    network is the paper's baseline, ISTA over the undecimated Haar transform.

    Args:
        in_channels: 1, or 3 for colour, which is split into brightness and two differences.
        levels: Levels of the filter bank.
        order: Its polyphase order: one number, or one for each level, the finest first. The
            filters have ``2 * order + 2`` taps.
        regular: Tie the angles so that a constant image has no detail.
        start: The wavelet that training starts from: ``haar`` or ``symlet``.
        steps: Steps of ISTA.
        threshold: The thresholds over each band's noise: one number, or one for each level.
        adaptive: Learn thresholds for each band and step, which fall where the image is busy.
            ``threshold`` is then where they start.
        local_noise: Map the noise of each level pixel by pixel, as CT needs. Otherwise the
            noise is taken to be white, with one level an image.

    Example:
        >>> network = CNLD()
        >>> network.dictionary.channels, sum(weight.numel() for weight in network.parameters())
        (13, 20)
    """

    planes: Tensor

    def __init__(
        self,
        *,
        in_channels: int = 1,
        levels: int = 4,
        order: int | Sequence[int] = 1,
        regular: bool = True,
        start: str = "haar",
        steps: int = 3,
        threshold: float | Sequence[float] = 1.5,
        adaptive: bool = False,
        local_noise: bool = False,
    ) -> None:
        super().__init__()
        if in_channels not in _PLANES:
            raise ValueError(f"in_channels must be 1 or 3, got {in_channels}.")
        if not (isinstance(steps, int) and 1 <= steps <= _MOST_STEPS):
            raise ValueError(f"steps must be a whole number from 1 to {_MOST_STEPS}, got {steps}.")
        self.in_channels, self.steps = in_channels, steps
        self.dictionary = Dictionary(levels=levels, order=order, regular=regular, start=start)
        multiples = per_level("threshold", threshold, levels)
        if not all(multiple > 0 for multiple in multiples):
            raise ValueError(f"threshold must be positive, got {threshold}.")
        self.thresholds = (
            AdaptiveThresholds(multiples=multiples, steps=steps)
            if adaptive
            else FixedThresholds(multiples=multiples)
        )
        # Coarser bands hold more anatomy than noise, so every level's map reads the finest two.
        self.noise_bands = BANDS * min(levels, 2)
        maps = [NoiseMap(channels=self.noise_bands) for _ in range(levels if local_noise else 0)]
        self.noise_maps = nn.ModuleList(maps)
        # Where noise is faint more of the detail is texture, and thresholds should be lower.
        self.exponents = nn.Parameter(torch.zeros(levels)) if adaptive and not maps else None
        self.margin = 2**levels
        # Further steps look further still, but only through the faint tails of the atoms.
        self.reach = self.dictionary.span + WINDOW + max((m.reach for m in maps), default=0)
        planes = F.normalize(torch.tensor(_PLANES[in_channels]), dim=1)
        self.register_buffer("planes", planes, persistent=False)

    def atoms(self) -> Tensor:
        """Return the dictionary's atoms, as ``(channels, h, w)``: the finest details first."""
        return self.dictionary.atoms()

    def _to_planes(self, image: Tensor, valid: Tensor | None) -> Tensor:
        """Return brightness and the colour differences in place of the channels."""
        image = image if valid is None else image.where(valid, 0)
        return torch.einsum("pc,nchw->nphw", self.planes, image)

    def survey(self, image: Tensor, valid: Tensor | None = None) -> Tensor:
        """Return each plane's standard deviation, extremes, mean and white noise."""
        planes = self._to_planes(image, valid).flatten(0, 1)[:, None]
        valid = None if valid is None else valid.repeat_interleave(self.in_channels, dim=0)
        extent = survey_image(planes, valid)
        spread, low, _ = unpack_survey(extent, planes)
        weight = torch.ones_like(planes) if valid is None else valid.to(planes)
        scaled = ((planes - low) * weight) / spread
        mean = scaled.sum(3).sum(2) / weight.sum(3).sum(2).clamp(min=1)
        noise = (
            torch.zeros_like(mean)
            if self.noise_maps
            else white_noise_level(scaled, unusable_pixels(planes, extent, valid))
        )
        return torch.cat([extent, mean, noise], dim=1).view(image.shape[0], -1)

    def _noise(self, coefficients: Tensor, unusable: Tensor, white: Tensor) -> Tensor:
        """Return the standard deviation of the noise in each band."""
        gains = self.dictionary.gains
        if not self.noise_maps:
            if self.exponents is not None:
                exponents = F.pad(self.exponents.repeat_interleave(BANDS), [0, 1])
                white = white * white.clamp(0.02, 1.0) ** exponents[:, None, None]
            return (white * gains).clamp(min=_LEAST_NOISE)
        details = coefficients[:, : self.noise_bands]
        maps = [noise_map(details, unusable) for noise_map in self.noise_maps]
        # To start with, a map stands for the second level's noise.
        scaled = [4 * gains[BANDS * level] * sigma for level, sigma in enumerate(maps)]
        return torch.cat([sigma for sigma in scaled for _ in range(BANDS)] + maps[:1], dim=1)

    def _iterate(self, observed: Tensor, start: Tensor, noise: Tensor) -> Tensor:
        """Return the coefficients after the steps of ISTA."""
        size = self.dictionary.safe_step()
        # The start explains the image exactly, so the first step has no gradient to follow.
        coefficients = shrink(start, self.thresholds(0, start, noise).mul_(size))
        for step in range(1, self.steps):
            tangent = self.dictionary.linearise(coefficients)
            descent = tangent.pull(observed - tangent.image)
            # With slopes of 1, start - descent is the analysis of the estimate.
            thresholds = self.thresholds(step, start - descent, noise).mul_(size)
            coefficients = shrink(coefficients.addcmul(size, descent), thresholds)
        return coefficients

    def forward(
        self,
        image: Tensor,
        survey: Tensor | None = None,
        valid: Tensor | None = None,
        *,
        solver: Solver | None = None,
    ) -> Tensor:
        """Denoise ``(batch, channels, h, w)``.

        Args:
            image: The image, or a tile of it, in its own units.
            survey: What :meth:`survey` gave for the whole image. Computed here if left out.
            valid: ``(batch, 1, h, w)``, false at padding, which is ignored and kept.
            solver: Finds the coefficients in place of ISTA, from the dictionary and the
                normalised image. Dictionary learning passes its sparse approximation.
        """
        # The lowpass carries the image's whole range, which half precision cannot hold.
        with torch.autocast(image.device.type, enabled=False):
            survey = self.survey(image, valid) if survey is None else survey
            planes = self._to_planes(image, valid).split(1, dim=1)
            # A plane at a time, the coefficients fit in the blocks that the allocator reuses.
            changes = [
                self._change(plane, own[..., None, None], valid, solver)
                for plane, own in zip(planes, survey.chunk(self.in_channels, dim=1), strict=True)
            ]
            return image + torch.einsum("pc,nphw->nchw", self.planes, torch.cat(changes, dim=1))

    def _change(
        self, plane: Tensor, survey: Tensor, valid: Tensor | None, solver: Solver | None
    ) -> Tensor:
        """Return what denoising adds to one colour plane."""
        extent, mean, white = survey.split([3, 1, 1], dim=1)
        spread, low, _ = unpack_survey(extent, plane)
        scaled = (plane - low) / spread - mean
        observed = mirror(scaled if valid is None else fill_gaps(scaled, valid), self.margin)
        if solver is None:
            start = self.dictionary.analyse(observed)
            unusable = mirror(unusable_pixels(plane, extent, valid), self.margin)
            coefficients = self._iterate(observed, start, self._noise(start, unusable, white))
        else:
            coefficients = solver(self.dictionary, observed)
        change = F.pad(self.dictionary(coefficients) - observed, [-self.margin] * 4) * spread
        return change if valid is None else change * valid
