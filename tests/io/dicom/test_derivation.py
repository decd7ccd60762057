from dataclasses import replace

import numpy as np
import pytest
from pydicom import dcmwrite, uid

from tests.builders import (
    DERIVATION,
    code,
    ct_dataset,
    ct_image,
    ct_series,
    derive,
    enhanced_dataset,
    item,
    read_all,
    save,
    set_stored,
    set_tags,
    to_hu,
    validator_errors,
    write_series,
)

CHANGED = {"SOPInstanceUID", "SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "ImageType"}


def derived(tmp_path, datasets, *arguments):
    save(datasets, tmp_path / "in")
    derive(tmp_path / "in", tmp_path / "out", *arguments)
    return read_all(tmp_path / "out")


def test_a_derived_series_has_its_own_identity_and_names_its_source(tmp_path):
    sources = ct_series(ImageType=["ORIGINAL", "PRIMARY", "AXIAL", "CT_SOM5 SPI"])
    results = derived(tmp_path, sources)
    assert len({d.SOPInstanceUID for d in (*sources, *results)}) == 6
    assert len({d.SeriesInstanceUID for d in (*sources, *results)}) == 2
    for source, result in zip(sources, results, strict=True):
        assert {e.keyword for e in source if e.value and result[e.tag] != e} == CHANGED
        assert result.file_meta.MediaStorageSOPInstanceUID == result.SOPInstanceUID
        assert result.ImageType == ["DERIVED", "SECONDARY", "AXIAL"]
        assert (result.SeriesNumber, result.SeriesDescription) == (1001, "Abdomen denoised")
        (reference,) = result.SourceImageSequence
        assert reference.ReferencedSOPInstanceUID == source.SOPInstanceUID
        assert reference.PurposeOfReferenceCodeSequence[0].CodeValue == "121322"
        assert result.DerivationCodeSequence[0].CodeValue == "113087"
        assert [
            (one.PurposeOfReferenceCodeSequence[0].CodeValue, one.Manufacturer)
            for one in result.ContributingEquipmentSequence
        ] == [("109101", "Scanner maker"), ("109102", "monai-softae")]
    paths = sorted((tmp_path / "out").rglob("*.dcm"))
    assert not validator_errors(paths[0]) | validator_errors(*paths, program="dcentvfy")


def test_a_slice_gives_the_same_file_alone_as_in_its_series(tmp_path):
    paths = write_series(tmp_path / "in")
    ((whole, _),) = derive(tmp_path / "in", tmp_path / "whole")
    ((alone, _),) = derive(paths[2], tmp_path / "alone")
    assert (alone / "00001.dcm").read_bytes() == (whole / "00003.dcm").read_bytes()


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian]
)
@pytest.mark.parametrize("undefined_length", [False, True])
def test_stale_and_private_attributes_go_and_nested_ones_stay(tmp_path, syntax, undefined_length):
    nested = item(CodeMeaning="Kept", Rows=258, ConceptNameCodeSequence=code("1", "Deeper"))
    nested.private_block(0x19, "Vendor", create=True).add_new(1, "LO", "SECRET")
    dataset = ct_dataset(
        SmallestImagePixelValue=-1024,
        LargestImagePixelValue=900,
        IconImageSequence=[item(Rows=1)],
        ProcedureCodeSequence=[nested],
    )
    dataset["ProcedureCodeSequence"].is_undefined_length = undefined_length
    dataset.private_block(0x29, "Vendor", create=True).add_new(1, "OB", b"SECRET")
    dataset.file_meta.TransferSyntaxUID = syntax
    dcmwrite(tmp_path / "in", dataset, enforce_file_format=True)
    ((folder, _),) = derive(tmp_path / "in", tmp_path / "out")
    (result,) = read_all(folder)
    assert b"SECRET" not in (folder / "00001.dcm").read_bytes()
    assert not result.dir("ImagePixelValue", "Icon")
    nested.remove_private_tags()
    assert list(result.ProcedureCodeSequence) == [nested]


