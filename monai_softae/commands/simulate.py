"""``softae simulate``: a real series, as it would look at a lower dose."""

import argparse

from monai_softae.commands import pick

HELP = "Add the noise of a lower dose to DICOM CT series."
EXAMPLE = "softae simulate export quarter --dose 0.25"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("input", metavar="INPUT", help="a DICOM file, or a folder to search")
    parser.add_argument("output", metavar="OUTPUT", help="a folder for the simulated series")
    parser.add_argument(
        "--dose",
        type=float,
        required=True,
        help="the new dose as a fraction of the input's, from 0.01 to 1",
    )
    parser.add_argument("--seed", type=int, default=0, help="decides the noise (default: 0)")
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace series that were made with another dose or seed",
    )


def run(arguments: argparse.Namespace) -> None:
    """Simulate, and print the summary."""
    from monai_softae.data.dose_files import simulate_files

    options = pick(arguments, "dose", "seed", "overwrite")
    print(simulate_files(arguments.input, arguments.output, **options, progress=True))
