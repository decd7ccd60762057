import errno
import logging
import os
import shutil
import socket
import stat
import threading

import numpy as np
import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, _config, evt

from monai_softae import denoise_datasets, denoise_files, pipeline
from monai_softae.io.dicom import SOP_CLASSES, TRANSFER_SYNTAXES
from monai_softae.service import denoiser, forwarder
from monai_softae.service.network import Caller
from scripts.node.harness import LOOPBACK, associate, send, wait_until
from tests.builders import ct_dataset, ct_image, ct_series, enhanced_dataset, read_all, save

NEVER = 1e6


def by_uid(images):
    return {image.SOPInstanceUID: image for image in images}


def pixels(images):
    return {image.SOPInstanceUID: image.PixelData for image in images}


def images_in(folder):
    return list(folder.rglob("*.dcm"))


def test_what_arrives_is_what_the_command_writes(tmp_path, serve, archive, spool, drain):
    images = [*ct_series(3), enhanced_dataset(np.stack([ct_image(), ct_image(seed=1)]), seed=1)]
    save(images, tmp_path / "in")
    denoise_files(tmp_path / "in", tmp_path / "out", strength=0.5)
    archive.start()
    with serve(strength=0.5) as port:
        assert send(port, images) == [0] * 4
        drain()
    assert len(archive.images) == 4
    assert by_uid(archive.images) == by_uid(read_all(tmp_path / "out"))
    assert not images_in(spool)


def test_it_answers_echo_and_takes_ct_in_every_syntax_that_is_decoded(serve):
    entity = AE()
    for sop_class in (*SOP_CLASSES, uid.MRImageStorage):
        for syntax in TRANSFER_SYNTAXES:
            entity.add_requested_context(sop_class, syntax)
    with serve() as port:
        association = associate(port)
        assert association.send_c_echo().Status == 0
        association.release()
        association = entity.associate(LOOPBACK, port)
        association.release()
    assert len(association.accepted_contexts) == len(SOP_CLASSES) * len(TRANSFER_SYNTAXES)
    assert {one.abstract_syntax for one in association.rejected_contexts} == {uid.MRImageStorage}


def test_a_sender_is_never_asked_to_compress_with_loss(serve):
    with serve() as port:
        offer = [uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000Lossless]
        association = associate(port, syntax=offer)
        association.release()
    assert association.accepted_contexts[-1].transfer_syntax == [uid.JPEG2000Lossless]


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless]
)
def test_other_syntaxes_give_the_same_pixels(serve, archive, drain, syntax):
    image = ct_dataset()
    [expected] = denoise_datasets([image])
    if syntax.is_compressed:
        image.compress(syntax, generate_instance_uid=False)
    archive.start()
    with serve() as port:
        assert send(port, [image], syntax=syntax) == [0]
        drain()
    assert [one.PixelData for one in archive.images] == [expected.PixelData]


def test_real_files_in_fifteen_syntaxes(real_data, serve, archive, drain, monkeypatch):
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)  # Send the bytes as they are.
    paths = sorted((real_data / "scanners/transfer-syntaxes").glob("*.dcm"))
    archive.start()
    with serve(strength=0) as port:
        for path in paths:
            assert send(port, [path], syntax=dcmread(path).file_meta.TransferSyntaxUID) == [0]
            drain()
    assert len(paths) == len(archive.images) == 15


def test_a_series_waits_on_disk_and_a_restart_delivers_it(serve, archive, spool, drain):
    images = ct_series(3)
    archive.start()
    with serve(idle=NEVER) as port:
        for count, image in enumerate(images, start=1):
            assert send(port, [image]) == [0]
            assert pixels(read_all(spool)) == pixels(images[:count])
    assert not archive.images
    with serve():
        drain()
    assert by_uid(archive.images) == by_uid(denoise_datasets(images))


def test_a_late_slice_joins_its_series_and_a_repeat_has_the_same_uids(serve, archive, drain):
    images = ct_series(3)
    archive.start()
    with serve() as port:
        for part in (images[1:], images[:1], images):
            send(port, part)
            drain()
    assert len(archive.images) == 6
    assert by_uid(archive.images[:3]) == by_uid(archive.images[3:])
    assert len({(one.SeriesInstanceUID, one.SeriesNumber) for one in archive.images}) == 1


def test_an_image_sent_twice_is_delivered_once(serve, archive, spool, drain):
    with serve(idle=NEVER) as port:
        for syntax in (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian) * 2:
            assert send(port, ct_series(1), syntax=syntax) == [0]
    archive.start()
    with serve():
        drain()
    assert (len(archive.images), images_in(spool)) == (1, [])