@pytest.mark.parametrize("repeats", [1, 9])
@pytest.mark.parametrize(
    ("character_set", "text"),
    [
        ("ISO_IR 192", "胸部平扫薄层重"),
        ("GB18030", "胸部平扫薄层重"),
        (["", "ISO 2022 IR 87"], "胸部単純やまだ"),
        (["", "ISO 2022 IR 149"], "흉부단순촬영상"),
        ("ISO_IR 144", "Грудная"),
        ("ISO_IR 100", "Schädel"),
    ],
)
@pytest.mark.filterwarnings("ignore:The value length")
def test_text_keeps_its_character_set(tmp_path, character_set, text, repeats):
    source = ct_dataset(
        SpecificCharacterSet=character_set,
        PatientName=text,
        Manufacturer=text,
        SeriesDescription=text * repeats,
    )
    (result,) = derived(tmp_path, [source])
    assert len(result.get_item("SeriesDescription").value) <= 64
    assert result.SpecificCharacterSet == source.SpecificCharacterSet
    assert result.PatientName == result.ContributingEquipmentSequence[0].Manufacturer == text
    start, label = result.SeriesDescription.split()
    assert (label, start[:7]) == ("denoised", text)
    assert source.SeriesDescription.startswith(start)


def test_a_models_name_cannot_break_the_header(tmp_path):
    derivation = replace(DERIVATION, description="模型\x1b\n" + "x" * 2000)
    (result,) = derived(tmp_path, [ct_dataset()], lambda hu: hu, derivation)
    assert result.DerivationDescription.startswith("????xx")
    assert not validator_errors(result.filename)


def test_each_slice_keeps_its_geometry_size_and_rescale(tmp_path):
    sources = ct_series(5, ImageOrientationPatient=[1, 0, 0, 0, 0.948, -0.317])
    cases = [
        (0, (64, 64), "i2", 1, 0),
        (1.08, (64, 64), "u2", 0.25, -1024),
        (1.08, (48, 80), "u2", 2.0002442, -4047),
        (8, (1024, 1024), "i2", 1, -1024),
        (12, (64, 64), "i2", -0.5, 0),
    ]
    for source, (z, shape, dtype, slope, intercept) in zip(sources, cases, strict=True):
        set_stored(source, np.rint((ct_image(shape) - intercept) / slope).astype(dtype))
        set_tags(
            source, ImagePositionPatient=[0, 0, z], RescaleSlope=slope, RescaleIntercept=intercept
        )
    for source, result in zip(sources, derived(tmp_path, sources, lambda hu: hu + 10), strict=True):
        assert {e.keyword for e in source if e.value and result[e.tag] != e} == CHANGED | {
            "PixelData"
        }
        np.testing.assert_allclose(to_hu(result), to_hu(source) + 10, atol=0.01)


def test_enhanced_ct_stays_valid_enhanced_ct(tmp_path):
    hu = np.stack([ct_image(32, seed) for seed in range(3)])
    source = enhanced_dataset(hu, slopes=[1, 0.5, 0.25])
    (result,) = derived(tmp_path, [source], lambda hu: hu + 2)
    assert result.SOPClassUID == uid.EnhancedCTImageStorage
    assert result.ImageType == ["DERIVED", "PRIMARY", "VOLUME", "NONE"]
    shared = result.SharedFunctionalGroupsSequence[0]
    assert shared.CTImageFrameTypeSequence[0].FrameType == result.ImageType
    np.testing.assert_array_equal(
        result.pixel_array, np.add(source.pixel_array, [[[2]], [[4]], [[8]]])
    )
    for index, groups in enumerate(result.PerFrameFunctionalGroupsSequence):
        (reference,) = groups.DerivationImageSequence[0].SourceImageSequence
        assert reference.ReferencedSOPInstanceUID == source.SOPInstanceUID
        assert reference.ReferencedFrameNumber == index + 1
        own = source.PerFrameFunctionalGroupsSequence[index]
        assert groups.PlanePositionSequence == own.PlanePositionSequence
    assert not validator_errors(result.filename)


def test_the_parts_of_a_concatenation_share_new_uids(tmp_path):
    shared = {"ConcatenationUID": "1.2.3", "SOPInstanceUIDOfConcatenationSource": "1.2.4"}
    legacy = uid.LegacyConvertedEnhancedCTImageStorage
    parts = [
        enhanced_dataset(ct_image(16)[None], SOPClassUID=legacy, SOPInstanceUID=name, **shared)
        for name in ("1.2.5", "1.2.6")
    ]
    first, second = derived(tmp_path, parts)
    assert first.SOPClassUID == legacy
    for keyword, old in shared.items():
        assert first[keyword].value == second[keyword].value != old


def test_a_multi_energy_image_keeps_its_kind(tmp_path):
    kind = ["ORIGINAL", "PRIMARY", "AXIAL", "VMI"]
    (result,) = derived(tmp_path, [ct_dataset(ImageType=kind, MultienergyCTAcquisition="YES")])
    assert result.ImageType == ["DERIVED", "SECONDARY", "AXIAL", "VMI"]
