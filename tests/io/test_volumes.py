import gzip
import itertools
import pickle
import tracemalloc

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy.spatial.transform import Rotation

from monai_softae.io.stored import UnsupportedError
from monai_softae.io.volumes import VolumeSlices, derive_volume, open_volume
from monai_softae.io.volumes.nifti import write_nifti
from tests.damage import survives_header_damage

SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd", ".npy"]
AFFINE = np.diag([0.7, 0.7, 3.0, 1.0])
TILT = Rotation.from_euler("xz", [12, 20], degrees=True).as_matrix()


def derive(source, target, function=lambda x: x, **options):
    derive_volume(source, target, function, batch_size=lambda h, w: 3, **options)
    return target


def scan(shape=(12, 12, 5), dtype="i2"):
    return np.random.default_rng(0).integers(0, 120, shape).astype(dtype)


def save(path, array, *, compress=True):
    """Save an array with axes (x, y, z), through another library where there is one."""
    if path.suffix == ".npy":
        np.save(path, array)
    else:
        image = sitk.GetImageFromArray(array.T)
        image.SetSpacing((0.7, 0.7, 3.0))
        image.SetOrigin((-100.25, 30.5, 7.0))
        image.SetDirection(TILT.ravel())
        sitk.WriteImage(image, path, useCompression=compress)
    return path


def load(path):
    return (
        np.load(path) if path.suffix == ".npy" else sitk.GetArrayFromImage(sitk.ReadImage(path)).T
    )


def fill_with_slice_maximum(slices):
    return np.broadcast_to(slices.max(axis=(1, 2), keepdims=True), slices.shape)


def maximum_in_plane(array, plane):
    return np.broadcast_to(array.max(axis=plane, keepdims=True), array.shape)


def distinct(shape):
    return np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape).astype("i2")


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_values_are_rounded_and_geometry_and_note_survive(tmp_path, suffix, compress):
    source = save(tmp_path / f"in{suffix}", scan(), compress=compress)
    target = derive(source, tmp_path / f"out{suffix}", lambda x: x - 50.4, note="softae 12ab")
    assert load(target).dtype == np.int16
    np.testing.assert_array_equal(load(target), scan() - 50)
    np.testing.assert_array_equal(load(source), scan())
    assert open_volume(target).note == "softae 12ab"
    assert not open_volume(source).note
    if suffix != ".npy":
        before, after = sitk.ReadImage(source), sitk.ReadImage(target)
        for name in ("GetOrigin", "GetSpacing", "GetDirection"):
            assert getattr(after, name)() == getattr(before, name)()


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "i8", "u8"])
@pytest.mark.parametrize("sign", [-1, 1])
def test_values_are_clipped_not_wrapped(tmp_path, dtype, sign):
    source = save(tmp_path / "in.npy", scan(dtype=dtype))
    result = load(derive(source, tmp_path / "out.npy", lambda x: x + sign * 1e30))
    limits = np.iinfo(dtype)
    np.testing.assert_allclose(result.astype(float), limits.max if sign > 0 else limits.min)


@given(
    stored=arrays.arrays(
        st.sampled_from(["u1", "i1", "<i2", ">i2", "u2", "i4", "u4", "i8", "f4", ">f8"]),
        (4, 4, 3),
        elements={"allow_nan": False, "allow_infinity": False},
    ).filter(lambda array: np.abs(array.astype(float)).max() < 1e30),
    slope=st.sampled_from([1.0, 0.0625, 0.3137, -2.5]),
    intercept=st.sampled_from([0.0, -1024.0, 7.31]),
)
def test_an_unchanged_nifti_is_exact_at_any_type_and_scale(
    tmp_path_factory, stored, slope, intercept
):
    folder = tmp_path_factory.mktemp("exact")
    header = nib.Nifti1Header(endianness=stored.dtype.str[0].replace("|", "<"))
    image = nib.Nifti1Image(stored, AFFINE, header, dtype=stored.dtype)
    image.header.set_slope_inter(slope, intercept)
    nib.save(image, folder / "in.nii")
    derive(folder / "in.nii", folder / "out.nii")
    assert (folder / "out.nii").read_bytes() == (folder / "in.nii").read_bytes()


