"""Read CIFAR-10 as it is published, without running its pickles."""

import io
import pickle
import re
import tarfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from monai_softae.io.stored import reading

_BATCHES = {"train": r"data_batch_\d(\.bin)?", "test": r"test_batch(\.bin)?"}
_SHAPE = (3, 32, 32)
_BYTES = 3 * 32 * 32
_KIND = "CIFAR-10"


class _Stored:
    """Stands in for each object in a pickle, and keeps the state that it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Stored]:
        return _Stored


def _is_batch(name: str, part: str) -> bool:
    return re.fullmatch(_BATCHES[part], PurePosixPath(name).name) is not None


def is_cifar(path: Path) -> bool:
    """Say whether the name is that of a batch, of the published archive, or of an ``.npz`` file."""
    name = path.name.lower()
    packed = name.endswith(".npz") or re.fullmatch(r"cifar.*\.(tar|tar\.gz|tgz)", name)
    return bool(packed) or any(_is_batch(name, part) for part in _BATCHES)


def _decode(name: str, content: bytes) -> np.ndarray:
    if name.endswith(".bin"):
        rows = np.frombuffer(content, np.uint8).reshape(-1, 1 + _BYTES)[:, 1:]  # after the label
    else:
        # The state of a pickled array ends with its bytes.
        array = _InertUnpickler(io.BytesIO(content), encoding="bytes").load()[b"data"]
        rows = np.frombuffer(array.state[-1], np.uint8)
    return rows.reshape(-1, *_SHAPE)


def _read_arrays(path: Path, part: str) -> np.ndarray:
    with np.load(path) as arrays:
        images = arrays[part]
    if images.dtype != np.uint8 or images.ndim != 4 or 3 not in (images.shape[1], images.shape[3]):
        raise ValueError(f"{part} must hold 8-bit RGB images, not {images.dtype} {images.shape}")
    return images if images.shape[1] == 3 else images.transpose(0, 3, 1, 2)


def _read_archive(path: Path, part: str) -> np.ndarray:
    batches = {}
    with tarfile.open(path) as archive:
        for member in archive:
            if _is_batch(member.name, part) and (file := archive.extractfile(member)):
                batches[member.name] = _decode(member.name, file.read())
    return np.concatenate([batches[name] for name in sorted(batches)])


def read_cifar(files: Sequence[Path], *, part: str) -> np.ndarray:
    """Return one part of CIFAR-10 as 8-bit ``(N, 3, H, W)``.

    Args:
        files: Those that :func:`is_cifar` accepts. Batches come before an archive beside them,
            which holds the same images.
        part: ``train`` or ``test``.
    """
    batches = []
    # A folder with both published versions has each batch twice.
    for path in {path.stem: path for path in files if _is_batch(path.name, part)}.values():
        with reading(path, _KIND):
            batches.append(_decode(path.name, path.read_bytes()))
    packs = [path for path in files if path.suffix.lower() not in ("", ".bin")]
    if not batches and len(packs) == 1:
        read = _read_arrays if packs[0].suffix.lower() == ".npz" else _read_archive
        with reading(packs[0], _KIND):
            batches.append(read(packs[0], part))
    if not sum(map(len, batches)):
        raise ValueError(
            f"{files[0].parent}: expected the {part} batches of CIFAR-10, or one archive of them. "
            "Give the file that you mean."
        )
    return np.concatenate(batches)
