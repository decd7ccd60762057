import errno
import os
import shutil
import stat
from contextlib import closing
from types import SimpleNamespace

import pytest

from monai_softae.service.spool import Spool


@pytest.fixture
def held(spool):
    with closing(Spool(spool, capacity=1000)) as held:
        yield held


def contents(folder):
    return sorted(path.read_bytes() for path in folder.rglob("*.dcm"))


def test_an_image_and_the_names_that_lead_to_it_are_flushed_in_order(held, monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.append(os.fstat(descriptor)))
    held.store("1.2", b"image")
    [path] = held.incoming.rglob("*.dcm")
    expected = [path, held.incoming, path.parent]
    assert [one.st_ino for one in flushed] == [one.stat().st_ino for one in expected]
    assert flushed[0].st_size == 5
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_failed_write_leaves_nothing(held, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.EIO, "bad disk")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="bad disk"):
        held.store("1.2", b"image")
    assert [path.name for path in held.root.rglob("*") if path.is_file()] == ["format"]


def test_each_image_restarts_the_quiet_period_of_its_own_series(spool, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: 0.0)
        held = Spool(spool, capacity=1000)
    with closing(held):
        held.store("1.2", b"a")
        held.store("1.3", b"b")
        for folder in held.incoming.iterdir():
            os.utime(folder, (0, 0))
        held.store("1.2", b"late")
        assert contents(held.claim(idle=1000)) == [b"b"]
        assert held.claim(idle=1000) is None


def test_an_interrupted_series_meets_its_late_slices_once_each(held):
    held.store("1.2", b"a")
    held.claim(idle=0)
    held.store("1.2", b"a")
    held.store("1.2", b"late")
    held.release()
    assert contents(held.claim(idle=0)) == [b"a", b"late"]


def test_room_for_the_results_is_kept_on_the_disk(held, monkeypatch):
    def usage(path):
        return SimpleNamespace(free=500 - sum(map(len, contents(held.root))))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    held.store("1.2", b"a" * 100)
    held.store("1.2", b"b" * 100)
    with pytest.raises(OSError, match="full"):
        held.store("1.2", b"c" * 100)


def test_what_is_set_aside_takes_none_of_the_capacity(held):
    held.store("1.2", b"a" * 900)
    folder = held.claim(idle=0)
    held.set_aside(folder, list(folder.iterdir()), "why")
    held.store("1.3", b"b" * 900)
    assert len(contents(held.root)) == 2


def test_an_existing_folder_is_made_private_and_unfinished_files_go(spool):
    (spool / "lost+found").mkdir(parents=True)
    spool.chmod(0o777)
    Spool(spool, capacity=1).close()
    (spool / "scratch" / "half").touch()
    Spool(spool, capacity=1).close()
    assert stat.S_IMODE(spool.stat().st_mode) == 0o700
    assert not any((spool / "scratch").iterdir())


def test_two_nodes_cannot_share_a_spool(held):
    with pytest.raises(OSError, match="another node is using it"):
        Spool(held.root, capacity=1)


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "scratch").mkdir()
    with pytest.raises(FileExistsError, match="holds other files"):
        Spool(tmp_path, capacity=1)
    assert list(tmp_path.iterdir()) == [tmp_path / "scratch"]


def test_another_users_folder_is_refused(spool, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: spool.stat().st_uid + 1)
    with pytest.raises(PermissionError, match="another user"):
        Spool(spool, capacity=1)


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "format").write_text("softae spool 2\n")
    with pytest.raises(ValueError, match="another format"):
        Spool(tmp_path, capacity=1)
