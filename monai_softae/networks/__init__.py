"""Layers and networks: tensors in, tensors out.

Importing this package puts ``softthreshold``, ``genlu`` and ``truncatedgenlu`` (GeLU) in
MONAI's ``Act`` factory.
"""

from types import ModuleType

import wrapt

from monai_softae.networks.activations import GeLU, GenLU, SoftThreshold
from monai_softae.networks.base import Restorer
from monai_softae.networks.cnld import CNLD
from monai_softae.networks.dictionary import Dictionary
from monai_softae.networks.dncnn import DnCNN
from monai_softae.networks.photo import PhotoSoftAE
from monai_softae.networks.redcnn import REDCNN
from monai_softae.networks.softae import SoftAE
from monai_softae.networks.srcnn import SRCNN

__all__ = [
    "CNLD",
    "REDCNN",
    "SRCNN",
    "Dictionary",
    "DnCNN",
    "GeLU",
    "GenLU",
    "PhotoSoftAE",
    "Restorer",
    "SoftAE",
    "SoftThreshold",
]


# Importing MONAI takes seconds, so this waits until somebody else does.
@wrapt.when_imported("monai.networks.layers.factories")
def _register_activations(factories: ModuleType) -> None:
    factories.Act.add_factory_class("softthreshold", SoftThreshold)
    factories.Act.add_factory_class("genlu", GenLU)
    # The factory ignores case, and "gelu" is the Gaussian error linear unit.
    factories.Act.add_factory_class("truncatedgenlu", GeLU)
