"""The demo: scan a drawn phantom at low dose, denoise it, and picture the result."""

import io
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image
from scipy import ndimage

from monai_softae.data.phantom import FIELD_OF_VIEW, LIVER, abdomen, scan
from monai_softae.inference import Model, check_strength, load_model
from monai_softae.io.atomic import staged_file
from monai_softae.io.dicom import examine, find_series, new_series, save_series
from monai_softae.io.walk import list_files
from monai_softae.pipeline import denoise_files

_SIZE, _SLICES, _THICKNESS = 512, 4, 3.0
_PHOTONS = 1.2e5  # Gives about the noise of a real abdomen at a quarter of the routine dose.
_BODY = np.s_[66:446, 8:504]
_LESIONS = np.s_[150:280, 76:246]


@dataclass(frozen=True, kw_only=True)
class Demo:
    """What the demo made. ``str(demo)`` is what the command prints.

    Attributes:
        low_dose: The folder of the simulated DICOM series.
        denoised: The folder of the denoised series.
        picture: The picture of both, and of what was removed.
        noise: Standard deviation in the liver before and after, in HU.
    """

    low_dose: Path
    denoised: Path
    picture: Path
    noise: tuple[float, float]

    def __str__(self) -> str:
        return (
            f"Denoised a simulated low-dose scan of {_SLICES} slices: noise in the liver went "
            f"from {self.noise[0]:.1f} to {self.noise[1]:.1f} HU.\n"
            f"  scan:     {self.low_dose}\n"
            f"  denoised: {self.denoised}\n"
            f"  picture:  {self.picture}"
        )


def run_demo(
    output: str | PathLike[str] = "softae-demo",
    *,
    model: str | PathLike[str] | Model = "ldct_softae",
    strength: float = 1.0,
    device: str | torch.device | None = None,
    overwrite: bool = False,
) -> Demo:
    """Write ``low-dose/``, ``denoised/`` and ``demo.png`` in a folder. It needs no data.

    Args:
        output: The folder. What an earlier call with the same settings left there is kept.
        model: A CT bundle's name or folder, or a loaded model.
        strength: From 0, the input, to 1, the model's output.
        device: By default a GPU where there is one.
        overwrite: Replace a denoised series or a picture that was made in another way.
    """
    strength, model = check_strength(strength), load_model(model, device).require("ct")
    output = Path(output).expanduser()
    if output.is_file():
        raise NotADirectoryError(f"{output}: is a file, not a folder. Choose another output.")
    low_dose, picture = output / "low-dose", output / "demo.png"
    _write_scan(low_dose)
    (denoised,) = denoise_files(
        low_dose, output / "denoised", model=model, strength=strength, overwrite=overwrite
    ).outputs

    before = find_series(low_dose)[0].slices[0].read()[0]
    after = examine(min(denoised.glob("*.dcm")), skip_denoised=False).slices[0].read()[0]
    liver = ndimage.binary_erosion(abs(abdomen(_SIZE) - LIVER) < 0.5, iterations=3)
    noise = float(before[liver].std()), float(after[liver].std())
    png = _draw(before, after, noise)
    if not (picture.is_file() and picture.read_bytes() == png):
        if picture.exists() and not overwrite:
            raise FileExistsError(
                f"{picture}: is another picture. Choose another output folder, or replace it "
                "with --overwrite."
            )
        with staged_file(picture) as path:
            path.write_bytes(png)
    return Demo(low_dose=low_dose, denoised=denoised, picture=picture, noise=noise)


def _write_scan(folder: Path) -> None:
    """Save the phantom's scan as DICOM, unless the folder holds it already."""
    rng, spacing = np.random.default_rng(0), FIELD_OF_VIEW / _SIZE
    bodies = (abdomen(_SIZE, level=index * _THICKNESS) for index in range(_SLICES))
    hu = np.stack([scan(body, spacing=spacing, photons=_PHOTONS, rng=rng) for body in bodies])
    datasets = new_series(hu, spacing=spacing, thickness=_THICKNESS, description="Demo phantom")
    files = list_files(folder) if folder.exists() else []
    if not files:
        save_series(datasets, folder)
        return
    found = {one.uid for path in files for one in examine(path).slices}
    if found != {dataset.SOPInstanceUID for dataset in datasets}:
        raise FileExistsError(
            f"{folder}: holds something other than the demo's scan. Choose another output folder."
        )


def _draw(before: np.ndarray, after: np.ndarray, noise: tuple[float, float]) -> bytes:
    """Return a PNG of the slice before and after, and their difference, each with a close-up."""
    figure = Figure(figsize=(15, 8.1), facecolor="black")
    axes = figure.subplots(2, 3)
    figure.subplots_adjust(left=0.002, right=0.998, bottom=0.004, top=0.95, wspace=0.01, hspace=0)
    panels = (
        (f"Simulated low dose: {noise[0]:.0f} HU of noise", before, (-160, 240)),
        (f"Denoised: {noise[1]:.0f} HU", after, (-160, 240)),
        ("Removed (window ±100 HU)", before - after, (-100, 100)),
    )
    for column, (title, image, (low, high)) in zip(axes.T, panels, strict=True):
        column[0].set_title(title, color="white", fontsize=17)
        for axis, part in zip(column, (_BODY, _LESIONS), strict=True):
            axis.imshow(image[part], cmap="gray", vmin=low, vmax=high, interpolation="lanczos")
            axis.set_axis_off()
    colour, grey = io.BytesIO(), io.BytesIO()
    figure.savefig(colour, format="tiff", dpi=100)
    Image.open(colour).convert("L").save(grey, format="png")
    return grey.getvalue()
