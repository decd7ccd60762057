"""Measure how much of paired fine-tuning's gain the two unpaired modes recover.

A model is trained from scratch on one kernel's pairs. It is then fine-tuned on another kernel
three times: from the pairs, from their full-dose halves alone and from their low-dose halves
alone. All four models are scored on the real pairs of a patient whom none of them has seen.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import torch

from monai_softae import bundle_path
from monai_softae.data.pairs import Pair, find_pairs
from monai_softae.data.patches import Patches
from monai_softae.inference import load_model
from monai_softae.inference.bundles import build_network
from monai_softae.quality.evaluation import evaluate
from monai_softae.training import Soap, Trainer, write_bundle
from monai_softae.training.finetune import KEEP_DETAIL, finetune


def train_start(pairs: Sequence[Pair], folder: Path, steps: int) -> None:
    """Train the default network on these pairs alone, with no change of kernel or dose."""
    network = build_network(load_model().network().definition)
    dataset = Patches(pairs, network=network, steps=steps, **KEEP_DETAIL)
    Trainer(
        network=network, dataset=dataset, max_epochs=1, optimizer=Soap, learning_rate=5e-3
    ).run()
    write_bundle(network, folder, template=bundle_path("ldct_softae"), name="start", card="")


def link(pairs: Sequence[Pair], folder: Path) -> None:
    """Lay the pairs out as ``low/`` and ``full/``, so that each mode sees only its own."""
    for index, pair in enumerate(pairs):
        for dose, one in (("low", pair.low), ("full", pair.full)):
            path = folder / dose / pair.patient / str(index)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(one.path.resolve())


def main() -> None:
    """Print each model's gain on the test patient, and how long fine-tuning took."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="DICOM pairs of both kernels")
    parser.add_argument("--kernels", nargs=2, default=["B30f", "D45f"], metavar=("FROM", "TO"))
    parser.add_argument("--test-patient", default="L286")
    parser.add_argument("--start-steps", type=int, default=1500)
    parser.add_argument("--steps", type=int, default=500, help="of each fine-tuning")
    arguments = parser.parse_args()
    first, second = arguments.kernels
    pairs = find_pairs(arguments.dataset)
    seen = [pair for pair in pairs if pair.patient != arguments.test_patient]
    test = [pair for pair in pairs if pair not in seen and pair.kernel == second]

    def gain(bundle: Path) -> float:
        return evaluate(test, {"model": load_model(bundle)}).mean.gain("model")

    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as temporary:
        start, scans = Path(temporary, "start"), Path(temporary, "scans")
        train_start([pair for pair in seen if pair.kernel == first], start, arguments.start_steps)
        link([pair for pair in seen if pair.kernel == second], scans)
        before, gains = gain(start), {}
        print(f"{first} only: {before:+.2f} dB on {len(test)} {second} pairs", flush=True)
        for mode, source in (("pairs", scans), ("routine", scans / "full"), ("low", scans / "low")):
            started, bundle = time.monotonic(), Path(temporary, mode)
            report = finetune(source, bundle, model=start, mode=mode, steps=arguments.steps)
            seconds = time.monotonic() - started
            gains[mode] = gain(bundle)
            share = (gains[mode] - before) / (gains["pairs"] - before)
            print(f"\n{report}")
            print(
                f"=> {gains[mode]:+.2f} dB, {share:.0%} of paired, in {seconds:.0f} s", flush=True
            )


if __name__ == "__main__":
    main()
