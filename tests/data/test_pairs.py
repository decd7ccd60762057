import pickle
import shutil

import numpy as np
import pytest
from pydicom import uid

from monai_softae.data.pairs import find_pairs
from monai_softae.io.dicom import Slice
from monai_softae.io.volumes.nifti import write_nifti
from tests.builders import ct_series, enhanced_dataset, save, set_tags

LOW = 7  # what a low-dose slice has over its partner, in HU


def marked(mark, count=3):
    """Slices whose first pixel is air, and whose others tell the scan and the position."""
    hu = np.ones((count, 8, 8), np.float32) * (mark + 20 * np.arange(count))[:, None, None]
    hu[:, 0, 0] = -1000
    return hu


def write(folder, mark, *, keep=slice(None), **tags):
    tags = {"PatientID": "Anonymous", "ConvolutionKernel": "B30f", **tags}
    return save(ct_series(hu=marked(mark), seed=mark, **tags)[keep], folder)


def marks(pairs):
    """The full-dose marks, after checking that each low-dose slice is its partner's."""
    loaded = [pair.load() for pair in pairs]
    assert all(low[1, 1] - full[1, 1] == LOW for low, full, _ in loaded)
    return [int(full[1, 1]) for _, full, _ in loaded]


@pytest.mark.parametrize(
    ("low", "full"),
    [
        ("{}/quarter_1mm", "{}/full_1mm"),
        ("{}/QUARTER_3MM_SHARP", "{}/Full_3mm_Sharp"),
        ("1mm B30/QD_1mm/quarter_1mm/{}/quarter_1mm", "1mm B30/FD_1mm/full_1mm/{}/full_1mm"),
        (
            "Original Data/Quarter Dose/3mm Slice Thickness/Soft Kernel (B30)/{}",
            "Original Data/Full Dose/3mm Slice Thickness/Soft Kernel (B30)/{}",
        ),
        (
            "LDCT-and-Projection-data/{}/12-23-2021-NA-NA-034/1.000000-Low Dose Images-71448",
            "LDCT-and-Projection-data/{}/08-23-2018-NA-NA-114/1.000000-Full dose images-23860",
        ),
        ("Low Dose Challenge/LDCT/{}", "Low Dose Challenge/NDCT/{}"),
    ],
)
def test_published_layouts_pair_within_each_patient(tmp_path, low, full):
    for patient, mark in (("L067", 100), ("C002", 200)):
        write(tmp_path / low.format(patient), mark + LOW)
        write(tmp_path / full.format(patient), mark)
    pairs = find_pairs(tmp_path)
    assert marks(pairs) == [200, 220, 240, 100, 120, 140]
    assert [pair.patient for pair in pairs] == ["C002"] * 3 + ["L067"] * 3
    first = pairs[0]
    assert (first.kernel, first.thickness, first.pixel_spacing) == ("B30f", 3, (0.75, 0.75))


def test_folders_named_by_uid_pair_by_description(tmp_path):
    write(tmp_path / "1.2.3", 100 + LOW, PatientID="N012", SeriesDescription="Low Dose Images")
    write(tmp_path / "1.2.4", 100, PatientID="N012", SeriesDescription="Full Dose Images")
    pairs = find_pairs(tmp_path)
    assert marks(pairs) == [100, 120, 140]
    assert pairs[0].patient == "N012"


def test_projections_and_stray_files_are_passed_over(tmp_path):
    write(tmp_path / "L004/a/1-Low Dose Images-1", 100 + LOW)
    write(tmp_path / "L004/a/1-Full Dose Images-2", 100)
    write(tmp_path / "L004/b/1-Full dose projections-3", 300)[0].write_bytes(b"\0" * 128 + b"DICM")
    write(tmp_path / "L004/b/full raw", 400, SOPClassUID=uid.RawDataStorage)
    (tmp_path / "L004/a/1-Low Dose Images-1/LICENSE").write_text("terms")
    (tmp_path / "L004/a/1-Low Dose Images-1/._slice000.dcm").write_bytes(b"resource fork")
    assert marks(find_pairs(tmp_path)) == [100, 120, 140]