@pytest.mark.parametrize("image_class", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("codes", [(1, 4), (1, 0), (0, 2), (0, 0)])
def test_nifti_keeps_its_header_and_is_denoised_in_real_units(tmp_path, image_class, codes):
    image = image_class(scan(), None)
    image.set_qform(nib.affines.from_matvec(TILT * (0.7, 0.7, 3), (1, 2, 3)), codes[0])
    image.set_sform(AFFINE, codes[1])
    image.header.set_xyzt_units("mm", "sec")
    image.header.set_slope_inter(0.5, -1024)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"kept"))
    nib.save(image, tmp_path / "in.nii.gz")

    derive(tmp_path / "in.nii.gz", tmp_path / "out.nii", lambda hu: np.maximum(hu, -1000))
    before, after = nib.load(tmp_path / "in.nii.gz"), nib.load(tmp_path / "out.nii")
    assert after.header.binaryblock == before.header.binaryblock
    assert after.header.extensions == before.header.extensions
    assert (after.dataobj.slope, after.dataobj.inter) == (0.5, -1024)
    np.testing.assert_array_equal(after.get_fdata(), np.maximum(before.get_fdata(), -1000))


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
@pytest.mark.parametrize("spacing", [(0.7, 0.7, 3.0), (1.0, 1.0, 1.0)])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_slices_are_found_in_any_axis_order(tmp_path, suffix, spacing, order):
    array = distinct((6, 7, 8))
    image = sitk.GetImageFromArray(array.T)
    image.SetSpacing(spacing)
    sitk.WriteImage(sitk.PermuteAxes(image, order), tmp_path / f"in{suffix}")
    target = derive(tmp_path / f"in{suffix}", tmp_path / f"out{suffix}", fill_with_slice_maximum)
    np.testing.assert_array_equal(load(target), maximum_in_plane(array, (0, 1)).transpose(order))


@pytest.mark.parametrize(
    ("shape", "plane"),
    [
        ((9, 7), (0, 1)),
        ((9, 9, 4), (0, 1)),
        ((9, 9, 20), (0, 1)),
        ((9, 9, 9), (0, 1)),
        ((8, 9, 10), (0, 1)),
        ((4, 9, 9), (1, 2)),
        ((20, 9, 9), (1, 2)),
        ((3, 9, 8), (1, 2)),
        ((1, 9, 8), (1, 2)),
        ((9, 9, 4, 2), (0, 1)),
        ((1, 9, 9, 4), (1, 2)),
        ((4, 9, 9, 1), (1, 2)),
        ((20, 1, 9, 9), (2, 3)),
        ((1, 1, 9, 9), (2, 3)),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_an_array_with_no_geometry_is_sliced_by_its_shape(tmp_path, shape, plane, order):
    array = np.asarray(distinct(shape), order=order)
    source = save(tmp_path / "in.npy", array)
    result = load(derive(source, tmp_path / "out.npy", fill_with_slice_maximum))
    np.testing.assert_array_equal(result, maximum_in_plane(array, plane))


@pytest.mark.parametrize(("axis", "plane"), [(0, (1, 2)), (1, (0, 2)), (-1, (0, 1))])
def test_the_slice_axis_can_be_overridden(tmp_path, axis, plane):
    array = distinct((6, 7, 8))
    source = save(tmp_path / "in.nii", array)
    target = derive(source, tmp_path / "out.nii", fill_with_slice_maximum, slice_axis=axis)
    np.testing.assert_array_equal(load(target), maximum_in_plane(array, plane))


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 1), (8, 8, 4, 1), (8, 8, 4, 3)])
def test_nifti_keeps_its_number_of_axes(tmp_path, shape):
    array = distinct(shape)
    nib.save(nib.Nifti1Image(array, AFFINE), tmp_path / "in.nii")
    result = nib.load(derive(tmp_path / "in.nii", tmp_path / "out.nii", fill_with_slice_maximum))
    np.testing.assert_array_equal(result.dataobj, maximum_in_plane(array, (0, 1)), strict=True)


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_slices_can_be_read_by_index(tmp_path, suffix):
    slices = VolumeSlices(save(tmp_path / f"in{suffix}", scan((12, 10, 5))), slice_axis=1)
    slices = pickle.loads(pickle.dumps(slices))
    assert (slices.count, slices.shape) == (10, (12, 5))
    assert (*slices.spacing, slices.thickness) == pytest.approx((0.7, 3.0, 0.7))
    expected = scan((12, 10, 5), "f4").transpose(1, 0, 2)[[7, 2]]
    np.testing.assert_array_equal(slices.read([7, 2]), expected, strict=True)


def test_time_cannot_be_the_slice_axis(tmp_path):
    nib.save(nib.Nifti1Image(scan((8, 8, 4, 3)), AFFINE), tmp_path / "in.nii")
    with pytest.raises(ValueError, match=r"in\.nii: the slice axis cannot be 3"):
        derive(tmp_path / "in.nii", tmp_path / "out.nii", slice_axis=3)


