"""Who the node talks to, and how its connections are set up."""

import functools
import ipaddress
import re
import socket
import ssl
import sys
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pynetdicom import AE
from pynetdicom.events import Event

AE_TITLE = "SOFTAE"
PDU_BYTES = 2**20
"""The longest message that peers may send. Each one costs a trip through Python."""

SILENCE_SECONDS = 60
"""How long a peer may stay silent before its connection is dropped."""

_TITLE = r"(?P<title>[!-\[\]-~](?:[ -\[\]-~]{0,14}[!-\[\]-~])?)"


@dataclass(frozen=True)
class Destination:
    """The DICOM node that gets the derived series."""

    title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read ``AE@HOST:PORT``. An IPv6 address goes in brackets.

        Example:
            >>> Destination.parse("PACS@[::1]:104")
            Destination(title='PACS', host='::1', port=104)
        """
        match = re.fullmatch(rf"{_TITLE}@(?P<host>[\w.-]+|\[[\w:.%]+\]):(?P<port>\d+)", text)
        if not match or not 0 < int(match["port"]) < 2**16:
            raise ValueError(
                f"{text!r} is not a destination. Write AE@HOST:PORT, with an AE title of at most "
                "16 characters, such as PACS@pacs.example.org:104."
            )
        return cls(match["title"], match["host"].strip("[]"), int(match["port"]))


@dataclass(frozen=True)
class Caller:
    """An AE title that may call the node, from one network or from anywhere."""

    title: str
    network: ipaddress.IPv4Network | ipaddress.IPv6Network | None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read ``AE``, ``AE@ADDRESS`` or ``AE@NETWORK/BITS``."""
        title, at, network = text.partition("@")
        with suppress(ValueError):
            if re.fullmatch(_TITLE, title) and "," not in title:
                return cls(title, ipaddress.ip_network(network, strict=False) if at else None)
        raise ValueError(
            f"{text!r} is not a caller. Write one AE title of at most 16 characters, alone or "
            "with an IP address or network, such as CT1@192.0.2.0/24."
        )

    def matches(self, title: str, address: str) -> bool:
        """Whether this is the caller that gave ``title`` and connected from ``address``."""
        peer = ipaddress.ip_address(address)
        peer = getattr(peer, "ipv4_mapped", None) or peer
        return title == self.title and (self.network is None or peer in self.network)


def listening_address(host: str, *, restricted: bool) -> str:
    """Return the IP address to listen on. Only a ``restricted`` node may leave loopback."""
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise ValueError(f"{host!r} is not an IP address. Give one of this machine's.") from None
    if not (address.is_loopback or restricted):
        raise ValueError(
            f"{host} can be reached from other machines. "
            "Name each caller that may send images with --allow AE[@ADDRESS]."
        )
    return str(address)


class _ServerContext(ssl.SSLContext):
    """Leaves the handshake to the connection's own thread.

    pynetdicom wraps sockets in the thread that accepts them, which one silent peer would stop.
    """

    def wrap_socket(self, sock: socket.socket, *args: Any, **options: Any) -> ssl.SSLSocket:
        return super().wrap_socket(sock, server_side=True, do_handshake_on_connect=False)


def tls_context(
    *, server: bool, certificate: Path | None, key: Path | None, authority: Path | None
) -> ssl.SSLContext | None:
    """Return the settings for TLS 1.2 or later, or ``None`` if no file is given.

    Args:
        server: Whether it is for the connections that the node accepts, or those that it makes.
        certificate: The node's own certificate chain, as PEM.
        key: Its private key, if that is not in the same file.
        authority: The certificates that a peer's must be signed by. A server without them asks
            for none.
    """
    files = [str(path) for path in (certificate, key, authority) if path]
    if not files:
        return None
    if not certificate and (server or key):
        raise ValueError(f"{files[0]}: is of no use without the node's certificate. Give that too.")
    if not (server or authority):
        raise ValueError(f"{files[0]}: the destination must be verified too. Give --forward-ca.")
    context = (
        _ServerContext(ssl.PROTOCOL_TLS_SERVER)
        if server
        else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    )
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        if certificate:
            context.load_cert_chain(certificate, key)
        if authority:
            context.load_verify_locations(authority)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise ValueError(
            f"{', '.join(files)}: cannot be used for TLS ({error.strerror}). "
            "Give PEM files, and the key that belongs to the certificate."
        ) from error
    return context


def application_entity() -> AE:
    """Return the node's side of its associations."""
    entity = AE(AE_TITLE)
    entity.maximum_pdu_size = PDU_BYTES
    entity.maximum_associations = 32
    entity.acse_timeout = entity.connection_timeout = 10
    entity.dimse_timeout = entity.network_timeout = SILENCE_SECONDS
    return entity


class Connections:
    """The node's open sockets. pynetdicom's own abort waits for a peer that has stalled."""

    def __init__(self) -> None:
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._cut = False

    def opened(self, event: Event) -> None:
        """Take a new connection: the handler of ``EVT_CONN_OPEN``."""
        transport: Any = event.assoc.dul.socket
        connection = transport.socket
        transport.recv = functools.partial(_receive, connection)
        connection.settimeout(SILENCE_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with self._lock:
            self._sockets.add(connection)
        if self._cut:
            self.cut()

    def cut(self) -> None:
        """End every connection, and any that opens later."""
        with self._lock:
            self._cut = True
            for connection in self._sockets:
                with suppress(OSError):
                    # Not SSLSocket's shutdown, after which a write would go out unencrypted.
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)


def _receive(connection: socket.socket, count: int) -> bytearray:
    """Read ``count`` bytes, or fewer if the peer closes, in place of ``AssociationSocket.recv``.

    That reads 4 kB at a time. Worse, DCMTK and Orthanc hold back the end of each message until
    TCP acknowledges its start, which Linux puts off for 40 ms unless it is asked after each read.
    """
    data = bytearray()
    while len(data) < count and (chunk := connection.recv(min(count - len(data), PDU_BYTES))):
        data += chunk
        if sys.platform == "linux":
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
    return data
