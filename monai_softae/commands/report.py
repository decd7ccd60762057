"""``softae report``: what a model does to one CT series, on one offline page."""

import argparse
import textwrap

from monai_softae.commands import add_model_arguments, add_slice_axis_argument, pick

HELP = "Measure what a model does to a CT series, and write an offline page and JSON."
EXAMPLE = "softae report export report.html --strength 0.5"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("input", metavar="INPUT", help="a DICOM folder or file, or a volume file")
    parser.add_argument(
        "report", metavar="REPORT.html", help="the page; REPORT.json goes beside it"
    )
    add_model_arguments(parser, "ldct_softae")
    parser.add_argument(
        "--series", type=int, metavar="NUMBER", help="its SeriesNumber (default: the longest)"
    )
    parser.add_argument(
        "--slices", type=int, metavar="COUNT", help="how many to measure (default: 32 of 512 x 512)"
    )
    parser.add_argument(
        "--spacing", type=float, metavar="MM", help="the pixel spacing, where the files lack it"
    )
    add_slice_axis_argument(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace an existing report")


def run(arguments: argparse.Namespace) -> None:
    """Write the report, and print its summary."""
    from monai_softae.inference import check_strength, load_model
    from monai_softae.quality.report import read_sample, write_report
    from monai_softae.quality.report.page import check_report_name

    page = check_report_name(arguments.report, overwrite=arguments.overwrite)
    model = load_model(arguments.model, arguments.device).require("ct")
    strength = check_strength(arguments.strength)
    sample = read_sample(
        arguments.input, **pick(arguments, "series", "slices", "spacing", "slice_axis")
    )
    facts = sample.facts
    if facts.others:
        print(f"Taking series {facts.number}, one of {facts.others + 1}. --series takes another.")
    print(f"Measuring {len(sample.indices)} of {facts.slices} slices...", flush=True)
    report = write_report(
        sample, page, model=model, strength=strength, overwrite=arguments.overwrite
    )
    for heading, finding in report["summary"].items():
        print(textwrap.fill(f"{heading}: {finding}", width=100, subsequent_indent="  "))
    print(f"Wrote {page} and {page.with_suffix('.json')}.")
