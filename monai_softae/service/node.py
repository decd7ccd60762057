"""A DICOM node: receive a series, denoise it, and forward the derived series."""

import logging
import math
import ssl
import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Self

from monai_softae.pipeline import Settings
from monai_softae.service.denoiser import crashes_recorded, denoise_forever
from monai_softae.service.forwarder import Forwarder
from monai_softae.service.network import (
    AE_TITLE,
    Caller,
    Connections,
    Destination,
    listening_address,
)
from monai_softae.service.receiver import Receiver
from monai_softae.service.spool import Spool

log = logging.getLogger(__name__)


class Node:
    """What ``softae serve`` runs. It works, in threads of its own, inside a ``with`` block.

    Args:
        spool: The folder that holds images between their arrival and their delivery.
        destination: Gets the derived series.
        settings: How to denoise. The model is loaded once.
        address: The IP address and port to listen on. Port 0 takes any that is free.
        idle: The seconds without a new image after which a series is denoised.
        capacity: The most bytes of images that may wait in the spool.
        callers: Who may call. Any address but loopback needs some.
        listen_tls: Makes the connections that the node accepts use TLS.
        forward_tls: Makes the connections to the destination use TLS.

    Attributes:
        port: The port that it listens on, once it has started.
    """

    def __init__(
        self,
        spool: Path,
        destination: Destination,
        settings: Settings,
        *,
        address: tuple[str, int],
        idle: float,
        capacity: float,
        callers: Sequence[Caller] = (),
        listen_tls: ssl.SSLContext | None = None,
        forward_tls: ssl.SSLContext | None = None,
    ) -> None:
        self._host = listening_address(address[0], restricted=bool(callers))
        if not 0 <= idle < math.inf:
            raise ValueError(f"the quiet period must be 0 seconds or more, got {idle}.")
        if not capacity > 0:
            raise ValueError("the spool's capacity must be more than 0.")
        self._settings = replace(settings, model=settings.load("series")[0].require("ct"))
        self._root, self._capacity, self._idle = spool, capacity, idle
        self._destination, self._callers = destination, callers
        self._listen_tls, self._forward_tls = listen_tls, forward_tls
        self.port = address[1]

    def __enter__(self) -> Self:
        stop, connections = threading.Event(), Connections()
        with ExitStack() as stack:
            spool = stack.enter_context(closing(Spool(self._root, capacity=self._capacity)))
            stack.enter_context(crashes_recorded(spool))
            pool = stack.enter_context(ThreadPoolExecutor(2, thread_name_prefix="softae-node"))
            stack.callback(connections.cut)
            receiver = Receiver(
                spool,
                (self._host, self.port),
                callers=self._callers,
                tls=self._listen_tls,
                connections=connections,
            )
            stack.callback(receiver.close)
            stack.callback(stop.set)
            forwarder = Forwarder(
                spool, self._destination, tls=self._forward_tls, connections=connections
            )
            self._workers = [
                pool.submit(denoise_forever, spool, self._settings, idle=self._idle, stop=stop),
                pool.submit(forwarder.run, stop),
            ]
            self.port = receiver.port
            log.info("%s is listening on %s port %d.", AE_TITLE, self._host, self.port)
            self._stack = stack.pop_all()
        return self

    def wait(self) -> None:
        """Block until interrupted, or raise the error that ended one of the node's threads."""
        for worker in wait(self._workers, return_when=FIRST_COMPLETED).done:
            worker.result()

    def __exit__(self, *exception: object) -> None:
        self._stack.close()
        log.info("Stopped. The next start takes up whatever is left in the spool.")