def test_its_own_output_is_acknowledged_and_dropped(serve, spool):
    with serve(idle=NEVER) as port:
        assert send(port, denoise_datasets(ct_series(2), strength=0.3)) == [0, 0]
    assert not images_in(spool)


def test_an_unreachable_destination_is_retried_with_longer_waits(serve, archive, drain, caplog):
    with serve() as port:
        send(port, ct_series(1))
        wait_until(lambda: caplog.text.count("Cannot deliver") > forwarder.MOST_REFUSALS)
        archive.start()
        drain()
    waits = [one.args[-1] for one in caplog.records if one.msg.startswith("Cannot deliver")]
    assert waits[:4] == [0.01, 0.02, 0.04, 0.04]
    assert len(archive.images) == 1


def test_a_restart_with_other_settings_delivers_what_was_already_derived(
    serve, archive, spool, drain
):
    with serve() as port:
        send(port, ct_series(1))
        wait_until(lambda: images_in(spool / "outgoing") and not any((spool / "working").iterdir()))
    archive.start()
    with serve(strength=0.5):
        drain()
    assert archive.images == denoise_datasets(ct_series(1))


def test_a_full_destination_is_retried_for_ever_and_a_warning_is_a_delivery(
    serve, archive, drain, monkeypatch
):
    monkeypatch.setattr(forwarder, "MOST_REFUSALS", 2)
    statuses = iter([0xA700, 0xA701, 0xA700, 0xB000])
    archive.answer = lambda image: next(statuses)
    archive.start()
    with serve() as port:
        send(port, ct_series(1))
        drain()
    assert len(archive.images) == 1


def test_an_image_that_the_destination_refuses_blocks_nothing_and_can_be_sent_again(
    serve, archive, spool, drain, monkeypatch
):
    monkeypatch.setattr(forwarder, "MOST_REFUSALS", 2)
    archive.answer = lambda image: 0xC000 if image.InstanceNumber == 1 else 0
    archive.start()
    with serve() as port:
        send(port, ct_series(3))
        drain()
        assert [image.InstanceNumber for image in archive.images] == [2, 3]
        [folder] = (spool / "refused").iterdir()
        assert "0xC000" in (folder / "reason.txt").read_text()
        archive.answer = lambda image: 0
        shutil.move(folder, spool / "outgoing")
        drain()
    assert [image.InstanceNumber for image in archive.images] == [2, 3, 1]


def test_an_old_destination_gets_implicit_vr_and_no_enhanced_ct(
    serve, archive, spool, drain, monkeypatch
):
    monkeypatch.setattr(forwarder, "MOST_REFUSALS", 2)
    archive.entity.supported_contexts = []
    archive.entity.add_supported_context(uid.CTImageStorage, uid.ImplicitVRLittleEndian)
    archive.start()
    with serve() as port:
        send(port, [enhanced_dataset(np.stack([ct_image()] * 2), seed=1), ct_dataset()])
        drain()
    assert archive.images[0].PixelData == denoise_datasets([ct_dataset()])[0].PixelData
    assert [one.SOPClassUID for one in read_all(spool)] == [uid.EnhancedCTImageStorage]


def test_a_damaged_series_is_set_aside_whole_and_can_be_tried_again(serve, archive, spool, drain):
    damaged, sound = ct_series(2), ct_series(1, seed=1)
    damaged[1].PixelData = damaged[1].PixelData[:100]
    with serve(idle=NEVER) as port:
        assert send(port, [*damaged, *sound]) == [0, 0, 0]
    archive.start()
    with serve():
        drain()
        assert archive.images == denoise_datasets(sound)
        [folder] = (spool / "failed").iterdir()
        assert pixels(read_all(folder)) == pixels(damaged)
        reason = (folder / "reason.txt").read_text()
        assert "100 bytes of pixels" in reason
        (folder / reason.partition(":")[0]).unlink()
        shutil.move(folder, spool / "incoming")
        drain()
    assert archive.images[1:] == denoise_datasets(damaged[:1])
    assert not any((spool / "failed").iterdir())


def test_a_localiser_is_set_aside_and_the_rest_of_its_series_goes_on(serve, archive, spool, drain):
    images = ct_series(2)
    images[0].ImageType = ["DERIVED", "PRIMARY", "LOCALIZER"]
    archive.start()
    with serve() as port:
        send(port, images)
        drain()
    assert archive.images == denoise_datasets(images[1:])
    assert pixels(read_all(spool / "failed")) == pixels(images[:1])
    assert next(spool.rglob("reason.txt")).read_text().startswith("localiser")


def fail_once(monkeypatch, error):
    original, errors = pipeline.write_result, [error]

    def replacement(*arguments, **options):
        if errors:
            raise errors.pop()
        return original(*arguments, **options)

    monkeypatch.setattr(pipeline, "write_result", replacement)


