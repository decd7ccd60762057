"""``softae denoise``: files in, files out."""

import argparse
import os
import sys

from monai_softae.commands import add_model_arguments, add_slice_axis_argument, pick

HELP = "Denoise DICOM CT series, volumes or pictures."
EXAMPLE = "softae denoise export denoised"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("input", metavar="INPUT", help="a file, or a folder to search")
    parser.add_argument(
        "output", metavar="OUTPUT", help="a folder, or for one result a file such as ct.nii.gz"
    )
    add_model_arguments(parser, None)
    add_slice_axis_argument(parser)
    parser.add_argument("--nifti", action="store_true", help="write each DICOM series as NIfTI")
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace results that were made from other input or with other settings",
    )
    parser.add_argument(
        "--paths",
        action="store_true",
        help="list what was skipped or failed by its whole path, which may name patients",
    )


def run(arguments: argparse.Namespace) -> int:
    """Denoise, alone or as one of torchrun's ranks, and print the summary."""
    from monai_softae import pipeline

    source, target = arguments.input, arguments.output
    options = pick(arguments, "model", "strength", "device", "slice_axis", "overwrite")
    try:
        if "TORCHELASTIC_RUN_ID" in os.environ:
            from monai_softae.archives import denoise_share

            settings = pipeline.Settings(**options)
            summary = denoise_share(source, target, settings, nifti=arguments.nifti)
        else:
            summary = pipeline.denoise_files(
                source, target, **options, nifti=arguments.nifti, progress=True
            )
    except pipeline.DenoiseError as error:
        text = error.summary.text(paths=arguments.paths)
        print(f"softae: {error.args[0]}\n{text}", file=sys.stderr)
        return 1
    if summary:
        print(summary.text(paths=arguments.paths))
    return 0