def test_a_nrrd_sequence_has_time_first(tmp_path):
    array = distinct((3, 8, 4, 8))
    header = {
        "space": "right-anterior-superior",
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": [[np.nan] * 3, [0.7, 0, 0], [0, 0, 3], [0, 0.7, 0]],
        "axis 0 index type": "numeric",
    }
    nrrd.write(str(tmp_path / "in.nrrd"), array, dict(header))
    derive(tmp_path / "in.nrrd", tmp_path / "out.nrrd", fill_with_slice_maximum)
    result, written = nrrd.read(str(tmp_path / "out.nrrd"))
    np.testing.assert_array_equal(result, maximum_in_plane(array, (1, 3)))
    np.testing.assert_equal({key: written[key] for key in header}, header)


@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2", "ascii"])
@pytest.mark.parametrize("dtype", ["u1", "<i2", ">f4", "<f8"])
def test_nrrd_keeps_its_encoding_and_type(tmp_path, encoding, dtype):
    nrrd.write(str(tmp_path / "in.nrrd"), scan(dtype=dtype), {"encoding": encoding})
    derive(tmp_path / "in.nrrd", tmp_path / "out.nrrd", lambda x: x + 1)
    result, header = nrrd.read(str(tmp_path / "out.nrrd"))
    np.testing.assert_array_equal(result, scan() + 1)
    assert (header["encoding"], result.dtype.name) == (encoding, np.dtype(dtype).name)


def test_a_nrrd_header_may_describe_the_values_of_another_file(tmp_path):
    save(tmp_path / "scan.nii.gz", scan())
    header = "NRRD0004\ntype: short\nendian: little\ndimension: 3\nsizes: 12 12 {}\n"
    header += "encoding: gzip\nbyte skip: 352\ndata file: scan.nii.gz\n"
    (tmp_path / "in.nhdr").write_text(header.format(5))
    np.testing.assert_array_equal(load(derive(tmp_path / "in.nhdr", tmp_path / "out.nrrd")), scan())
    (tmp_path / "in.nhdr").write_text(header.format(4))
    with pytest.raises(ValueError, match="more values than its header says"):
        open_volume(tmp_path / "in.nhdr").read()


def test_nrrd_is_given_no_geometry_that_it_lacked(tmp_path):
    array = distinct((4, 8, 8))
    nrrd.write(str(tmp_path / "in.nrrd"), array, {"spacings": [3, 0.7, 0.7]})
    derive(tmp_path / "in.nrrd", tmp_path / "out.nrrd", fill_with_slice_maximum)
    result, header = nrrd.read(str(tmp_path / "out.nrrd"))
    np.testing.assert_array_equal(result, maximum_in_plane(array, (1, 2)))
    assert not [key for key in header if key.startswith("space")]


@pytest.mark.parametrize("skipped", [6, -1])
def test_metaimage_with_a_prefix_big_endian_values_and_a_scale(tmp_path, skipped):
    (tmp_path / "a b.img").write_bytes(b"prefix" + scan(dtype=">u2").tobytes("F"))
    (tmp_path / "in.mhd").write_text(
        f"NDims = 3\r\nDimSize = 12 12 5\r\nElementType = MET_USHORT\r\nHeaderSize = {skipped}\r\n"
        "ElementByteOrderMSB = True\r\nElementToIntensityFunctionOffset = -1024\r\n"
        "ElementDataFile = a b.img\r\n"
    )
    target = derive(tmp_path / "in.mhd", tmp_path / "out.mha", lambda hu: np.maximum(hu, -1000))
    np.testing.assert_array_equal(load(target), np.maximum(scan(), 24))
    assert open_volume(target).intercept == -1024
    assert open_volume(tmp_path / "in.mhd").data_file == tmp_path / "a b.img"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_any_name_and_letter_case_works(tmp_path, suffix):
    source = save(tmp_path / f"in{suffix}", scan()).rename(tmp_path / f"IN{suffix.upper()}")
    target = derive(source, tmp_path / f"scan #2, v1.5{suffix.upper()}")
    np.testing.assert_array_equal(open_volume(target).read(), scan())


def test_nifti_compression_is_found_from_the_content(tmp_path):
    source = save(tmp_path / "in.nii", scan()).rename(tmp_path / "in.nii.gz")
    np.testing.assert_array_equal(load(derive(source, tmp_path / "out.nii.gz")), scan())


@pytest.mark.parametrize("shear", [0.0, 1.0])
def test_a_new_nifti_has_a_qform_only_where_one_can_be_right(tmp_path, shear):
    affine = nib.affines.from_matvec(TILT @ [[-0.7, 0, 0], [0, -0.7, shear], [0, 0, 3]], (1, 2, 3))
    write_nifti(tmp_path / "new.nii.gz", scan(), affine)
    image = nib.load(tmp_path / "new.nii.gz")
    np.testing.assert_array_equal(image.dataobj, scan(), strict=True)
    np.testing.assert_allclose(image.affine, affine, atol=1e-6)
    assert (image.header["sform_code"], image.header["qform_code"]) == (1, 0 if shear else 1)
    assert image.header.get_xyzt_units()[0] == "mm"


