import shutil
import socket
import ssl
import subprocess

import pytest

from monai_softae.service.network import Caller, Destination, listening_address, tls_context
from scripts.node.harness import LOOPBACK, send, wait_until
from tests.builders import ct_series


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Self-signed certificates with their keys: `node` and `peer` for loopback, and `stranger`."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    folder = tmp_path_factory.mktemp("pem")
    names = {"node": f"IP:{LOOPBACK}", "peer": f"IP:{LOOPBACK}", "stranger": "DNS:other.invalid"}
    for name, address in names.items():
        command = (
            "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 "
            f"-subj /CN={name} -addext subjectAltName={address} -out {name}.pem -keyout {name}.key"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


def context(pem, *, server, own, trusted):
    return tls_context(
        server=server,
        certificate=own and pem / f"{own}.pem",
        key=own and pem / f"{own}.key",
        authority=trusted and pem / f"{trusted}.pem",
    )


def test_tls_in_both_directions_with_certificates_on_both_sides(pem, serve, archive, drain):
    archive.start(ssl_context=context(pem, server=True, own="peer", trusted="node"))
    with (
        serve(
            listen_tls=context(pem, server=True, own="node", trusted="peer"),
            forward_tls=context(pem, server=False, own="node", trusted="peer"),
        ) as port,
        socket.create_connection((LOOPBACK, port)),  # A silent peer must not hold up the rest.
    ):
        tls = context(pem, server=False, own="peer", trusted="node")
        assert send(port, ct_series(2, size=256), tls_args=(tls, LOOPBACK)) == [0, 0]
        drain()
    assert len(archive.images) == 2


@pytest.mark.parametrize("caller", ["plain", None, "stranger"])
def test_a_caller_without_the_right_certificate_is_turned_away(pem, serve, spool, caller):
    options = {}
    if caller != "plain":
        options["tls_args"] = (context(pem, server=False, own=caller, trusted="node"), LOOPBACK)
    with serve(listen_tls=context(pem, server=True, own="node", trusted="peer")) as port:
        assert send(port, ct_series(1), **options) == [None]
    assert not list(spool.rglob("*.dcm"))


@pytest.mark.parametrize(("shown", "trusted"), [("node", "peer"), ("stranger", "stranger")])
def test_nothing_goes_to_a_destination_with_the_wrong_signer_or_name(
    pem, serve, archive, caplog, shown, trusted
):
    archive.start(ssl_context=context(pem, server=True, own=shown, trusted=None))
    with serve(forward_tls=context(pem, server=False, own=None, trusted=trusted)) as port:
        send(port, ct_series(1))
        wait_until(lambda: "Cannot deliver" in caplog.text)
    assert "CERTIFICATE_VERIFY_FAILED" in caplog.text
    assert not archive.images


def test_old_versions_of_tls_are_off(pem):
    tls = context(pem, server=True, own="node", trusted=None)
    assert tls.minimum_version == ssl.TLSVersion.TLSv1_2


@pytest.mark.parametrize(
    ("server", "files", "message"),
    [
        (True, (None, None, "peer.pem"), "without the node's certificate"),
        (False, (None, "node.key", "peer.pem"), "without the node's certificate"),
        (False, ("node.pem", "node.key", None), "must be verified"),
        (True, ("node.pem", "peer.key", None), "cannot be used for TLS"),
        (True, ("missing.pem", None, None), r"missing\.pem: cannot be used"),
    ],
)
def test_half_a_tls_setup_is_an_error_not_plain_text(pem, server, files, message):
    certificate, key, authority = (name and pem / name for name in files)
    with pytest.raises(ValueError, match=message):
        tls_context(server=server, certificate=certificate, key=key, authority=authority)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_only_a_restricted_node_may_leave_loopback(host):
    assert listening_address(host, restricted=True) == host
    with pytest.raises(ValueError, match="--allow"):
        listening_address(host, restricted=False)


def test_loopback_needs_no_callers_and_names_are_not_looked_up():
    assert listening_address("localhost", restricted=False) == "127.0.0.1"
    assert listening_address("::1", restricted=False) == "::1"
    with pytest.raises(ValueError, match="not an IP address"):
        listening_address("", restricted=False)


def test_a_title_may_hold_spaces_and_an_at_sign():
    assert Destination.parse("MY P@CS@host-1.example:104") == Destination(
        "MY P@CS", "host-1.example", 104
    )


@pytest.mark.parametrize(
    "text", ["host:104", "@host:104", "A@host", "A@host:0", "A@h:70000", f"{'A' * 17}@h:1", "Å@h:1"]
)
def test_malformed_destinations_are_refused(text):
    with pytest.raises(ValueError, match="Write AE@HOST:PORT"):
        Destination.parse(text)


@pytest.mark.parametrize("text", ["", " ", "CT1,CT2", "CT1@", "CT1@scanner.example", "A" * 17])
def test_malformed_callers_are_refused(text):
    with pytest.raises(ValueError, match="is not a caller"):
        Caller.parse(text)


def test_an_ipv4_caller_is_known_on_an_ipv6_socket():
    caller = Caller.parse("CT1@192.0.2.0/24")
    assert caller.matches("CT1", "::ffff:192.0.2.7")
    assert not caller.matches("CT1", "::1")
