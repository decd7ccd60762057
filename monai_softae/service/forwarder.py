"""Send derived images to the destination until it has them."""

import logging
import shutil
import ssl
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from pydicom import uid
from pynetdicom import Association, evt
from pynetdicom.status import code_to_category

from monai_softae.io.dicom import SOP_CLASSES
from monai_softae.service.denoiser import POLL_SECONDS
from monai_softae.service.network import Connections, Destination, application_entity
from monai_softae.service.spool import Spool

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 60.0
MOST_REFUSALS = 10
"""How often the destination may refuse an image before it is set aside: about four minutes."""

log = logging.getLogger(__name__)


@dataclass
class Backoff:
    """Waits that double after each failure, up to a limit."""

    wait: float = 0.0
    due: float = 0.0
    refusals: int = 0

    def fail(self) -> None:
        """Put off the next attempt."""
        self.wait = min(2 * self.wait or FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS)
        self.due = time.monotonic() + self.wait

    @property
    def ready(self) -> bool:
        """Whether the wait is over."""
        return time.monotonic() >= self.due


class Forwarder:
    """A storage SCU that empties the spool, one association for each folder.

    While the destination cannot be reached, all folders wait. A folder that it does not take
    waits alone, so that the others pass it.

    Args:
        spool: Holds the images.
        destination: Gets them.
        tls: Makes every connection use TLS.
        connections: Keeps track of the sockets.
    """

    def __init__(
        self,
        spool: Spool,
        destination: Destination,
        *,
        tls: ssl.SSLContext | None,
        connections: Connections,
    ) -> None:
        self._spool, self._destination = spool, destination
        self._tls, self._connections = tls, connections
        self._entity = application_entity()
        for sop_class in SOP_CLASSES:
            # Offered apart, so that the files are converted only where they must be.
            self._entity.add_requested_context(sop_class, uid.ExplicitVRLittleEndian)
            self._entity.add_requested_context(sop_class, uid.ImplicitVRLittleEndian)
        self._unreachable = Backoff()
        self._delayed: dict[Path, Backoff] = {}

    def run(self, stop: threading.Event) -> None:
        """Deliver whatever the spool holds, until ``stop`` is set."""
        while not stop.wait(POLL_SECONDS):
            folders = self._spool.waiting() if self._unreachable.ready else []
            for folder in folders:
                if stop.is_set() or not self._unreachable.ready:
                    break
                if self._delayed.setdefault(folder, Backoff()).ready:
                    try:
                        self._deliver(folder)
                    except OSError as error:
                        self._unreachable.fail()
                        cause, wait = error.strerror or error, self._unreachable.wait
                        log.warning("Cannot deliver: %s. Next attempt in %g s.", cause, wait)

    def _deliver(self, folder: Path) -> None:
        files = sorted(folder.glob("*.dcm"))
        refusals = self._send(files) if files else {}
        left = [path for path in files if path.exists()]
        name, backoff = folder.name.rpartition("-")[2], self._delayed[folder]
        if len(left) < len(files):
            log.info("Series %s: delivered %d images.", name, len(files) - len(left))
            backoff = self._delayed[folder] = Backoff()
        cause = next(iter(refusals.values()), "the destination is full, or did not answer")
        backoff.refusals += len(refusals) == len(left)
        if left and backoff.refusals < MOST_REFUSALS:
            backoff.fail()
            log.warning("Series %s: %s. Next attempt in %g s.", name, cause, backoff.wait)
            return
        if left:
            target = self._spool.set_aside(folder, left, cause)
            log.warning("Series %s: %d set aside in %s: %s.", name, len(left), target, cause)
        shutil.rmtree(folder)
        del self._delayed[folder]

    def _send(self, files: list[Path]) -> dict[Path, str]:
        """Delete each file that the destination takes. Return why it refused others for good."""
        association = self._associate()
        if not association.accepted_contexts:
            return dict.fromkeys(files, "the destination takes no CT images")
        refusals = {}
        try:
            for path in files:
                try:
                    status = association.send_c_store(path).get("Status")
                except Exception:  # A file that cannot be sent must not hold up the others.
                    if not association.is_established:
                        break
                    refusals[path] = "the destination takes no such images, or the file is damaged"
                    continue
                if status is None or status >> 8 == 0xA7:  # No answer, or out of resources.
                    break
                if code_to_category(status) in ("Success", "Warning"):
                    path.unlink()
                else:
                    refusals[path] = f"the destination answered with status 0x{status:04X}"
        finally:
            association.release()
        return refusals

    def _associate(self) -> Association:
        destination = self._destination
        association = self._entity.associate(
            destination.host,
            destination.port,
            ae_title=destination.title,
            tls_args=(self._tls, destination.host) if self._tls else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, self._connections.opened)],
        )
        if association.is_rejected:
            raise ConnectionError("the destination rejected the association; check the AE titles")
        if not (association.accepted_contexts or association.rejected_contexts):
            raise ConnectionError("the destination does not answer")
        self._unreachable = Backoff()
        return association
