import os
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from pydicom import FileMetaDataset, dcmwrite, uid
from pydicom.fileset import FileSet

from monai_softae.io.dicom import examine, find_series, group_series
from monai_softae.io.walk import list_files
from tests.builders import (
    DERIVATION,
    code,
    compress,
    ct_dataset,
    ct_image,
    ct_series,
    derive,
    enhanced_dataset,
    item,
    save,
    set_tags,
    write_series,
)


def scan(folder):
    return group_series(map(examine, list_files(folder)))


def test_mixed_series_are_separated_and_sorted_along_their_normal(tmp_path):
    axial, sagittal = ct_series(3, seed=1), ct_series(3, seed=2, PatientID="other")
    for index, (a, s) in enumerate(zip(axial, sagittal, strict=True)):
        a.InstanceNumber = 3 - index
        set_tags(
            s, ImageOrientationPatient=[0, 1, 0, 0, 0, -1], ImagePositionPatient=[-index, 0, 0]
        )
    save([axial[1], sagittal[2], axial[2]], tmp_path / "a b" / ".c", "{}")
    save([sagittal[1], axial[0], sagittal[0]], tmp_path, "ü#,{}.txt")
    found = {series.uid: list(series.files.values()) for series in find_series(tmp_path)}
    assert found == {
        s[0].SeriesInstanceUID: [d.SOPInstanceUID for d in s] for s in (axial, sagittal)
    }


def test_a_file_set_is_read_without_its_dicomdir(tmp_path):
    file_set = FileSet()
    for dataset in ct_series(StudyDate="20240101", StudyTime="12", StudyID="1"):
        file_set.add(dataset)
    file_set.write(tmp_path)
    found = scan(tmp_path)
    assert [len(series.slices) for series in found.series] == [3]
    assert found.skipped == {tmp_path / "DICOMDIR": "not a CT image (Media Storage Directory)"}


def test_strays_pipes_and_link_loops_do_no_harm(tmp_path):
    write_series(tmp_path / "in")
    strays = {
        "empty": b"",
        "notes.dcm": b"text" * 99,
        "._slice000.dcm": b"\0\5",
        "x": b"\x08" + bytes(99),
    }
    for name, content in strays.items():
        (tmp_path / "in" / name).write_bytes(content)
    os.mkfifo(tmp_path / "in/pipe")
    (tmp_path / "in/loop").symlink_to(tmp_path)
    found = scan(tmp_path)
    assert [(len(series.slices), series.problem) for series in found.series] == [(3, None)]
    assert {path.name: why for path, why in found.skipped.items()} == dict.fromkeys(
        strays, "not a format that is read"
    )


@pytest.mark.parametrize("cut", [128, 132])
def test_a_missing_preamble_is_no_obstacle(tmp_path, cut):
    (path,) = write_series(tmp_path, 1)
    path.write_bytes(path.read_bytes()[cut:])
    np.testing.assert_array_equal(find_series(path)[0].read()[0][0], ct_image())


@pytest.mark.parametrize(("implicit", "little"), [(True, True), (False, True), (False, False)])
def test_missing_file_meta_information_is_no_obstacle(tmp_path, implicit, little):
    dataset = ct_dataset(PixelData=ct_image().astype("<i2" if little else ">i2").tobytes())
    dataset.file_meta = FileMetaDataset()
    dcmwrite(tmp_path / "bare", dataset, implicit_vr=implicit, little_endian=little)
    (series,) = find_series(tmp_path)
    np.testing.assert_array_equal(series.read()[0][0], ct_image())
    assert series.header().SeriesDescription == "Abdomen"


def test_copies_are_skipped_in_any_encoding_but_a_reused_uid_is_refused(tmp_path):
    paths = write_series(tmp_path / "a")
    shutil.copy(paths[0], tmp_path / "copy")
    save([compress(ct_series()[1], uid.RLELossless)], tmp_path / "b")
    found = scan(tmp_path)
    assert list(found.series[0].files) == paths
    assert list(found.skipped.values()) == ["duplicate"] * 2
    save([ct_dataset(ct_image() + 1)], tmp_path / "c")
    assert "but another image" in scan(tmp_path).series[0].problem