def test_an_unexpected_error_costs_only_its_series(
    serve, archive, spool, drain, monkeypatch, caplog
):
    fail_once(monkeypatch, RuntimeError("Doe^Jane"))
    archive.start()
    with serve() as port:
        send(port, [ct_dataset(), ct_dataset(seed=1)])
        drain()
    assert len(archive.images) == len(images_in(spool / "failed")) == 1
    assert "RuntimeError" in caplog.text
    assert "Doe" not in caplog.text


def test_a_disk_that_fills_while_denoising_only_delays_the_series(
    serve, archive, spool, drain, monkeypatch
):
    fail_once(monkeypatch, OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
    monkeypatch.setattr(denoiser, "_PAUSE_SECONDS", 0)
    archive.start()
    with serve() as port:
        send(port, ct_series(1))
        drain()
    assert (len(archive.images), images_in(spool)) == (1, [])


def test_a_full_spool_refuses_until_it_has_delivered(serve, archive, drain):
    images = ct_series(3)
    capacity = 2.5 * len(images[0].PixelData) + 2000
    with serve(capacity=capacity, idle=NEVER) as port:
        assert send(port, images) == [0, 0, 0xA700]
    with serve(capacity=capacity) as port:
        assert send(port, images[2:]) == [0xA700]
        archive.start()
        drain()
        assert send(port, images[2:]) == [0]
        drain()
    assert len(archive.images) == 3


def test_objects_that_are_not_ct_images_get_the_proper_status(tmp_path, serve, spool, monkeypatch):
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)  # Send the bytes as they are.
    paths = save([ct_dataset(SeriesInstanceUID=None), ct_dataset()], tmp_path / "in")
    head, _, tail = paths[1].read_bytes().rpartition(uid.CTImageStorage.encode())
    paths[1].write_bytes(head + uid.MRImageStorage.encode() + tail)
    with serve(idle=NEVER) as port:
        assert send(port, paths) == [0xC000, 0xA900]
    assert not images_in(spool)


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_the_spool_and_the_log_name_no_patient(tmp_path, serve, archive, spool, drain, caplog):
    caplog.set_level(logging.INFO, "monai_softae")
    tags = {"PatientName": "Doe^Jane", "PatientID": "Doe123", "SeriesDescription": "Doe"}
    sound = ct_dataset(SeriesInstanceUID="../../Doe", **tags)
    damaged = ct_dataset(seed=1, PixelData=b"Doe ", **tags)
    archive.start()
    with serve() as port:
        send(port, [sound, damaged])
        drain()
    log = "\n".join(one.getMessage() for one in caplog.records if one.name.startswith("monai_"))
    assert "delivered 1 images" in log
    assert "1 set aside" in log
    written = log + " ".join(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*"))
    for secret in ("Doe", damaged.SOPInstanceUID, damaged.SeriesInstanceUID):
        assert secret not in written
    assert list(tmp_path.iterdir()) == [spool]
    assert stat.S_IMODE(spool.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("allowed", "accepted"),
    [
        (["CT1", "SCANNER"], True),
        (["SCANNER@127.0.0.0/8"], True),
        (["CT1"], False),
        (["SCANNER@127.0.0.2", "CT1@127.0.0.1"], False),
    ],
)
def test_only_allowed_callers_are_accepted(serve, spool, caplog, allowed, accepted):
    with serve(callers=[Caller.parse(one) for one in allowed], idle=NEVER) as port:
        assert send(port, ct_series(1)) == [0 if accepted else None]
    assert len(images_in(spool)) == accepted
    assert caplog.text.count("Rejected the caller 'SCANNER' at 127.0.0.1") == (not accepted)


def test_a_port_in_use_is_reported_and_frees_the_spool(serve):
    with (
        socket.create_server((LOOPBACK, 0)) as other,
        pytest.raises(OSError, match="cannot listen"),
        serve(port=other.getsockname()[1]),
    ):
        pass
    with serve() as port:
        assert send(port, ct_series(1)) == [0]


def test_stopping_cuts_off_stalled_peers_and_keeps_the_image(serve, archive, spool):
    arrived, go_on, closed = threading.Event(), threading.Event(), threading.Event()
    archive.answer = lambda image: arrived.set() or (go_on.wait() and 0xA700)
    archive.start()
    with serve() as port:
        stalled = socket.create_connection((LOOPBACK, port))
        stalled.sendall(b"\x01\x00\x00\x00\x10\x00 the start of a request")
        send(port, ct_series(1))
        arrived.wait()
        archive.entity.active_associations[0].bind(evt.EVT_CONN_CLOSE, lambda _: closed.set())
    with stalled:
        assert stalled.recv(100) == b""
    assert closed.wait(30)
    go_on.set()
    assert len(images_in(spool / "outgoing")) == 1