def test_position_decides_and_not_name_or_number(tmp_path, caplog):
    low = ct_series(hu=marked(100 + LOW), PatientID="Anonymous", ConvolutionKernel="B30f")[::-1]
    save([set_tags(one, InstanceNumber=n) for n, one in enumerate(low)], tmp_path / "quarter")
    write(tmp_path / "full", 100, keep=slice(1, None))
    assert marks(find_pairs(tmp_path)) == [120, 140]
    assert "1 low-dose slices have no full-dose partner" in caplog.text


@pytest.mark.parametrize(
    "other", [{"ConvolutionKernel": "D45f"}, {"SliceThickness": 1}, {"PixelSpacing": [0.5, 0.5]}]
)
def test_other_reconstructions_never_pair(tmp_path, other):
    write(tmp_path / "L001/quarter_a", 100 + LOW)
    write(tmp_path / "L001/full_a", 200, **other)
    with pytest.raises(ValueError, match="shares its kernel, thickness"):
        find_pairs(tmp_path)
    write(tmp_path / "L001/full_b", 100)
    write(tmp_path / "L001/quarter_b", 200 + LOW, **other)
    assert marks(find_pairs(tmp_path)) == [100, 120, 140, 200, 220, 240]


def test_other_patients_never_pair(tmp_path):
    write(tmp_path / "ann/low", 100 + LOW)
    write(tmp_path / "bob/full", 100)
    with pytest.raises(ValueError, match="No patient has both doses"):
        find_pairs(tmp_path)


def test_any_two_folders_pair_by_patient_id_which_stays_hidden(tmp_path):
    for mark, patient in ((100, "MRN-1234"), (200, "MRN-5678")):
        write(tmp_path / f"a/{mark}", mark + LOW, PatientID=patient)
        write(tmp_path / f"b/{999 - mark}", mark, PatientID=patient)
    pairs = find_pairs(tmp_path / "a", tmp_path / "b")
    assert marks(pairs) == [100, 120, 140, 200, 220, 240]
    assert [pair.patient for pair in pairs] == ["P001"] * 3 + ["P002"] * 3


def test_an_anonymous_patient_has_one_label_for_all_reconstructions(tmp_path):
    for patient in ("ann", "bob"):
        for mm in (1, 3):
            write(tmp_path / f"low/{mm}mm/{patient}", 100 + LOW, SliceThickness=mm)
            write(tmp_path / f"full/{mm}mm/{patient}", 100, SliceThickness=mm)
    labels = [pair.patient for pair in find_pairs(tmp_path)][::3]
    assert labels[:2] == labels[2:]
    assert labels[0] != labels[1]


def test_a_noisy_copy_that_kept_its_uids_pairs(tmp_path):
    save(ct_series(hu=marked(100 + LOW)), tmp_path / "noisy")
    save(ct_series(hu=marked(100)), tmp_path / "clean")
    assert marks(find_pairs(tmp_path)) == [100, 120, 140]


def test_enhanced_ct_pairs_frame_by_frame(tmp_path):
    save([enhanced_dataset(marked(100 + LOW))], tmp_path / "low")
    save([enhanced_dataset(marked(100), seed=1)], tmp_path / "full")
    pairs = find_pairs(tmp_path)
    assert marks(pairs) == [100, 120, 140]
    assert pairs[0].kernel == "B30"


def test_two_possible_partners_are_refused(tmp_path):
    write(tmp_path / "L001/quarter", 100 + LOW)
    write(tmp_path / "L001/full arterial", 100)
    write(tmp_path / "L001/full venous", 200)
    with pytest.raises(ValueError, match=r"could pair with both .*arterial.*venous"):
        find_pairs(tmp_path)


def test_a_damaged_slice_is_named(tmp_path):
    write(tmp_path / "full", 100)
    path = write(tmp_path / "low", 100 + LOW)[1]
    path.write_bytes(path.read_bytes()[:400])
    with pytest.raises(ValueError, match=path.name):
        find_pairs(tmp_path)


def test_a_garbled_attribute_is_named(tmp_path):
    path = write(tmp_path / "low", 100)[0]
    path.write_bytes(path.read_bytes().replace(b"SH\x04\x00B30f", b"FD\x04\x00B30f"))
    with pytest.raises(ValueError, match=f"{path.name}: is damaged"):
        find_pairs(tmp_path)


