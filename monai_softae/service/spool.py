"""The node's memory: folders that say, after a kill at any moment, what is left to do.

Every step is a rename, and nothing is deleted before its successor is on disk::

    format                   the layout's version, and the lock
    incoming/SERIES/         acknowledged images, until their series is quiet
    working/SERIES/          the images that are being denoised
    outgoing/TIME-SERIES/    derived images, each until the destination has it
    failed/TIME-SERIES/      images that cannot be denoised, with reason.txt
    refused/TIME-SERIES/     derived images that the destination will not take, with reason.txt
    scratch/                 unfinished files, deleted at each start
"""

import errno
import fcntl
import hashlib
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

FORMAT = "softae spool 1\n"
REASON = "reason.txt"


class Spool:
    """A spool folder, which one process at a time may hold. Threads may share it.

    Args:
        root: A spool, an empty folder, or a folder to make. Only its owner may enter it.
        capacity: The most bytes of images that may wait in it.
    """

    def __init__(self, root: Path, *, capacity: float) -> None:
        self.root, self._capacity = root.expanduser().resolve(), capacity
        self._held = _hold(self.root)
        self.incoming, self.working = self.root / "incoming", self.root / "working"
        self.outgoing, self.scratch = self.root / "outgoing", self.root / "scratch"
        self.failed, self.refused = self.root / "failed", self.root / "refused"
        shutil.rmtree(self.scratch, ignore_errors=True)
        self._queues = (self.incoming, self.working, self.outgoing)
        for folder in (*self._queues, self.scratch, self.failed, self.refused):
            folder.mkdir(mode=0o700, exist_ok=True)
        _sync(self.root)
        self._lock = threading.Lock()
        self._opened = time.time()
        self._used = self._measure()

    def close(self) -> None:
        """Let another process have the spool."""
        os.close(self._held)

    def store(self, series_uid: str, data: bytes) -> None:
        """Put an image with its series, and return once it would survive a power cut.

        Raises:
            OSError: If the spool or its disk is full.
        """
        self._reserve(len(data))
        # Names are hashes: a UID may identify a patient, and the sender chooses its characters.
        folder = self.incoming / hashlib.sha256(series_uid.encode()).hexdigest()[:16]
        name = f"{hashlib.sha256(data).hexdigest()[:32]}.dcm"
        descriptor, partial = tempfile.mkstemp(dir=self.scratch)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
            _sync(Path(partial))
            with self._lock:
                _make(folder)
                Path(partial).replace(folder / name)
                _sync(folder)
        except OSError:
            Path(partial).unlink(missing_ok=True)
            raise

    def claim(self, *, idle: float) -> Path | None:
        """Take the series that has had no new image for longest, if for ``idle`` seconds."""
        with self._lock:
            changes = [(one.stat().st_mtime, one) for one in _folders(self.incoming)]
            for changed, folder in sorted(changes):
                # Senders could not finish while the node was down. The clock may be set back.
                if abs(time.time() - max(changed, self._opened)) >= idle:
                    (folder / REASON).unlink(missing_ok=True)
                    return folder.rename(self.working / folder.name)
        return None

    def release(self) -> None:
        """Put back whatever was claimed and not finished, behind the series that wait."""
        with self._lock:
            for folder in _folders(self.working):
                _move_into(self.incoming / folder.name, list(folder.iterdir()))
                folder.rmdir()

    def publish(self, derived: Path, name: str) -> None:
        """Queue a folder of derived images for delivery."""
        files = list(derived.iterdir())
        _sync(*files, derived)
        with self._lock:
            self._used += sum(path.stat().st_size for path in files)
            derived.rename(self.outgoing / _dated(name))
        _sync(self.outgoing)

    def waiting(self) -> list[Path]:
        """Return the folders of derived images to deliver, oldest first."""
        return _folders(self.outgoing)

    def set_aside(self, folder: Path, files: Iterable[Path], reason: str) -> Path:
        """Move files of a claimed or outgoing folder to where they wait for a person."""
        name = folder.name.rpartition("-")[2]
        target = (self.refused if folder.parent == self.outgoing else self.failed) / _dated(name)
        _make(target)
        (target / REASON).write_text(f"{reason}\n", encoding="utf-8", errors="replace")
        _move_into(target, files)
        return target.relative_to(self.root)

    def _reserve(self, size: int) -> None:
        """Count an image in. As much of the disk again stays free, for the derived images."""

        def fits() -> bool:
            room = min(self._capacity, shutil.disk_usage(self.root).free - size)
            return self._used + size <= room

        with self._lock:
            if not fits():
                self._used = self._measure()  # Deliveries are never counted out.
                if not fits():
                    raise OSError(errno.ENOSPC, "the spool is full")
            self._used += size

    def _measure(self) -> int:
        total = 0
        for queue in self._queues:
            for folder, _, names in os.walk(queue):
                for name in names:
                    with suppress(FileNotFoundError):
                        total += Path(folder, name).stat().st_size
        return total


def _hold(root: Path) -> int:
    """Make the spool private, lock it and check its format. Return the lock's descriptor."""
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    marker = root / "format"
    if not marker.is_file() and any(path.name != "lost+found" for path in root.iterdir()):
        raise FileExistsError(f"{root}: holds other files. Choose a new or empty spool folder.")
    if root.stat().st_uid != os.geteuid():
        raise PermissionError(f"{root}: belongs to another user. Choose a spool of your own.")
    root.chmod(0o700)
    with marker.open("a+", errors="replace") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(f"{root}: another node is using it. Give each its own spool.") from None
        file.seek(0)
        if not (found := file.read()):
            file.write(FORMAT)
        elif found != FORMAT:
            raise ValueError(f"{root}: is a spool of another format. Use the release that made it.")
        return os.dup(file.fileno())


def _folders(parent: Path) -> list[Path]:
    return sorted(path for path in parent.iterdir() if path.is_dir())


def _dated(name: str) -> str:
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(seconds))}.{nanoseconds:09}-{name}"


def _make(folder: Path) -> None:
    if not folder.exists():
        folder.mkdir(mode=0o700)
        _sync(folder.parent)


def _move_into(folder: Path, files: Iterable[Path]) -> None:
    _make(folder)
    for path in files:
        path.replace(folder / path.name)
    _sync(folder)


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
