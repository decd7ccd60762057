"""The ``softae`` command: parse the arguments, run a subcommand, report its errors."""

import argparse
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

from monai_softae import __version__, commands
from monai_softae.process import set_up_process


def build_parser() -> argparse.ArgumentParser:
    """Return the parser, with one subcommand for each module in ``commands``."""
    parser = argparse.ArgumentParser(
        prog="softae",
        description="Small, interpretable denoisers for low-dose CT and photographs.\n"
        "Research software, not a certified medical device.",
        epilog="example:\n  softae denoise export denoised",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in pkgutil.iter_modules(commands.__path__):
        command = import_module(f"{commands.__name__}.{module.name}")
        subparser = subparsers.add_parser(
            module.name,
            help=command.HELP,
            description=command.HELP,
            epilog=f"example:\n  {command.EXAMPLE}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    arguments = build_parser().parse_args(argv)
    set_up_process()
    try:
        return arguments.run(arguments) or 0
    except (OSError, ValueError) as error:
        print(f"softae: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("softae: interrupted.", file=sys.stderr)
        return 130