@pytest.mark.parametrize("suffix", [".nii.gz", ".mha", ".npy"])
def test_memory_stays_near_the_size_of_the_stored_values(tmp_path, suffix):
    array = np.zeros((128, 128, 800), "i2")
    source = save(tmp_path / f"in{suffix}", array, compress=False)
    open_volume(source)  # Import the format's library first.
    tracemalloc.start()
    derive(source, tmp_path / f"out{suffix}")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * array.nbytes


@pytest.mark.parametrize(
    "array", [np.zeros((4, 4), bool), np.zeros((4, 4), "c8"), np.zeros(9), np.array([[{}]])]
)
def test_arrays_that_are_not_images_are_refused(tmp_path, array):
    with pytest.raises(UnsupportedError, match=r"in\.npy: .* Choose"):
        open_volume(save(tmp_path / "in.npy", array))


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_vector_fields_are_refused(tmp_path, suffix):
    sitk.WriteImage(sitk.Image((4, 4, 4), sitk.sitkVectorFloat32), tmp_path / f"in{suffix}")
    with pytest.raises(UnsupportedError, match="Choose"):
        open_volume(tmp_path / f"in{suffix}")


def test_label_maps_that_say_so_are_refused(tmp_path):
    image = nib.Nifti1Image(scan(), AFFINE)
    image.header.set_intent("label")
    nib.save(image, tmp_path / "in.nii")
    nrrd.write(str(tmp_path / "in.nrrd"), scan(), {"Segment0_ID": "liver"})
    for name in ("in.nii", "in.nrrd"):
        with pytest.raises(UnsupportedError, match="Choose the scan"):
            open_volume(tmp_path / name)


def test_non_finite_values_are_refused_by_file_name(tmp_path):
    with pytest.raises(ValueError, match=r"in\.npy: it holds NaN"):
        derive(save(tmp_path / "in.npy", np.full((4, 4), np.nan)), tmp_path / "out.npy")


def test_formats_are_not_converted(tmp_path):
    with pytest.raises(ValueError, match=r"End the output's name in \.npy"):
        derive(save(tmp_path / "in.npy", scan()), tmp_path / "out.nii")


@pytest.mark.parametrize("suffix", [".mhd", ".nhdr"])
def test_a_missing_data_file_is_named(tmp_path, suffix):
    source = save(tmp_path / f"in{suffix}", scan(), compress=False)
    (tmp_path / "in.raw").unlink()
    with pytest.raises(FileNotFoundError, match=r"'in\.raw', which is missing"):
        derive(source, tmp_path / f"out{suffix}")


def test_a_huge_volume_is_refused_from_its_header(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((4000, 4000, 30000))
    with gzip.open(tmp_path / "in.nii.gz", "wb") as file:
        header.write_to(file)
    (tmp_path / "in.mha").write_text(
        "NDims = 2\nDimSize = 900000 900000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    (tmp_path / "in.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 512 512 9000000\nencoding: gzip\n\n"
    )
    for name in ("in.nii.gz", "in.mha", "in.nrrd"):
        with pytest.raises(ValueError, match="limit"):
            open_volume(tmp_path / name)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha", ".npy"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.95])
def test_a_truncated_file_is_refused_by_name(tmp_path, suffix, compress, kept):
    source = save(tmp_path / f"in{suffix}", scan(), compress=compress)
    source.write_bytes(source.read_bytes()[: int(kept * source.stat().st_size)])
    with pytest.raises(ValueError, match=f"in{suffix}: damaged"):
        derive(source, tmp_path / f"out{suffix}")
    assert not (tmp_path / f"out{suffix}").exists()


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_one_wrong_byte_in_compressed_values_is_noticed(tmp_path, suffix):
    source = save(tmp_path / f"in{suffix}", scan())
    data = source.read_bytes()
    for position in range(len(data) - 200, len(data) - 20, 9):
        source.write_bytes(data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :])
        with pytest.raises(ValueError, match="damaged"):
            derive(source, tmp_path / f"out{suffix}")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha", ".npy"])
def test_a_damaged_header_gives_a_readable_result_or_names_the_file(tmp_path, suffix):
    source, target = save(tmp_path / f"in{suffix}", scan()), tmp_path / f"out{suffix}"
    for _ in survives_header_damage(source, lambda: derive(source, target)):
        np.testing.assert_array_equal(open_volume(target).read(), open_volume(source).read())
