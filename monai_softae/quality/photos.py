"""Score denoisers on photographs, under named protocols, beside classical wavelet shrinkage."""

import functools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import torch
from skimage.metrics import structural_similarity
from skimage.restoration import denoise_wavelet

from monai_softae.data.photos import Photos, find_photos
from monai_softae.data.photos_noise import Blur, Degradation, GaussianNoise
from monai_softae.inference import Model, load_model
from monai_softae.quality.results import Results, plain

#: From ``(batch, channels, H, W)`` pictures to the same, as a loaded model is.
PhotoDenoiser = Callable[[np.ndarray], np.ndarray]
Models = str | PathLike[str] | Sequence[str | PathLike[str] | Model] | Mapping[str, PhotoDenoiser]

_SSIM_WINDOW = 7


class PhotoProtocol(NamedTuple):
    """How test pictures are spoilt and scored.

    Attributes:
        channels: 1 for luminance, or 3 for RGB.
        degradation: Makes the degradation from ``sigma``.
        sigma: The usual noise level.
        scale: Sides are cut to multiples of this.
        border: Pixels at each edge that are not scored.
    """

    channels: int
    degradation: Callable[..., Degradation]
    sigma: float
    scale: int = 1
    border: int = 0


#: ``colour`` is for BSD-300 and CIFAR-10, ``grey`` for Set12, and ``blur`` for Set14.
PHOTO_PROTOCOLS = {
    "colour": PhotoProtocol(3, functools.partial(GaussianNoise, clip=True), 0.1),
    "grey": PhotoProtocol(1, GaussianNoise, 25 / 255),
    "blur": PhotoProtocol(1, Blur, 0.005, scale=3, border=3),
}


def _shrink(images: np.ndarray, *, method: str) -> np.ndarray:
    colour = images.shape[1] == 3
    options = {"wavelet": "sym4", "method": method, "channel_axis": -1, "convert2ycbcr": colour}
    results = [denoise_wavelet(image.transpose(1, 2, 0), **options) for image in images]
    return np.stack(results).transpose(0, 3, 1, 2)


#: What can be scored by name, besides bundles. The shrinkages are scikit-image's: soft
#: thresholds on a decimated sym4 transform, in YCbCr, with the noise level estimated.
BASELINES: dict[str, PhotoDenoiser] = {
    "input": np.asarray,
    "VisuShrink": functools.partial(_shrink, method="VisuShrink"),
    "BayesShrink": functools.partial(_shrink, method="BayesShrink"),
}


