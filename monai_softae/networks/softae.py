"""The soft autoencoder of Fan et al., and its noise-adaptive form."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monai_softae.networks.activations import GenLU, SoftThreshold, is_eager_on_cpu, make_activation
from monai_softae.networks.base import Part, Restorer
from monai_softae.networks.decoders import CONVOLUTION, MirrorDecoder, Synthesis
from monai_softae.networks.noise_map import (
    NoiseMap,
    dilate,
    survey_image,
    unpack_survey,
    unusable_pixels,
)

_CONVOLVE = {1: F.conv1d, 2: F.conv2d, 3: F.conv3d}
_CHANNELS_LAST = {2: torch.channels_last, 3: torch.channels_last_3d}
_MOST_WEIGHTS = 100_000_000
_STRIP_VALUES = 2**19


def _strips(subbands: Tensor) -> Sequence[Tensor]:
    """Cut one image's subbands into views that stay in a CPU's cache from one pass to the next."""
    if not (is_eager_on_cpu(subbands) and subbands.ndim > 3 and len(subbands) == 1):
        return [subbands]
    return subbands.split(max(_STRIP_VALUES * subbands.shape[2] // subbands.numel(), 1), dim=2)


class Trace(NamedTuple):
    """What happened inside a Soft-AE, in the image's units.

    Attributes:
        noise: What the thresholds are multiples of, ``(batch, 1, *spatial)``.
        before: Each encoder layer's subbands before shrinkage.
        after: The same, after it.
        output: The denoised image.
    """

    noise: Tensor
    before: list[Tensor]
    after: list[Tensor]
    output: Tensor


class Prepared(NamedTuple):
    """An image, ready for the layers of an adaptive Soft-AE.

    Attributes:
        base: What their change is added to.
        features: What they start from, once multiplied by ``gain``.
        gain: Puts the features in multiples of the noise.
        noise: In the image's units.
    """

    base: Tensor
    features: Tensor
    gain: Tensor
    noise: Tensor


class SoftAE(Restorer):
    r"""An autoencoder with soft thresholds in its encoder and a linear decoder.

    The default is noise-adaptive. Its first filters :math:`W_1` have zero mean, and their
    coefficients are divided by a map :math:`\sigma` of the local noise. Zero-mean filters
    :math:`S_k` turn what each layer's thresholds removed back into an image:

    .. math::

        z_1 = W_1 x / \sigma, \quad h_k = \operatorname{soft}(z_k), \quad z_{k+1} = W_{k+1} h_k,
        \quad y = x + \sum_k S_k \, \sigma (z_k - h_k)

    So it keeps the mean, commutes with an offset and a scale, and changes no pixel by more
    than a fixed multiple of the noise around it.

    With ``noise_adaptive=False`` it is the paper's: fixed thresholds and a mirrored decoder.

    Args:
        spatial_dims: 1, 2 or 3.
        in_channels: Channels of the image.
        channels: Channels of each hidden layer.
        dilations: One for each encoder layer. All kernels are 3 pixels a side.
        act: ``soft`` or ``genlu``; or a baseline of the paper, which has its activation in the
            decoder too: ``relu``, ``leaky`` or ``concat``.
        threshold: Starting thresholds. By default the noise level, or 0.001 of the range.
        noise_adaptive: Whether thresholds are multiples of the local noise.
        noise_window: Side of the noise map's minimum filter, in blocks of 4 pixels.
        shortcuts: In the paper's form, whether the input and every second encoder layer are
            added to their mirrors in the decoder.
        value_range: In the paper's form, the two values that the network sees as 0 and 1.

    Example:
        >>> sum(weight.numel() for weight in SoftAE().parameters())
        10176
        >>> paper = SoftAE(channels=8, dilations=[1] * 17, noise_adaptive=False)
        >>> paper(torch.rand(1, 1, 21, 34)).shape
        torch.Size([1, 1, 21, 34])
    """

    _noise_map_class: ClassVar = NoiseMap
    _keeps_mean: ClassVar = True

    def __init__(
        self,
        spatial_dims: int = 2,
        in_channels: int = 1,
        *,
        channels: int = 16,
        dilations: Sequence[int] = (1, 1, 2, 3, 2),
        act: str = "soft",
        threshold: float | None = None,
        noise_adaptive: bool = True,
        noise_window: int = 7,
        shortcuts: bool = True,
        value_range: Sequence[float] = (0.0, 1.0),
    ) -> None:
        super().__init__()
        if spatial_dims not in CONVOLUTION:
            raise ValueError(f"spatial_dims must be 1, 2 or 3, got {spatial_dims}.")
        if not dilations or min(in_channels, channels, *dilations) < 1:
            raise ValueError("in_channels, channels and each of the dilations must be 1 or more.")
        if len(dilations) * max(channels, in_channels) ** 2 * 3**spatial_dims > _MOST_WEIGHTS:
            raise ValueError(f"The encoder would have more than {_MOST_WEIGHTS:,} weights.")
        shrinks = act in ("soft", "genlu")
        if noise_adaptive and not shrinks:
            raise ValueError(f"act={act!r} has no threshold to adapt: set noise_adaptive=False.")
        self.spatial_dims, self.in_channels = spatial_dims, in_channels
        self.noise_adaptive, self.shortcuts = noise_adaptive, shortcuts
        # GenLU can jump at zero, so a rounding error can become a step.
        self.bears_half = noise_adaptive and act == "soft"
        self.first_dilation = dilations[0]
        self.low, self.high = (float(value) for value in value_range)
        start = (1.0 if noise_adaptive else 0.001) if threshold is None else threshold
        depth = len(dilations)

        def activation(*, outermost: bool) -> nn.Module:
            name = "relu" if act == "concat" and outermost else act
            return make_activation(name, channels=channels, threshold=start)

        wide = 2 * channels if act == "concat" else channels
        widths = [in_channels, channels] + [wide] * (depth - 1)
        self.encoder = nn.ModuleList(
            CONVOLUTION[spatial_dims](
                width, channels, 3, padding=step, dilation=step, bias=not noise_adaptive
            )
            for width, step in zip(widths, dilations, strict=False)
        )
        self.activations = nn.ModuleList(activation(outermost=k == 0) for k in range(depth))
        if noise_adaptive:
            self.noise_map = self._noise_map_class(channels=channels, window=noise_window)
            self.synthesis = Synthesis(
                spatial_dims=spatial_dims,
                layers=depth,
                channels=channels,
                out_channels=in_channels,
                zero_mean=self._keeps_mean,
            )
            self.layers_reach = sum(dilations) + 1
            self.reach = self.layers_reach + self.noise_map.reach
            for layer in self.encoder:
                nn.init.orthogonal_(layer.get_parameter("weight"))
        else:
            self.decoder = MirrorDecoder(
                spatial_dims=spatial_dims,
                widths=[widths[-1]] + [wide] * (depth - 1),
                channels=channels,
                out_channels=in_channels,
                dilations=dilations[::-1],
                activation=lambda k: (
                    nn.Identity() if shrinks else activation(outermost=k == depth - 1)
                ),
            )
            self.reach = 2 * sum(dilations)
            self._initialise_as_in_paper()
        if spatial_dims in _CHANNELS_LAST:
            for layer in self.modules():
                if isinstance(layer, CONVOLUTION[spatial_dims]):
                    layer.to(memory_format=_CHANNELS_LAST[spatial_dims])  # type: ignore[call-overload]

    def _initialise_as_in_paper(self) -> None:
        """Use TensorFlow's defaults. With shortcuts, start from the identity."""
        for layer in [*self.encoder, *self.decoder.layers]:
            nn.init.xavier_uniform_(layer.get_parameter("weight"))
            nn.init.zeros_(layer.get_parameter("bias"))
        if self.shortcuts:
            nn.init.zeros_(self.decoder.layers[-1].get_parameter("weight"))
            # The shortcut carries the mean. In the subbands it would swamp the thresholds.
            first = self.encoder[0].get_parameter("weight").data
            first -= first.mean(list(range(2, first.ndim)), keepdim=True)

    def survey(self, image: Tensor, valid: Tensor | None = None) -> Tensor:
        return survey_image(image, valid) if self.noise_adaptive else super().survey(image)

    def first_filters(self) -> Tensor:
        """Return the first layer's filters as they are applied."""
        weight = self.encoder[0].get_parameter("weight")
        axes = list(range(2, weight.ndim))
        return weight - weight.mean(axes, keepdim=True) if self.noise_adaptive else weight

    def _measure(
        self, image: Tensor, survey: Tensor, valid: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the first layer's subbands and the noise, in the image's standard deviations."""
        spread, low, _ = unpack_survey(survey, image)
        step = self.first_dilation
        scaled = (image - low) / spread
        scaled = scaled if valid is None else torch.where(valid, scaled, 0)
        # These coefficients span the image's whole range, which half precision cannot hold.
        with torch.autocast(image.device.type, enabled=False):
            details = _CONVOLVE[self.spatial_dims](
                F.pad(scaled, [step] * 2 * self.spatial_dims, mode="replicate"),
                self._laid_out(self.first_filters()),
                dilation=step,
            )
            return details, self.noise_map(details, unusable_pixels(image, survey, valid))

    def _prepare(self, image: Tensor, survey: Tensor, valid: Tensor | None) -> Prepared:
        """Do all of the adaptive form's work that looks far."""
        details, noise = self._measure(image, survey, valid)
        gain = 1 / noise
        if valid is not None:
            # A filter that touches padding sees no edge there: it sees nothing.
            gain = gain * (1 - dilate((~valid).to(gain.dtype), self.first_dilation))
        return Prepared(image, details, gain, noise * unpack_survey(survey, image)[0])

    def _first(self, features: Tensor) -> Tensor:
        """Return the first layer's subbands, from the prepared features times their gain."""
        return features

    def _finish(self, prepared: Prepared) -> Tensor:
        """Run the layers, which look no further than ``layers_reach``."""
        base, features, gain, noise = prepared
        return base + self._change(self._first(features * gain), noise)

    def _laid_out(self, weight: Tensor) -> Tensor:
        """Make a convolution's output channels-last, even from one channel."""
        if self.spatial_dims not in _CHANNELS_LAST:
            return weight
        return weight.clone(memory_format=_CHANNELS_LAST[self.spatial_dims])

    def _normalise(self, image: Tensor, valid: Tensor | None) -> Tensor:
        scaled = (image - self.low) / (self.high - self.low)
        return scaled if valid is None else torch.where(valid, scaled, 0)

    def _encode(self, before: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each layer's subbands before and after its activation, given the first's."""
        for index, activation in enumerate(self.activations):
            after = activation(before)
            yield before, after
            if index + 1 < len(self.encoder):
                before = self.encoder[index + 1](after)

    def _change(self, subbands: Tensor, noise: Tensor) -> Tensor:
        """Return what the adaptive form adds to the image, using up the first layer's subbands."""
        planes: dict[int, Tensor] = {}
        for index in range(len(self.encoder)):
            subbands = self.encoder[index](subbands) if index else subbands
            subbands = self._shrink(index, subbands, planes)
        whole = torch.cat([*planes.values()]) if len(planes) > 1 else planes[0]
        return self.synthesis(whole, noise)

    def _shrink(self, index: int, subbands: Tensor, planes: dict[int, Tensor]) -> Tensor:
        """Add what a layer removes to each strip's planes, and return the next layer's input."""
        remove = cast("SoftThreshold | GenLU", self.activations[index]).remover(subbands)
        matrix, is_last = self.synthesis.matrix(index), index + 1 == len(self.encoder)
        for place, strip in enumerate(_strips(subbands)):
            removed = remove(strip)
            planes[place] = self.synthesis.accumulate(planes.get(place), matrix, removed)
            if is_last:
                continue
            if torch.is_grad_enabled():
                subbands = subbands - removed  # With gradients, the one strip is the whole.
            else:
                strip.sub_(removed)
        return subbands

    def forward(
        self, image: Tensor, survey: Tensor | None = None, valid: Tensor | None = None
    ) -> Tensor:
        if self.noise_adaptive:
            survey = self.survey(image, valid) if survey is None else survey
            return self._finish(self._prepare(image, survey, valid))
        shortcuts = {0: self._normalise(image, valid)}
        for index, (_, after) in enumerate(self._encode(self.encoder[0](shortcuts[0]))):
            if index % 2:
                shortcuts[index + 1] = after
        decoded = self.decoder(after, shortcuts if self.shortcuts else {})
        return self.low + (self.high - self.low) * decoded

    def restore_part(
        self, image: Tensor, survey: Tensor, valid: Tensor | None, part: Part
    ) -> Tensor:
        if not self.noise_adaptive:
            return super().restore_part(image, survey, valid, part)
        reach = self.layers_reach
        rows, columns = (slice(max(span.start - reach, 0), span.stop + reach) for span in part)
        prepared = Prepared(*(x[..., rows, columns] for x in self._prepare(image, survey, valid)))
        top, left = (min(span.start, reach) for span in part)
        height, width = (span.stop - span.start for span in part)
        return self._finish(prepared)[..., top : top + height, left : left + width]

    def trace(self, image: Tensor, valid: Tensor | None = None) -> Trace:
        """Denoise ``image``, and return the noise map and the subbands too."""
        if self.noise_adaptive:
            _, features, gain, unit = self._prepare(image, self.survey(image, valid), valid)
            first = self._first(features * gain)
        else:
            unit = torch.full_like(image[:, :1], self.high - self.low)
            first = self.encoder[0](self._normalise(image, valid))
        layers = [(unit * before, unit * after) for before, after in self._encode(first)]
        before, after = zip(*layers, strict=True)
        return Trace(unit, list(before), list(after), self(image, None, valid))
