"""``softae evaluate``: PSNR, SSIM and RMSE on pairs of low-dose and full-dose slices."""

import argparse
from pathlib import Path

from monai_softae.commands import add_device_argument, add_strength_argument, pick

HELP = "Score CT models on pairs of low-dose and full-dose slices."
EXAMPLE = "softae evaluate pairs --model ldct_softae ldct_cnld --json scores.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.usage = "%(prog)s DATASET [options]"  # After --model it would be taken for a model.
    parser.add_argument(
        "dataset",
        metavar="DATASET",
        help="a folder that holds both doses; with --full-dose, the low-dose scans",
    )
    parser.add_argument("--full-dose", metavar="FOLDER", help="the full-dose scans, if apart")
    parser.add_argument(
        "--model",
        nargs="+",
        action="extend",
        metavar="MODEL",
        help="bundles' names or folders (default: ldct_softae)",
    )
    parser.add_argument(
        "--protocol",
        default="default",
        help="the window in HU: default (-160..240), paper (-300..300) or full-range (-1024..3072)",
    )
    add_strength_argument(parser)
    add_device_argument(parser)
    parser.add_argument(
        "--json",
        nargs="?",
        const="-",
        metavar="FILE",
        help="also write the scores to FILE; with no FILE, print them in place of the table",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def run(arguments: argparse.Namespace) -> None:
    """Score the models, and print the table or the JSON."""
    from monai_softae.io.atomic import check_free
    from monai_softae.quality.evaluation import evaluate

    target = None if arguments.json in (None, "-") else Path(arguments.json).expanduser()
    if target:
        check_free(target, overwrite=arguments.overwrite)
    options = pick(arguments, "full_dose", "protocol", "strength", "device")
    result = evaluate(arguments.dataset, arguments.model or "ldct_softae", **options, progress=True)
    print(result.to_json() if arguments.json == "-" else result.table())
    if target:
        result.save(target)
