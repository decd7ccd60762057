"""``softae bundles``: where the installed bundles lie."""

import argparse

HELP = "Print the folder of the installed MONAI Bundles."
EXAMPLE = 'softae bundles  # or, to edit them: cp -r "$(softae bundles)" .'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add nothing: the command has no arguments."""


def run(arguments: argparse.Namespace) -> None:
    """Print the folder."""
    from monai_softae.inference.bundles import SHIPPED

    print(SHIPPED)
