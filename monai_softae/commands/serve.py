"""``softae serve``: a DICOM node."""

import argparse
import logging
import os
import signal
from contextlib import suppress
from pathlib import Path

from monai_softae.commands import add_model_arguments

HELP = "Receive CT series over DICOM as SOFTAE, denoise them and forward the results."
EXAMPLE = "softae serve --port 11112 --spool spool --forward PACS@pacs.example.org:104"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("--spool", type=Path, required=True, metavar="DIR", help="where images wait; made private")
    add("--forward", required=True, metavar="AE@HOST:PORT", help="where the results go")
    add("--port", type=int, default=11112, help="the port to listen on (default: 11112)")
    add(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="the IP address to listen on; any but loopback needs --allow (default: 127.0.0.1)",
    )
    add(
        "--allow",
        action="extend",
        nargs="+",
        default=[],
        metavar="AE[@ADDRESS]",
        help="the callers to accept: an AE title, from anywhere or from one IP address or network",
    )
    add(
        "--idle",
        type=float,
        default=5.0,
        metavar="SECONDS",
        help="denoise a series after this long without a new image (default: 5)",
    )
    add(
        "--max-spool",
        type=float,
        default=100.0,
        metavar="GB",
        help="refuse images while this much is waiting (default: 100)",
    )
    add_model_arguments(parser, "ldct_softae")
    tls = parser.add_argument_group("TLS, with PEM files")
    for option, text in {
        "--tls-cert": "accept only TLS, and show this certificate",
        "--tls-key": "its private key",
        "--tls-ca": "accept only callers with a certificate that this authority signed",
        "--forward-ca": "forward over TLS, to a destination that this authority vouches for",
        "--forward-cert": "show this certificate to the destination",
        "--forward-key": "its private key",
    }.items():
        tls.add_argument(
            option, type=lambda text: Path(text).expanduser(), metavar="FILE", help=text
        )


def run(arguments: argparse.Namespace) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        _serve(arguments)


def _serve(arguments: argparse.Namespace) -> None:
    from monai_softae.pipeline import Settings
    from monai_softae.service.network import Caller, Destination, tls_context
    from monai_softae.service.node import Node

    node = Node(
        arguments.spool,
        Destination.parse(arguments.forward),
        Settings(model=arguments.model, strength=arguments.strength, device=arguments.device),
        address=(arguments.host, arguments.port),
        idle=arguments.idle,
        capacity=arguments.max_spool * 1e9,
        callers=[Caller.parse(text) for text in arguments.allow],
        listen_tls=tls_context(
            server=True,
            certificate=arguments.tls_cert,
            key=arguments.tls_key,
            authority=arguments.tls_ca,
        ),
        forward_tls=tls_context(
            server=False,
            certificate=arguments.forward_cert,
            key=arguments.forward_key,
            authority=arguments.forward_ca,
        ),
    )
    os.umask(0o077)
    _start_logging()
    with node:
        node.wait()


def _start_logging() -> None:
    """Log the node's own messages and socket errors. The libraries' others quote the images."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(lambda record: not record.exc_info)
    for name, level in {
        "monai_softae": logging.INFO,
        "pynetdicom.transport": logging.ERROR,
    }.items():
        logging.getLogger(name).setLevel(level)
        logging.getLogger(name).addHandler(handler)
