from contextlib import ExitStack, contextmanager

import pytest

from monai_softae.pipeline import Settings
from monai_softae.service import forwarder
from monai_softae.service.network import Destination
from monai_softae.service.node import Node
from scripts.node.harness import LOOPBACK, Archive, is_drained, reserved_port, wait_until


@pytest.fixture
def reserve():
    """Returns a new loopback port at each call, held until the test ends."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(reserved_port())


@pytest.fixture
def archive(reserve):
    """A destination that is not yet started. `answer` gives the status; `images` are stored."""

    def store(event):
        status = archive.answer(event.dataset)
        if status in (0x0000, 0xB000):
            image = event.dataset
            image.file_meta = event.file_meta
            archive.images.append(image)
        return status

    archive = Archive(reserve(), store)
    archive.images, archive.answer = [], lambda image: 0
    yield archive
    archive.stop()


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "spool"


@pytest.fixture
def drain(spool):
    """Waits until the node has nothing left to do."""
    return lambda: wait_until(lambda: is_drained(spool))


@pytest.fixture
def serve(spool, archive, reserve, monkeypatch):
    """Runs a node in this process during a `with` block, and gives its port."""
    monkeypatch.setattr(forwarder, "FIRST_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(forwarder, "LONGEST_WAIT_SECONDS", 0.04)

    @contextmanager
    def serve(*, to=archive.port, host=LOOPBACK, port=None, strength=1.0, **options):
        options = {"idle": 0.05, "capacity": 1e9, **options}
        destination, settings = Destination("ARCHIVE", host, to), Settings(strength=strength)
        address = (LOOPBACK, port or reserve())
        with Node(spool, destination, settings, address=address, **options) as node:
            yield node.port

    return serve
