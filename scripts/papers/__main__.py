"""Rerun the papers' tables with the bundles' own training code, and print them as Markdown.

With no options it runs the whole grid on the papers' schedules, which wants a GPU. Stop it at
any time: the same command goes on from the last epoch.

    python -m scripts.papers II IV --structures 1 --sigmas 0.1 --seeds 1 --schedule short
"""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from scripts.papers import published, softae, table3
from scripts.papers.study import Study

TABLES = {
    "II": softae.table_ii,
    "IV": softae.table_iv,
    "V": softae.table_v,
    "VII": softae.table_vii,
    "3": table3.table_3,
}
#: Each data set's option, and its place under --data.
DATASETS = {
    "cifar10": "images/cifar10-fifth.npz",
    "bsd300": "images/BSDS300",
    "ct-train": "mayo/train",
    "ct-test": "mayo/test-npy",
    "t91": "images/T91",
    "set14": "images/Set14",
    "train100": "images/Train100",
    "set12": "images/Set12",
}


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, got {text}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.papers",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("tables", nargs="*", type=str.upper, metavar="TABLE", help=f"of {', '.join(TABLES)}")
    add("--output", type=Path, default=Path("runs/papers"), help="where runs and scores are kept")
    add("--structures", nargs="+", type=int, choices=[1, 2, 3], default=[1, 2, 3])
    add("--acts", nargs="+", choices=published.NAMES, default=list(published.NAMES))
    add("--sigmas", nargs="+", type=float, default=[0.1, 0.15, 0.2], help="for II and IV")
    add("--seeds", type=_count, default=5, help="how many times each network is trained")
    add("--schedule", choices=["paper", "short"], default="paper", help="short suits a CPU")
    add("--steps", type=_count, help="train for just this many steps")
    add("--limit", type=_count, help="score no more than this many test images")
    add("--device", help="cpu, cuda or cuda:N (default: a GPU where there is one)")
    add("--data", type=Path, default=os.environ.get("SOFTAE_DATA"), help="default: $SOFTAE_DATA")
    for name, place in DATASETS.items():
        add(f"--{name}", dest=name, type=Path, metavar="PATH", help=f"default: DATA/{place}")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the tables that the command line names, or all."""
    parser = _parser()
    options = vars(parser.parse_args(arguments))
    tables, data = options.pop("tables") or list(TABLES), options.pop("data")
    if unknown := [table for table in tables if table not in TABLES]:
        parser.error(f"there is no table {unknown[0]}: choose from {', '.join(TABLES)}")
    datasets = {name: options.pop(name) or (data and data / at) for name, at in DATASETS.items()}
    study = Study(datasets=datasets, **options)
    for table in tables:
        text = TABLES[table](study)
        print(f"\n## Table {table}. {TABLES[table].__doc__}\n\n{text}\n", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"papers: {error}")
