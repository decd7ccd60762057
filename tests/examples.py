"""Training data that the tests make for themselves."""

from dataclasses import dataclass

import numpy as np

from monai_softae.data.dose_beam import Beam
from tests.builders import ct_image, write_series


@dataclass
class Example:
    low: np.ndarray
    full: np.ndarray

    @classmethod
    def noisy(cls, seed, size=48):
        full = ct_image(size, noise=0)
        return cls(full + np.random.default_rng(seed).normal(0, 20, full.shape).astype("f4"), full)

    def load(self):
        return self.low, self.full, np.zeros(self.low.shape, bool)


def write_pairs(folder, patients=("L001", "L002", "L003"), size=64):
    """Write the 2016 challenge's layout, with two slices a patient."""
    for index, patient in enumerate(patients):
        full = np.stack([ct_image(size, seed=2 * index + k, noise=10) for k in range(2)])
        low = full + np.random.default_rng(index).normal(0, 18, full.shape)
        for offset, (dose, hu) in enumerate([("quarter", low), ("full", full)]):
            series = folder / patient / f"{dose}_3mm"
            write_series(series, seed=2 * index + offset, hu=hu, PatientID=patient)
    return folder


def streak_noise(hu, *, kernel, spacing, rng):
    """Photon noise of a chosen kernel, with a standard deviation of 1 over the body."""
    beam = Beam(hu, spacing=spacing)
    noise = beam.draw(beam.photon_variance, kernel, rng)
    body = hu > -500
    return noise / (noise[body] if body.sum() > 1 else noise).std()
