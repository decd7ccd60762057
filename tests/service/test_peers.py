"""The node between other people's software: DCMTK and Orthanc."""

import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from pydicom import dcmread

from monai_softae import cli
from monai_softae.service.receiver import Receiver
from scripts.node.harness import LOOPBACK, wait_until
from tests.builders import read_all, write_series


def program(name, *, beside=None):
    """Find a program. pynetdicom installs namesakes of DCMTK's, but no `dcmdump`."""
    path = shutil.which(beside or name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not path:
        pytest.skip(f"{name} is not installed")
    return Path(path).with_name(name)


def dcmtk(name, *arguments, **options):
    command = [program(name, beside="dcmdump"), *map(str, arguments)]
    return subprocess.run(command, timeout=120, **options).returncode


def pixels(images):
    return {image.SOPInstanceUID: image.PixelData for image in images}


@pytest.fixture
def series(tmp_path):
    """A series' files, and the pixels that the command makes of them."""
    paths = write_series(tmp_path / "export", count=3)
    assert cli.main(["denoise", str(tmp_path / "export"), str(tmp_path / "denoised")]) == 0
    return paths, pixels(read_all(tmp_path / "denoised"))


def test_storescu_to_the_node_to_storescp(tmp_path, series, serve, drain):
    paths, expected = series
    (received := tmp_path / "received").mkdir()
    with socket.create_server((LOOPBACK, 0)) as listener:
        listener.settimeout(120)
        with serve(to=listener.getsockname()[1]) as port:
            assert dcmtk("echoscu", "-aec", "SOFTAE", LOOPBACK, port) == 0
            assert dcmtk("storescu", "-aec", "SOFTAE", LOOPBACK, port, *paths) == 0
            while len(list(received.iterdir())) < len(paths):
                # storescp cannot listen on loopback alone, so it is handed the connection.
                with listener.accept()[0] as connection:
                    dcmtk("storescp", "--inetd", "-od", received, stdin=connection)
            drain()
    assert pixels(map(dcmread, received.iterdir())) == expected


def test_orthanc_routes_everything_to_the_node_and_gets_each_image_back_once(
    tmp_path, series, serve, drain, reserve, monkeypatch
):
    paths, expected = series
    store, statuses = Receiver._store, []

    def store_and_record(self, event):
        statuses.append(status := store(self, event))
        return status

    monkeypatch.setattr(Receiver, "_store", store_and_record)
    orthanc_port, port, storage = reserve(), reserve(), tmp_path / "storage"
    # The derived images are routed to the node too, which must not denoise them again.
    manual = Path(__file__).parents[2] / "docs/node.md"
    (script,) = re.findall(r"```lua\n(.*?)```", manual.read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "route.lua").write_text(script)
    configuration = {
        "StorageDirectory": str(storage),
        "IndexDirectory": str(tmp_path / "index"),
        "LuaScripts": [str(tmp_path / "route.lua")],
        "HttpServerEnabled": False,
        "DicomAet": "ARCHIVE",
        "DicomPort": orthanc_port,
        "DicomModalities": {"softae": ["SOFTAE", LOOPBACK, port]},
        # Orthanc cannot listen on loopback alone, but it can turn everyone else away.
        "DicomCheckModalityHost": True,
        "DicomAlwaysAllowEcho": False,
        "DicomAlwaysAllowStore": False,
    }
    (tmp_path / "orthanc.json").write_text(json.dumps(configuration))
    log = tmp_path / "orthanc.log"
    log.touch()
    command = [program("Orthanc"), f"--logfile={log}", tmp_path / "orthanc.json"]
    call = ("-aet", "SOFTAE", "-aec", "ARCHIVE", LOOPBACK, orthanc_port)
    with serve(to=orthanc_port, port=port), subprocess.Popen(command) as orthanc:
        try:
            wait_until(lambda: "Orthanc has started" in log.read_text())
            assert dcmtk("storescu", *call, *paths) == 0
            wait_until(lambda: len(statuses) >= 6)
            drain()
        finally:
            orthanc.kill()
    assert statuses == [0] * 6
    stored = pixels(dcmread(path) for path in storage.rglob("*") if path.is_file())
    assert stored == pixels(map(dcmread, paths)) | expected
