"""One module for each subcommand of ``softae``.

A module has ``HELP``, ``EXAMPLE``, ``add_arguments(parser)`` and ``run(arguments)``, which may
return an exit status. It imports heavy libraries inside ``run``, so that ``--help`` stays quick.
"""

import argparse
from typing import Any


def add_model_arguments(parser: argparse.ArgumentParser, default: str | None) -> None:
    """Add the options that choose a model and say how to run it."""
    parser.add_argument(
        "--model",
        default=default,
        help="a bundle's name or folder (default: "
        f"{default or 'image_softae for pictures, ldct_softae for all else'})",
    )
    add_strength_argument(parser)
    add_device_argument(parser)


def add_strength_argument(parser: argparse.ArgumentParser) -> None:
    """Add ``--strength``."""
    parser.add_argument(
        "--strength",
        type=float,
        default=1.0,
        help="from 0, the input, to 1, the model's output (default: 1)",
    )


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    """Add ``--device``."""
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU where there is one)")


def add_slice_axis_argument(parser: argparse.ArgumentParser) -> None:
    """Add ``--slice-axis``."""
    parser.add_argument(
        "--slice-axis",
        type=int,
        metavar="AXIS",
        help="the axis across the slices of volume files (default: found from their geometry)",
    )


def pick(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return the options of these names, to pass on to the function that does the work."""
    return {name: getattr(arguments, name) for name in names}
