"""Give ``softae denoise`` seeded, damaged variants of files of every kind that it reads.

Each run must end in a result or in a message: no other exception, no hang, and under 2 GB.
A file that was cut short must be refused, unless its pixels are all there. Run from a checkout:

    python -m scripts.damaged_files
"""

import argparse
import contextlib
import faulthandler
import io
import resource
import shutil
import struct
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import SimpleITK
from PIL import Image
from pydicom import dcmwrite, uid

from monai_softae import cli
from monai_softae.io.dicom import TRANSFER_SYNTAXES, find_series
from monai_softae.io.pictures import picture_suffix, read_picture
from monai_softae.io.volumes import open_volume, volume_suffix
from tests import builders

HANG_SECONDS = 60
EXTREMES = [bytes(4), b"\xff" * 4, b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff", b"9999", b"-1 \n"]


def make_samples(folder: Path) -> list[Path]:
    """Write one small sound file of each kind."""
    hu = np.stack([builders.ct_image(24, seed) for seed in range(3)])
    for syntax in TRANSFER_SYNTAXES:
        if syntax.is_retired and syntax.is_compressed:  # No encoder; the decoder is JPEG's.
            continue
        stored, bits = (hu[0] + 1024).astype("u2"), 12
        if syntax == uid.JPEGBaseline8Bit:
            stored, bits = (stored // 8).astype("u1"), 8
        dataset = builders.set_stored(builders.ct_dataset(), stored, bits, PixelPaddingValue=0)
        dataset.ProcedureCodeSequence = builders.code("1", "Scan")
        if syntax.is_compressed:
            builders.compress(dataset, syntax)
        dataset.file_meta.TransferSyntaxUID = syntax
        dcmwrite(folder / f"{syntax.keyword}.dcm", dataset, enforce_file_format=True)
    builders.save([builders.enhanced_dataset(hu)], folder, "enhanced.dcm")
    builders.save(
        [builders.compress(builders.enhanced_dataset(hu), uid.JPEGLosslessSV1)],
        folder,
        "enhanced-jpeg.dcm",
    )
    volume = SimpleITK.GetImageFromArray(hu.astype("i2"))
    volume.SetSpacing([0.7, 0.7, 3])
    for name in ("raw.nii", "packed.nii.gz", "raw.nrrd", "packed.nrrd", "raw.mha", "packed.mha"):
        SimpleITK.WriteImage(volume, folder / name, name.startswith("packed"))
    np.save(folder / "array.npy", hu)
    grey = ((hu + 1024) // 8).astype("u1")
    for name in ("colour.png", "colour.jpg", "colour.tif"):
        Image.fromarray(grey.transpose(1, 2, 0)).save(folder / name)
    Image.fromarray(grey[0].astype("u2") * 256).save(folder / "deep.png")
    Image.fromarray(grey[0]).save(folder / "packed.tif", compression="tiff_lzw")
    return sorted(folder.iterdir())


def damage(data: bytes, rng: np.random.Generator) -> tuple[str, bytes]:
    """Return a kind of damage, and the data with it. Headers are hit more often than pixels."""
    kind = str(rng.choice(["cut", "bits", "extreme", "noise", "zeros", "removed", "repeated"]))
    changed = bytearray(data)
    start = int(len(data) * rng.random() ** 1.5)
    end = start + int(rng.integers(1, 64))
    if kind == "cut":
        del changed[start:]
    elif kind == "bits":
        for place in (len(data) * rng.random(rng.integers(1, 9)) ** 1.5).astype(int):
            changed[place] ^= 1 << int(rng.integers(8))
    elif kind == "extreme":
        changed[start : start + 4] = EXTREMES[rng.integers(len(EXTREMES))]
    else:
        old = data[start:end]
        new = {"noise": rng.bytes(len(old)), "zeros": bytes(len(old)), "repeated": old * 2}
        changed[start:end] = new.get(kind, b"")
    return kind, bytes(changed)


def run(source: Path, output: Path) -> tuple[int, str]:
    """Run the command into a fresh folder; return its exit status and what it printed."""
    shutil.rmtree(output, ignore_errors=True)
    printed = io.StringIO()
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        status = cli.main(["denoise", str(source), str(output), "--device", "cpu"])
    faulthandler.cancel_dump_traceback_later()
    return status, printed.getvalue()


def read_result(output: Path) -> np.ndarray:
    """Return the values of the one file under ``output``."""
    (path,) = (path for path in output.rglob("*") if path.is_file())
    if volume_suffix(path):
        return open_volume(path).read()
    return read_picture(path).values() if picture_suffix(path) else find_series(path)[0].read()[0]


def make_giants(samples: Path, folder: Path) -> list[Path]:
    """Write files whose headers claim 30,000 pixels a side."""
    builders.save([builders.ct_dataset(Rows=30000, Columns=30000)], folder, "giant.dcm")
    edits = {
        "raw.nii": (struct.pack("<3h", 24, 24, 3), struct.pack("<3h", *[30000] * 3)),
        "raw.nrrd": (b"24 24 3", b"30000 30000 30000"),
        "raw.mha": (b"24 24 3", b"30000 30000 30000"),
        "array.npy": (b"(3, 24, 24), }      ", b"(3, 30000, 30000), }"),
        "colour.jpg": (struct.pack(">2H", 24, 24), struct.pack(">2H", 30000, 30000)),
    }
    for name, (old, new) in edits.items():
        (folder / name).write_bytes((samples / name).read_bytes().replace(old, new, 1))
    return sorted(folder.iterdir())


def main() -> int:
    """Run the variants, print the figures, and return 1 if any run misbehaved."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000, help="variants (default: 2000)")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    faulthandler.enable()
    tally: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        output = work / "out"
        (work / "samples").mkdir()
        samples, expected = make_samples(work / "samples"), {}
        for sample in samples:
            status, printed = run(sample, output)
            assert status == 0, printed
            expected[sample] = read_result(output)

        slowest = 0.0
        for index in range(arguments.count):
            sample = samples[index % len(samples)]
            kind, data = damage(sample.read_bytes(), np.random.default_rng([arguments.seed, index]))
            (work / sample.name).write_bytes(data)
            started = time.monotonic()
            try:
                status, printed = run(work / sample.name, output)
                if status:
                    assert sample.name in printed, f"the file is not named in: {printed}"
                    assert not list(output.rglob("*")), "something was left in the output"
                else:
                    result = read_result(output)
                    assert kind != "cut" or np.array_equal(result, expected[sample]), "made up"
                tally["refused" if status else "denoised"] += 1
            except Exception:
                print(f"variant {index} ({kind}, {sample.name}):\n{traceback.format_exc()}")
                tally["misbehaved"] += 1
            slowest = max(slowest, time.monotonic() - started)

        refusal = 0.0
        for giant in make_giants(work / "samples", work / "giants"):
            started = time.monotonic()
            status, printed = run(giant, output)
            refusal = max(refusal, time.monotonic() - started)
            assert "limit" in printed, printed

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(
        f"{arguments.count} variants of {len(samples)} files: {tally['refused']} refused, "
        f"{tally['denoised']} denoised, {tally['misbehaved']} misbehaved.\n"
        f"Slowest run {slowest:.2f} s, peak memory {peak:.2f} GB, "
        f"slowest refusal of an oversized header {refusal:.3f} s."
    )
    return int(tally["misbehaved"] > 0 or peak >= 2 or refusal >= 1)


if __name__ == "__main__":
    sys.exit(main())
