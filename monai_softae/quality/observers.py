"""Model observers: how well a lesion of known place and shape can be told from its absence."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import eval_laguerre

from monai_softae.quality.denoisers import Spacing
from monai_softae.quality.lesions import Trial, radial_distance
from monai_softae.quality.noise import radial_frequency

#: The fewest sites from which d′ is estimated.
FEWEST_SITES = 30

# The eye is keenest at 4 cycles a degree. The image is seen at life size from 500 mm.
_EYE_PEAK = 4 / (500 * math.tan(math.radians(1)))
_EYE_EXPONENT = 1.3
_CHANNELS = 6
_RESAMPLES = 400

#: Gives the ``(k, size, size)`` templates whose responses an observer weighs.
Observer = Callable[[Trial], np.ndarray]


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Detectability:
    """An observer's d′ before and after denoising, and ``after / before``.

    Both come from the same sites, so the ratio is known more closely than either.
    """

    before: Estimate
    after: Estimate
    ratio: Estimate


def eye_filter(frequency: np.ndarray) -> np.ndarray:
    r"""Return Burgess's :math:`E(f) \propto f^{1.3} e^{-c f^2}` for frequencies in cycles/mm."""
    relative = frequency / _EYE_PEAK
    return relative**_EYE_EXPONENT * np.exp(_EYE_EXPONENT / 2 * (1 - relative**2))


def non_prewhitening(trial: Trial) -> np.ndarray:
    """The non-prewhitening observer with an eye filter, which stands in for a human reader.

    It matches the expected lesion, seen through the eye, with the image seen through the eye.
    """
    return _filtered(trial.response(), trial.spacing)[None]


def channelised_hotelling(trial: Trial) -> np.ndarray:
    """The Hotelling observer on six Laguerre-Gauss channels, which is close to the ideal one.

    The channels have no mean: the observer does not know the background's level.
    """
    width = 1.1 * math.hypot(trial.lesion.diameter, 4 * trial.blur)
    x = 2 * math.pi * (radial_distance(len(trial.signal), trial.spacing) / width) ** 2
    channels = np.stack([np.exp(-x / 2) * eval_laguerre(n, x) for n in range(_CHANNELS)])
    return channels - channels.mean(axis=(1, 2), keepdims=True)


def detectability(trial: Trial, observer: Observer) -> Detectability:
    r"""Return an observer's d′, with intervals from a seeded bootstrap over the sites.

    .. math:: d'^2 = \Delta v^T K^{-1} \Delta v

    :math:`\Delta v` is the mean change that the lesion makes to the templates' responses, and
    :math:`K` is their covariance, averaged over lesion present and absent.

    Args:
        trial: What :func:`.insert_lesion` gave.
        observer: :func:`non_prewhitening` or :func:`channelised_hotelling`.
    """
    count = len(trial.background)
    if count < FEWEST_SITES:
        raise ValueError(f"d′ needs {FEWEST_SITES} sites or more, got {count}. Use more slices.")
    resamples = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
    samples = np.vstack([np.arange(count), resamples])
    before, after = (_d_prime(each, observer, samples) for each in (trial.at_strength(0), trial))
    return Detectability(_estimate(before), _estimate(after), _estimate(after / before))


def _filtered(image: np.ndarray, spacing: Spacing) -> np.ndarray:
    gain = eye_filter(radial_frequency(len(image), spacing)) ** 2
    return np.fft.ifft2(np.fft.fft2(image) * gain).real


def _d_prime(trial: Trial, observer: Observer, samples: np.ndarray) -> np.ndarray:
    """Return d′ for each row of ``samples``, which lists sites."""
    templates = observer(trial)
    absent, present = (
        np.tensordot(patches, templates, axes=((1, 2), (1, 2)))[samples]
        for patches in (trial.absent, trial.present)
    )
    change = (present - absent).mean(axis=1)
    centred = np.hstack([each - each.mean(axis=1, keepdims=True) for each in (absent, present)])
    # Inverting a sample covariance overstates d′² by (n - 1) / (n - k - 2).
    freedom = samples.shape[1] - len(templates) - 2
    inverse = np.linalg.pinv(centred.mT @ centred / (2 * freedom), hermitian=True)
    return np.sqrt(np.einsum("si,sij,sj->s", change, inverse, change).clip(min=0))


def _estimate(values: np.ndarray) -> Estimate:
    """Turn a figure, followed by its resampled values, into an interval about the figure."""
    value = float(values[0])
    factor = math.exp(1.96 * np.log(values[1:].clip(min=1e-12)).std())
    return Estimate(value, value / factor, value * factor)
