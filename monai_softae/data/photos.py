"""Sets of photographs: folders of pictures, and CIFAR-10."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from monai_softae.data.photos_cifar import is_cifar, read_cifar
from monai_softae.io.pictures import picture_suffix, read_picture
from monai_softae.io.stored import reading
from monai_softae.io.walk import list_files

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
_PARTS = ("train", "test")


def _read(source: Path | np.ndarray) -> np.ndarray:
    if isinstance(source, np.ndarray):
        return source / np.float32(255)
    if picture_suffix(source):
        return read_picture(source).values()
    # T91 and Set14 are published as BMP.
    with reading(source, "BMP"), Image.open(source, formats=["BMP"]) as picture:
        return _read(np.asarray(picture.convert("RGB")).transpose(2, 0, 1))


@dataclass(frozen=True, eq=False)
class Photos:
    """Pictures that are read when asked for, as float32 ``(channels, H, W)`` with white at 1.

    Attributes:
        names: One for each picture.
        sources: Each picture's file, or its 8-bit pixels.
        channels: 1 for luminance, or 3 for RGB.
    """

    names: Sequence[str]
    sources: Sequence[Path | np.ndarray]
    channels: int

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> np.ndarray:
        values = _read(self.sources[index])
        if len(values) > self.channels:
            return np.tensordot(_LUMA, values, 1)[None]
        return np.ascontiguousarray(values.repeat(self.channels // len(values), axis=0))

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))


def _is_picture(path: Path) -> bool:
    return picture_suffix(path) is not None or path.suffix.lower() == ".bmp"


def _files_of_part(root: Path, files: list[Path], part: str) -> list[Path]:
    """Keep the files in folders named after ``part``, if the set is divided at all."""
    folders = {path: {name.lower() for name in path.relative_to(root).parts[:-1]} for path in files}
    if not any(names.intersection(_PARTS) for names in folders.values()):
        return files
    if chosen := [path for path in files if part in folders[path]]:
        return chosen
    raise ValueError(
        f"{root}: it is divided into parts, but no folder named {part} holds pictures. "
        "Give the folder that you mean."
    )


def find_photos(
    root: str | PathLike[str] | None, *, part: str, channels: int, limit: int | None = None
) -> Photos:
    """Return the pictures of a data set, in the order of their names.

    Args:
        root: A picture, or a folder of them at any depth: PNG, TIFF, JPEG or BMP. Or CIFAR-10:
            its Python or binary version, packed or not, or an ``.npz`` file of the 8-bit arrays
            ``train`` and ``test``. None, as in a config that is only checked, gives no pictures.
        part: ``train`` or ``test``. Where the set has folders of these names, only that part
            is taken. Otherwise all is.
        channels: 1 for luminance, or 3 for RGB. Pictures of the other kind are converted.
        limit: Take no more than this many, evenly spread.
    """
    if part not in _PARTS:
        raise ValueError(f"part must be train or test, got {part!r}.")
    if channels not in (1, 3):
        raise ValueError(f"channels must be 1 or 3, got {channels!r}.")
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be 1 or more, got {limit}.")
    if root is None:
        return Photos([], [], channels)
    root = Path(root).expanduser()
    files = [
        path
        for path in list_files(root)
        if not any(name.startswith(".") for name in path.relative_to(root).parts)
    ]
    sources: Sequence[Path | np.ndarray]
    if pictures := [path for path in files if _is_picture(path)]:
        sources = pictures = _files_of_part(root, pictures, part)
        base = root if root.is_dir() else root.parent
        names = [path.relative_to(base).as_posix() for path in pictures]
    elif packs := [path for path in files if is_cifar(path)]:
        sources = list(read_cifar(packs, part=part))
        names = [f"{part}[{index}]" for index in range(len(sources))]
    else:
        raise ValueError(
            f"{root}: no PNG, TIFF, JPEG or BMP pictures here, nor CIFAR-10. Check the path."
        )
    count = min(limit or len(names), len(names))
    kept = [index * len(names) // count for index in range(count)]
    return Photos([names[index] for index in kept], [sources[index] for index in kept], channels)
