"""``softae export``: a model as one ONNX file."""

import argparse
import logging
import warnings

from monai_softae.commands import pick

HELP = "Write a model as an ONNX file, for any batch and image size. It needs the onnx extra."
EXAMPLE = "softae export ldct_softae ldct_softae.onnx"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("model", metavar="MODEL", help="a bundle's name or folder")
    parser.add_argument("output", metavar="FILE.onnx", help="the file to write")
    parser.add_argument(
        "--channels", type=int, default=1, help="3 for a picture model in colour (default: 1)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")


def run(arguments: argparse.Namespace) -> None:
    """Export, without the exporter's remarks on its own insides."""
    from monai_softae.inference import export_onnx

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        options = pick(arguments, "channels", "overwrite")
        print(f"Wrote {export_onnx(arguments.model, arguments.output, **options)}.")
