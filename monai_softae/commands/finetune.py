"""``softae finetune``: a model for your own scanner."""

import argparse

from monai_softae.commands import add_device_argument, pick

HELP = "Adapt a CT model to your own scans, paired or not, and write a new bundle."
EXAMPLE = "softae finetune export my_scanner --mode low"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("input", metavar="INPUT", help="DICOM CT series, or volumes in HU")
    parser.add_argument("bundle", metavar="NEW_BUNDLE", help="a new folder, to give to --model")
    parser.add_argument(
        "--mode",
        choices=("pairs", "routine", "low"),
        help="what INPUT holds: low-dose and full-dose pairs, routine-dose scans alone, or "
        "low-dose scans alone (default: what its names say, else low)",
    )
    parser.add_argument(
        "--full-dose", metavar="FOLDER", help="the full-dose partners, if they are not in INPUT"
    )
    parser.add_argument(
        "--dose",
        type=float,
        default=0.25,
        help="in mode routine, the fraction of the dose to train for (default: %(default)s)",
    )
    parser.add_argument(
        "--model", default="ldct_softae", help="the bundle to start from (default: %(default)s)"
    )
    parser.add_argument(
        "--steps", type=int, default=500, help="training steps (default: %(default)s)"
    )
    parser.add_argument(
        "--learning-rate", type=float, default=1e-3, help="its peak (default: %(default)s)"
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="decides patches and noise (default: %(default)s)"
    )
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    """Fine-tune, and print the figures before and after."""
    from monai_softae.training.finetune import finetune

    names = ("model", "mode", "full_dose", "dose", "steps", "learning_rate", "seed", "device")
    report = finetune(arguments.input, arguments.bundle, **pick(arguments, *names), progress=True)
    print(f"{report}\nWrote {report.bundle}. Use it with --model {report.bundle.resolve()}")
