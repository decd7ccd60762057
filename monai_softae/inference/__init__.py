"""Load a bundle's model and run it fast on any device."""

from monai_softae.inference.devices import choose_device
from monai_softae.inference.export import export_onnx
from monai_softae.inference.model import Model, check_strength, load_model
from monai_softae.io.padding import find_padding

__all__ = ["Model", "check_strength", "choose_device", "export_onnx", "find_padding", "load_model"]
