"""Draw the pictures of docs/cnld.md: the learned atoms, and ISTA through a blur and a mask.

python -m scripts.cnld_figures docs/images
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import Tensor

from monai_softae.data.phantom import abdomen
from monai_softae.inference import load_model
from monai_softae.networks import CNLD, Dictionary
from monai_softae.networks.ista import ista

_DIRECTIONS = ("across", "down", "diagonal")


def draw_atoms(networks: dict[str, CNLD]) -> Figure:
    """Return a row of atoms for each network, cropped more tightly at the finer levels."""
    figure = Figure(figsize=(11, 1.15 * len(networks)), layout="constrained")
    for axes, (name, network) in zip(
        figure.subplots(len(networks), 13), networks.items(), strict=True
    ):
        atoms = network.atoms()
        for index, axis in enumerate(axes):
            axis.set(xticks=[], yticks=[], visible=index < len(atoms))
        for index, (axis, atom) in enumerate(zip(axes, atoms, strict=False)):
            is_lowpass = index == len(atoms) - 1
            level = (index - is_lowpass) // 3 + 1
            cut = len(atom) // 2 - 2**level - 2
            peak = float(atom.abs().max())
            axis.imshow(F.pad(atom, [-cut] * 4), cmap="RdBu_r", vmin=-peak, vmax=peak)
            band = "lowpass" if is_lowpass else f"{level} {_DIRECTIONS[index % 3]}"
            axis.set_title(band, fontsize=8)
        axes[0].set_ylabel(name, fontsize=8)
    return figure


def draw_restorations(dictionary: Dictionary) -> Figure:
    """Return a phantom, blurred and masked, beside what FISTA makes of each."""
    torch.manual_seed(0)
    clean = ((torch.as_tensor(abdomen(128), dtype=torch.float32) + 200) / 500).clamp(0, 1)[
        None, None
    ]
    known = torch.rand_like(clean) < 0.5

    def blur(image: Tensor) -> Tensor:
        return F.avg_pool2d(F.pad(image, [2] * 4, mode="replicate"), 5, stride=1)

    panels = [("phantom", clean)]
    for name, operator, threshold in (
        ("5 × 5 blur", blur, 0.002),
        ("half the pixels", lambda image: image * known, 0.02),
    ):
        observed = operator(clean) + 0.01 * torch.randn_like(clean)
        found = ista(dictionary, observed, threshold=threshold, operator=operator, fast=True)
        for title, image in ((name, observed), ("restored", found.image)):
            panels.append((f"{title}: {-10 * F.mse_loss(image, clean).log10():.1f} dB", image))
    figure = Figure(figsize=(11, 2.45), layout="constrained")
    for axis, (title, image) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        axis.imshow(image[0, 0], cmap="gray", vmin=0, vmax=1)
        axis.set_title(title, fontsize=10)
        axis.set_axis_off()
    return figure


def main() -> None:
    """Write both pictures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the pictures go")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    networks = {"UDHT": CNLD(order=0)}
    for name in ("image_cnld", "ldct_cnld"):
        network = load_model(name, "cpu").network()
        assert isinstance(network, CNLD)
        networks[name] = network
    draw_atoms(networks).savefig(folder / "cnld_atoms.png", dpi=90)
    dictionary = networks["image_cnld"].dictionary
    draw_restorations(dictionary).savefig(folder / "cnld_restored.png", dpi=90)


if __name__ == "__main__":
    main()