def test_finding_reads_no_pixels_and_pairs_travel(tmp_path, monkeypatch):
    write(tmp_path / "low", 100 + LOW)
    write(tmp_path / "full", 100)
    with monkeypatch.context() as patch:
        patch.delattr(Slice, "read")
        pairs = find_pairs(tmp_path)
    assert marks(pickle.loads(pickle.dumps(pairs))) == [100, 120, 140]


def test_padding_is_what_either_slice_declares(tmp_path):
    write(tmp_path / "low", 100 + LOW)
    full = ct_series(hu=marked(100), PatientID="Anonymous", ConvolutionKernel="B30f")
    full[0].add_new("PixelPaddingValue", "SS", -1000)
    save(full, tmp_path / "full")
    assert np.argwhere(find_pairs(tmp_path)[0].load()[2]).tolist() == [[0, 0]]


@pytest.mark.parametrize("stored", [lambda hu: (hu + 1024.0) / 4096, lambda hu: hu.astype("i2")])
def test_arrays_pair_by_name_and_come_back_in_hu(tmp_path, stored):
    for patient, mark in (("L067", 100), ("L506", 200)):
        for index, image in enumerate(marked(mark, 2)):
            np.save(tmp_path / f"{patient}_{index}_input.npy", stored(image + LOW))
            np.save(tmp_path / f"{patient}_{index}_target.npy", stored(image))
    pairs = find_pairs(tmp_path)
    assert marks(pairs) == [100, 120, 200, 220]
    assert [pair.patient for pair in pairs] == ["L067", "L067", "L506", "L506"]


def test_arrays_in_unknown_units_are_refused(tmp_path):
    for name in ("a_input.npy", "a_target.npy"):
        np.save(tmp_path / name, marked(100)[0] + 1024)
    with pytest.raises(ValueError, match=r"a_input\.npy.*neither HU"):
        find_pairs(tmp_path)[0].load()


def test_volumes_pair_by_name_and_geometry(tmp_path):
    affine = np.diag([0.5, 0.5, 2.0, 1.0])
    for folder, extra in (("a", LOW), ("b", 0)):
        (tmp_path / folder).mkdir()
        for case, mark in ((1, 100), (2, 200)):
            write_nifti(tmp_path / folder / f"case{case}.nii.gz", marked(mark + extra).T, affine)
    pairs = find_pairs(tmp_path / "a", tmp_path / "b")
    assert marks(pairs) == [100, 120, 140, 200, 220, 240]
    assert (pairs[0].pixel_spacing, pairs[0].thickness) == ((0.5, 0.5), 2)
    assert pairs[0].patient != pairs[3].patient

    shutil.copy(tmp_path / "b/case1.nii.gz", tmp_path / "reference.nii.gz")
    assert len(find_pairs(tmp_path / "a/case1.nii.gz", tmp_path / "reference.nii.gz")) == 3

    affine[2, 3] = 2
    write_nifti(tmp_path / "b/case1.nii.gz", marked(100).T, affine)
    with pytest.raises(ValueError, match="shape or geometry"):
        find_pairs(tmp_path / "a", tmp_path / "b")


def test_what_is_missing_is_named(tmp_path):
    assert find_pairs(None) == []
    with pytest.raises(FileNotFoundError):
        find_pairs(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="no low-dose"):
        find_pairs(tmp_path)
    write(tmp_path / "quarter", 100)
    with pytest.raises(ValueError, match="no full-dose"):
        find_pairs(tmp_path)
    with pytest.raises(ValueError, match="both doses"):
        find_pairs(tmp_path, tmp_path)


def test_the_mayo_sample(real_data):
    pairs = find_pairs(real_data / "mayo/train")
    assert {pair.patient for pair in pairs} == {"L096", "L143", "L192", "L286"}
    assert sorted(pair.kernel for pair in pairs) == ["B30f"] * 14 + ["D45f"] * 22
    assert all(pair.low.path.name.replace("QD", "FD") == pair.full.path.name for pair in pairs)