def spoil_photos(
    photos: Photos, *, protocol: str, sigma: float, seed: int = 0
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each picture spoilt, and clean. Its noise depends on the seed and its name alone."""
    rules = PHOTO_PROTOCOLS[protocol]
    degradation = rules.degradation(sigma=sigma)
    for name, photo in zip(photos.names, photos, strict=True):
        height, width = (side - side % rules.scale for side in photo.shape[1:])
        if min(height, width) < _SSIM_WINDOW + 2 * rules.border:
            raise ValueError(f"{name}: {height} × {width} pixels are too few to score. Remove it.")
        clean = photo[:, :height, :width]
        entropy = np.random.SeedSequence([seed, *os.fsencode(name.rpartition("/")[2])])
        generator = torch.Generator().manual_seed(int(entropy.generate_state(1)[0]))
        yield degradation(torch.from_numpy(clean)[None], generator)[0].numpy(), clean


def score_photo(image: np.ndarray, clean: np.ndarray, *, border: int = 0) -> tuple[float, float]:
    """Return the PSNR in dB, at a peak of 1, and the SSIM of a ``(channels, H, W)`` picture."""
    inside = np.s_[:, border : clean.shape[1] - border, border : clean.shape[2] - border]
    image, clean = image[inside], clean[inside]
    error = np.square(image - clean).mean(dtype=np.float64)
    ssim = structural_similarity(image, clean, data_range=1, channel_axis=0)
    return -10 * math.log10(error) if error else math.inf, float(ssim)


@dataclass(frozen=True)
class PhotoScores(Results):
    """What :func:`evaluate_photos` measured. Printed, it is a table of the means.

    Attributes:
        protocol: A key of :data:`PHOTO_PROTOCOLS`.
        sigma: The noise level.
        names: Of the pictures.
        psnr: By denoiser, each picture's PSNR in dB.
        ssim: By denoiser, each picture's SSIM.
    """

    protocol: str
    sigma: float
    names: list[str]
    psnr: dict[str, list[float]]
    ssim: dict[str, list[float]]

    def as_dict(self) -> dict[str, Any]:
        """Return everything as JSON's types, in which an infinite PSNR is ``None``."""
        return {"format": 1, **plain(self)}

    def __str__(self) -> str:
        width = max(map(len, self.psnr))
        lines = [f"{'':{width}}  PSNR dB    SSIM"]
        for name, psnr in self.psnr.items():
            lines.append(f"{name:{width}}  {np.mean(psnr):7.2f}  {np.mean(self.ssim[name]):.4f}")
        lines.append(
            f"Protocol {self.protocol}, sigma {self.sigma:.4g}. Pictures: {len(self.names)}."
        )
        return "\n".join(lines)


def _named(model: str | PathLike[str] | Model, device: str | None) -> tuple[str, PhotoDenoiser]:
    if isinstance(model, str) and model in BASELINES:
        return model, BASELINES[model]
    loaded = load_model(model, device).require("picture")
    return loaded.name if isinstance(model, Model) else os.fspath(model), loaded


class PhotoScorer:
    """Spoils clean pictures, restores them, and scores each one whole. Outputs are not clipped.

    Args:
        models: Bundles, by name or folder, and keys of :data:`BASELINES`; or a mapping from
            names to any denoisers.
        protocol: A key of :data:`PHOTO_PROTOCOLS`.
        sigma: The noise level, with white at 1. By default the protocol's.
        seed: Seed of the noise.
        device: Where bundles run. By default a GPU where there is one.
    """

    def __init__(
        self,
        models: Models,
        *,
        protocol: str = "colour",
        sigma: float | None = None,
        seed: int = 0,
        device: str | None = None,
    ) -> None:
        if protocol not in PHOTO_PROTOCOLS:
            raise ValueError(
                f"There is no protocol {protocol!r}. Choose from {', '.join(PHOTO_PROTOCOLS)}."
            )
        self.protocol, self.rules, self.seed = protocol, PHOTO_PROTOCOLS[protocol], seed
        self.sigma = self.rules.sigma if sigma is None else sigma
        listed = [models] if isinstance(models, str | PathLike) else models
        self.models = dict(
            listed if isinstance(listed, Mapping) else (_named(one, device) for one in listed)
        )

    def accumulate(self, photos: Photos) -> Iterator[PhotoScores]:
        """Score the pictures in turn, and after each yield the scores so far."""
        psnr: dict[str, list[float]] = {name: [] for name in self.models}
        ssim: dict[str, list[float]] = {name: [] for name in self.models}
        scores = PhotoScores(self.protocol, self.sigma, [], psnr, ssim)
        pairs = spoil_photos(photos, protocol=self.protocol, sigma=self.sigma, seed=self.seed)
        for picture, (noisy, clean) in zip(photos.names, pairs, strict=True):
            scores.names.append(picture)
            for name, denoiser in self.models.items():
                both = score_photo(denoiser(noisy[None].copy())[0], clean, border=self.rules.border)
                psnr[name].append(both[0])
                ssim[name].append(both[1])
            yield scores


def evaluate_photos(
    dataset: str | PathLike[str] | Photos,
    models: Models = ("input", "image_softae"),
    *,
    protocol: str = "colour",
    sigma: float | None = None,
    seed: int = 0,
    limit: int | None = None,
    device: str | None = None,
) -> PhotoScores:
    """Score a data set with a :class:`PhotoScorer`, which explains the other arguments.

    Args:
        dataset: A path for :func:`.find_photos`, which takes its test part; or the pictures.
        limit: Score no more than this many of the pictures at that path.
    """
    scorer = PhotoScorer(models, protocol=protocol, sigma=sigma, seed=seed, device=device)
    if not isinstance(dataset, Photos):
        dataset = find_photos(dataset, part="test", channels=scorer.rules.channels, limit=limit)
    *_, scores = scorer.accumulate(dataset)
    return scores