FLOW = [item(MeasurementUnitsCodeSequence=code("ml/100ml/s", "Flow", "UCUM"))]


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "localiser"),
        ({"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}, "dose or protocol screen"),
        (
            {"ImageType": ["DERIVED", "SECONDARY", "OTHER", "CT_SOM5 PROT"]},
            "dose or protocol screen",
        ),
        ({"SeriesDescription": "Dose Report"}, "dose or protocol screen"),
        (
            {"SOPClassUID": uid.SecondaryCaptureImageStorage},
            "not a CT image (Secondary Capture Image)",
        ),
        ({"SOPClassUID": uid.MRImageStorage, "Modality": "MR"}, "not a CT image (MR Image)"),
        ({"SOPClassUID": "1.2.3"}, "not a CT image (private SOP class)"),
        ({"Modality": "PT"}, "not a CT image (another modality)"),
        ({"PhotometricInterpretation": "RGB"}, "colour image"),
        ({"RescaleType": "MGML"}, "not in Hounsfield units"),
        ({"RescaleType": "US"}, "not in Hounsfield units"),
        ({"RescaleType": None, "RealWorldValueMappingSequence": FLOW}, "not in Hounsfield units"),
        (
            {"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "EFF_ATOMIC_NUM"]},
            "not in Hounsfield units",
        ),
        ({"ModalityLUTSequence": [item()]}, "not in Hounsfield units"),
        ({"RescaleType": None}, None),
        ({"RescaleType": "Houndsfield Unit"}, None),
        ({"RescaleType": "hu"}, None),
        ({"RescaleType": "HU_MOD"}, None),
        ({"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED"]}, None),
        ({"ImageType": ["DERIVED", "SECONDARY", "AXIAL"], "SeriesDescription": "denoised"}, None),
        ({"ContributingEquipmentSequence": [item(Manufacturer="Other")]}, None),
    ],
)
def test_only_ct_slices_in_hounsfield_units_are_taken(tmp_path, tags, reason):
    finding = examine(save([ct_dataset(**tags)], tmp_path)[0])
    assert (finding.skip, len(finding.slices)) == (reason, 0 if reason else 1)


def test_an_enhanced_map_is_skipped(tmp_path):
    (path,) = save([enhanced_dataset(ct_image(16)[None], rescale_type="US")], tmp_path)
    assert examine(path).skip == "not in Hounsfield units"


def test_only_what_was_denoised_last_is_skipped(tmp_path):
    (path,) = write_series(tmp_path / "in", 1)
    for label, reason in [("simulated", None), ("denoised", "already denoised")] * 2:
        ((folder, _),) = derive(path, tmp_path, derivation=replace(DERIVATION, label=label))
        path = folder / "00001.dcm"
        assert examine(path).skip == reason


@pytest.mark.parametrize("size", [0, 60, 132, 200, 400, 900, 1100, 5000])
@pytest.mark.parametrize("shared_folder", [False, True])
def test_a_file_cut_anywhere_spoils_its_own_series_only(tmp_path, size, shared_folder):
    good, bad = ct_series(seed=1), ct_series(seed=2)
    if shared_folder:
        path = save(good + bad, tmp_path)[4]
    else:
        save(good, tmp_path / "good")
        path = save(bad, tmp_path / "bad")[2]
    os.truncate(path, size)
    found = scan(tmp_path)
    problems = {series.uid: series.problem for series in found.series}
    assert problems[good[0].SeriesInstanceUID] is None
    assert problems[bad[0].SeriesInstanceUID].startswith(f"{path}: ")
    assert not found.damaged


def test_a_damaged_file_of_no_known_series_is_reported(tmp_path):
    write_series(tmp_path / "good")
    (path,) = write_series(tmp_path / "bad", 1, seed=1)
    os.truncate(path, 300)
    assert list(scan(tmp_path).damaged) == [path]
    with pytest.raises(ValueError, match="slice000"):
        find_series(tmp_path)


def test_a_broken_link_is_reported_and_spoils_only_a_series_that_it_is_named_like(tmp_path):
    write_series(tmp_path)
    (tmp_path / "latest").symlink_to("nowhere")
    found = scan(tmp_path)
    assert (list(found.damaged), found.series[0].problem) == ([tmp_path / "latest"], None)
    (tmp_path / "slice003.dcm").symlink_to("nowhere")
    assert "slice003.dcm: cannot be read" in scan(tmp_path).series[0].problem


def test_a_file_that_turns_to_zeros_is_not_read_to_its_end(tmp_path):
    (path,) = write_series(tmp_path, 1)
    os.truncate(path, 500)
    os.truncate(path, 2**30)
    assert "zeros in place of attributes" in examine(path).damage


def test_a_real_export_is_sorted(real_data):
    found = scan(real_data / "scanners/philips-export")
    assert [(s.number, len(s.slices)) for s in found.series] == [(201, 4), (202, 4), (203, 4)]
    assert Counter(found.skipped.values()) == {
        "not a CT image (Media Storage Directory)": 6,
        "not a CT image (Secondary Capture Image)": 6,
        "localiser": 1,
    }
