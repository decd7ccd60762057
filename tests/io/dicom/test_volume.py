import nibabel
import numpy as np
import pytest
import SimpleITK

from monai_softae.io.dicom import find_series
from monai_softae.io.dicom.volume import derive_nifti
from tests.builders import ct_image, ct_series, enhanced_dataset, save, set_tags, write_series


def convert(folder, change=0.0):
    target = folder.parent / "ct.nii.gz"
    (series,) = find_series(folder)
    derive_nifti(series, target, lambda hu, *_: hu + change, batch_size=lambda *_: 2, note="")
    return target


@pytest.mark.parametrize(
    "orientation", [[1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, -1], [0.8, 0.6, 0, -0.36, 0.48, 0.8]]
)
def test_every_voxel_lies_where_simpleitk_puts_it(tmp_path, orientation):
    datasets = ct_series(4, (24, 40), ImageOrientationPatient=orientation, PixelSpacing=[0.5, 0.8])
    normal = np.cross(orientation[:3], orientation[3:])
    for index, dataset in enumerate(datasets):
        dataset.ImagePositionPatient = np.round([10, -20, 30] - 2.5 * index * normal, 3).tolist()
    paths = save(datasets, tmp_path / "in")
    expected = SimpleITK.ReadImage(paths[::-1])
    result = SimpleITK.ReadImage(convert(tmp_path / "in", 0.6))
    assert result.GetPixelID() == SimpleITK.sitkInt16
    for getter in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(
            getattr(result, getter)(), getattr(expected, getter)(), atol=1e-3
        )
    np.testing.assert_array_equal(
        SimpleITK.GetArrayFromImage(result), SimpleITK.GetArrayFromImage(expected) + 1
    )


def test_enhanced_frames_are_sorted_and_fractions_kept(tmp_path):
    hu = np.stack([ct_image(16, seed) for seed in range(3)])
    hu[0] += 0.5
    save([enhanced_dataset(hu, slopes=[1, 1, 0.5])], tmp_path / "in")
    np.testing.assert_array_equal(nibabel.load(convert(tmp_path / "in")).get_fdata().T, hu)


def test_one_slice_is_as_deep_as_it_is_thick(tmp_path):
    write_series(tmp_path / "in", 1)
    assert nibabel.load(convert(tmp_path / "in")).header.get_zooms() == (0.75, 0.75, 3)
    write_series(tmp_path / "in", 1, SliceThickness=None)
    with pytest.raises(ValueError, match="no thickness"):
        convert(tmp_path / "in")


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"ImagePositionPatient": [-23.625, -23.625, 9]}, "unevenly spaced"),
        ({"ImagePositionPatient": [-23.625, -23.625, 3]}, "share a position"),
        ({"ImagePositionPatient": [-23.625, -22, 6]}, "sheared"),
        ({"ImagePositionPatient": None}, "lacks its position"),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0.99995, 0.01]}, "differ in orientation"),
        ({"PixelSpacing": [0.7, 0.7]}, "differ in size"),
        ({"PixelSpacing": [0, 0]}, "not valid"),
    ],
)
def test_irregular_geometry_is_refused(tmp_path, tags, cause):
    datasets = ct_series(3)
    set_tags(datasets[2], **tags)
    save(datasets, tmp_path / "in")
    with pytest.raises(ValueError, match=cause):
        convert(tmp_path / "in")
