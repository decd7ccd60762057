"""Losses, and the pieces that ``train.json`` wires up."""

from monai_softae.training.dictionary import SparseApproximation
from monai_softae.training.engine import Trainer
from monai_softae.training.growth import grow_from
from monai_softae.training.losses import balanced_mse, log_mse, relative_mse
from monai_softae.training.outputs import RunFolder, write_bundle
from monai_softae.training.processes import join_processes
from monai_softae.training.progress import Progress
from monai_softae.training.soap import Soap

__all__ = [
    "Progress",
    "RunFolder",
    "Soap",
    "SparseApproximation",
    "Trainer",
    "balanced_mse",
    "grow_from",
    "join_processes",
    "log_mse",
    "relative_mse",
    "write_bundle",
]
