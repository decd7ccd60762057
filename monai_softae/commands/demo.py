"""``softae demo``: see the product work, with no data."""

import argparse

from monai_softae.commands import add_model_arguments, pick

HELP = "Simulate a low-dose scan of a phantom, denoise it and save a picture."
EXAMPLE = "softae demo"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "output",
        metavar="OUTPUT",
        nargs="?",
        default="softae-demo",
        help="a folder for the two series and the picture (default: softae-demo)",
    )
    add_model_arguments(parser, "ldct_softae")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace results made with other settings"
    )


def run(arguments: argparse.Namespace) -> None:
    """Run the demo, and say where its results are."""
    from monai_softae.demo import run_demo

    options = pick(arguments, "model", "strength", "device", "overwrite")
    print(run_demo(arguments.output, **options))
