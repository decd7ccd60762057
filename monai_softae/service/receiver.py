"""Accept associations, and put images in the spool before acknowledging them."""

import io
import logging
import ssl
from collections.abc import Sequence
from pathlib import Path

from pynetdicom import evt
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from monai_softae.io.dicom import ALREADY_DENOISED, SOP_CLASSES, TRANSFER_SYNTAXES
from monai_softae.io.dicom.pixels import MAYBE_LOSSY
from monai_softae.io.dicom.reader import DicomFile
from monai_softae.io.dicom.scan import examine_open
from monai_softae.service.network import Caller, Connections, application_entity
from monai_softae.service.spool import Spool

STORED, OUT_OF_RESOURCES, WRONG_CLASS, NOT_UNDERSTOOD = 0x0000, 0xA700, 0xA900, 0xC000

# Of the syntaxes that a sender offers, the first here is chosen: never one that loses detail.
_SYNTAXES = sorted(TRANSFER_SYNTAXES, key=lambda syntax: syntax in MAYBE_LOSSY)

log = logging.getLogger(__name__)


class Receiver:
    """A storage and verification SCP, which listens from its construction until :meth:`close`.

    Args:
        spool: Takes the images.
        address: The IP address and port to listen on. Port 0 takes any that is free.
        callers: Who may call. If there are none, anyone may.
        tls: Makes every connection use TLS.
        connections: Keeps track of the sockets.
    """

    def __init__(
        self,
        spool: Spool,
        address: tuple[str, int],
        *,
        callers: Sequence[Caller],
        tls: ssl.SSLContext | None,
        connections: Connections,
    ) -> None:
        self._spool, self._callers = spool, callers
        self._last_dropped = ""
        entity = application_entity()
        entity.add_supported_context(Verification)
        for sop_class in SOP_CLASSES:
            entity.add_supported_context(sop_class, _SYNTAXES)
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_CONN_OPEN, connections.opened),
            (evt.EVT_REQUESTED, self._check_caller),
            (evt.EVT_REJECTED, _log_rejection),
            (evt.EVT_C_STORE, self._store),
        ]
        # pynetdicom ignores an error in a handler, so it checks the titles itself as well.
        entity.require_calling_aet = [caller.title for caller in callers]
        try:
            server = entity.start_server(
                address, block=False, ssl_context=tls, evt_handlers=handlers
            )
        except (OSError, OverflowError) as error:
            raise OSError(
                f"cannot listen on {address[0]} port {address[1]} ({error}). Choose another."
            ) from error
        assert server is not None
        self._server = server
        self.port: int = server.server_address[1]

    def close(self) -> None:
        """Accept no more connections."""
        self._server.shutdown()

    def _check_caller(self, event: Event) -> None:
        association = event.assoc
        title, address = _caller_of(event)
        if self._callers and not any(one.matches(title, address) for one in self._callers):
            # Permanently, by the user of the service: the calling AE title is not recognised.
            association.acse.send_reject(1, 1, 3)
            _log_rejection(event)
            association.kill()

    def _store(self, event: Event) -> int:
        data = event.encoded_dataset()
        file = DicomFile(Path("image"), io.BytesIO(data))
        try:
            ours = examine_open(file, skip_denoised=True).skip == ALREADY_DENOISED
        except ValueError:
            ours = False
        series = file.header.text("SeriesInstanceUID")
        if ours:
            if series != self._last_dropped:
                log.info("Dropping a series that is already denoised.")
            self._last_dropped = series
            return STORED
        if file.header.text("SOPClassUID") not in ("", *SOP_CLASSES):
            log.warning("Refused an object that was sent as CT but is not.")
            return WRONG_CLASS
        if not series:
            log.warning("Refused an image with no readable SeriesInstanceUID.")
            return NOT_UNDERSTOOD
        try:
            self._spool.store(series, data)
        except OSError as error:
            log.warning("Refused an image: %s.", error.strerror)
            return OUT_OF_RESOURCES
        return STORED


def _caller_of(event: Event) -> tuple[str, str]:
    requestor = event.assoc.requestor
    assert requestor.primitive is not None
    return requestor.primitive.calling_ae_title.strip(), requestor.address


def _log_rejection(event: Event) -> None:
    log.warning("Rejected the caller %r at %s.", *_caller_of(event))
