"""A scanner, an archive and a node process on loopback, for the node's scripts and tests."""

import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import AE, Association, evt
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from monai_softae.io.dicom import SOP_CLASSES
from monai_softae.service.network import PDU_BYTES, Connections

LOOPBACK = "127.0.0.1"
QUEUES = ("incoming", "working", "outgoing")


@contextmanager
def reserved_port() -> Iterator[int]:
    """Hold a loopback port. It refuses connections whenever no server of ours listens on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        yield holder.getsockname()[1]


def wait_until(condition: Callable[[], object], *, seconds: float = 120) -> None:
    """Return once ``condition`` holds, or raise ``TimeoutError``."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.02)


def is_drained(spool: Path) -> bool:
    """Whether a spool has nothing left to denoise or deliver."""
    # Twice, since an interrupted series moves back.
    return not any(any((spool / queue).iterdir()) for queue in QUEUES * 2)


class Archive:
    """A destination that can be switched on and off.

    Args:
        port: The loopback port to listen on.
        store: Takes each image's event, and returns the status to answer.
    """

    def __init__(self, port: int, store: Callable[[Event], int]) -> None:
        self.port, self._store = port, store
        self.entity = AE("ARCHIVE")
        self.entity.maximum_pdu_size = PDU_BYTES
        for sop_class in SOP_CLASSES:
            self.entity.add_supported_context(sop_class, uid.ExplicitVRLittleEndian)

    def start(self, **options: Any) -> None:
        """Listen, with any further options of ``AE.start_server``."""
        handlers: list[evt.EventHandlerType] = [(evt.EVT_C_STORE, self._store)]
        self.entity.start_server(
            (LOOPBACK, self.port), block=False, evt_handlers=handlers, **options
        )

    def stop(self) -> None:
        """Abort all associations, and stop listening."""
        self.entity.shutdown()


def associate(
    port: int, *, title: str = "SCANNER", syntax: str = uid.ExplicitVRLittleEndian, **options: Any
) -> Association:
    """Call the node as a scanner does, with any further options of ``AE.associate``."""
    entity = AE(title)
    entity.add_requested_context(Verification)
    for sop_class in SOP_CLASSES:
        entity.add_requested_context(sop_class, syntax)
    handlers: list[evt.EventHandlerType] = [(evt.EVT_CONN_OPEN, Connections().opened)]
    return entity.associate(LOOPBACK, port, ae_title="SOFTAE", evt_handlers=handlers, **options)


def send(port: int, images: list[Dataset] | list[Path], **options: Any) -> list[int | None]:
    """Send images in one association. Return their statuses; ``None`` where there was none."""
    association = associate(port, **options)
    statuses: list[int | None] = []
    for image in images:
        try:
            statuses.append(association.send_c_store(image).get("Status"))
        except RuntimeError:  # The association has ended.
            statuses.append(None)
    association.release()
    return statuses


class NodeProcess:
    """``softae serve`` in a process of its own, with its spool and its log in ``folder``."""

    def __init__(self, folder: Path, port: int, destination: int, *options: str) -> None:
        self.spool, self.log = folder / "spool", folder / "node.log"
        self._command = [sys.executable, "-m", "monai_softae", "serve", "--port", str(port)]
        self._command += ["--spool", str(self.spool), *options]
        self._command += ["--forward", f"ARCHIVE@{LOOPBACK}:{destination}"]

    @contextmanager
    def running(self) -> Iterator[subprocess.Popen[bytes]]:
        """Start the node and wait until it listens. Afterwards, kill it with SIGKILL."""
        with self.log.open("a+") as log, subprocess.Popen(self._command, stderr=log) as process:
            start = self.log.stat().st_size

            def listening() -> bool:
                text = self.log.read_bytes()[start:].decode()
                if process.poll() is not None:
                    raise RuntimeError(f"the node ended at its start:\n{text}")
                return "is listening" in text

            try:
                wait_until(listening)
                yield process
            finally:
                process.kill()


def resident_megabytes(process: subprocess.Popen[bytes]) -> float:
    """Return the memory that a process holds, on Linux."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * 1024 / 1e6
