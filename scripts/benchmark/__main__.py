"""Time the denoisers, each figure beside a peer from the same run. Prints Markdown tables."""

import argparse
from pathlib import Path

from monai_softae.inference import choose_device
from scripts.benchmark import bundles, denoisers, features, inputs, interfaces, photos, runtimes

PARTS = {
    part.__name__.rpartition(".")[2]: part
    for part in (denoisers, interfaces, bundles, features, inputs, photos, runtimes)
}


def main() -> None:
    """Run the parts that the command line names."""
    parser = argparse.ArgumentParser(prog="python -m scripts.benchmark", description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--device", type=choose_device, default=choose_device())
    parser.add_argument("--sizes", type=int, nargs="+", default=[512, 1024], help="pixels a side")
    parser.add_argument("--counts", type=int, nargs="+", default=[1, 100, 1000], help="slices")
    parser.add_argument("--series", type=Path, help="time this DICOM series, not a phantom")
    parser.add_argument("--pairs", type=Path, nargs="*", default=[], help="data sets to score on")
    parser.add_argument("--redcnn", type=Path, help="a bundle trained with redcnn.json")
    parser.add_argument("--plot", type=Path, help="draw quality against time in this file")
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part].run(arguments)


if __name__ == "__main__":
    main()
