import signal
import stat

import pytest

from monai_softae import cli, denoise_datasets
from scripts.node.harness import (
    LOOPBACK,
    Archive,
    NodeProcess,
    is_drained,
    reserved_port,
    send,
    wait_until,
)
from tests.builders import ct_series


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_kill_loses_nothing_and_sigterm_ends_it_cleanly(tmp_path):
    images = ct_series(3, PatientName="Doe^Jane", PatientID="Doe123", SeriesInstanceUID="Doe")
    arrived = {}

    def store(event):
        arrived[event.dataset.SOPInstanceUID] = event.dataset.PixelData
        return 0

    with reserved_port() as port, reserved_port() as destination:
        node = NodeProcess(tmp_path, port, destination, "--idle", "1e6")
        with node.running():
            assert send(port, images) == [0, 0, 0]

        node = NodeProcess(tmp_path, port, destination, "--idle", "0.1")
        archive = Archive(destination, store)
        with node.running() as process:
            wait_until(lambda: any((node.spool / "outgoing").iterdir()))
            modes = {stat.S_IMODE(path.stat().st_mode) for path in node.spool.glob("outgoing/**/*")}
            archive.start()
            try:
                wait_until(lambda: is_drained(node.spool))
            finally:
                archive.stop()
            process.send_signal(signal.SIGTERM)
            assert process.wait(120) == 0

    assert arrived == {one.SOPInstanceUID: one.PixelData for one in denoise_datasets(images)}
    assert modes == {0o600, 0o700}
    log = node.log.read_text()
    assert "Stopped" in log.splitlines()[-1]
    assert "Doe" not in log
    assert "Traceback" not in log


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "0.0.0.0"], "Name each caller"),
        (["--forward", "archive"], "Write AE@HOST:PORT"),
        (["--allow", "A,B"], "is not a caller"),
        (["--idle", "nan"], "quiet period"),
        (["--max-spool", "0"], "capacity"),
        (["--strength", "2"], "strength"),
        (["--model", "none"], "none"),
        (["--tls-ca", "ca.pem"], "without the node's certificate"),
    ],
)
def test_a_wrong_option_is_reported_before_anything_is_opened(
    tmp_path, capsys, monkeypatch, options, message
):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("monai_softae.service.node.Node.__enter__", lambda _: pytest.fail("ran"))
    with reserved_port() as port:
        usual = ["--spool", str(tmp_path / "spool"), "--forward", f"A@{LOOPBACK}:{port}"]
        assert cli.main(["serve", *usual, *options]) == 1
    assert message in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
