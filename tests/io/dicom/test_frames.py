import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from monai_softae.io.dicom import derive_datasets, find_series
from monai_softae.io.dicom.frames import Calibration
from tests.builders import DERIVATION, ct_dataset, ct_image, save, set_stored


@st.composite
def stored_images(draw):
    allocated, signed = draw(st.sampled_from([8, 16, 32])), draw(st.booleans())
    bits = draw(st.integers(2, allocated))
    low = -(2 ** (bits - 1)) if signed else 0
    values = st.integers(low, low + 2**bits - 1)
    dtype = f"<{'i' if signed else 'u'}{allocated // 8}"
    stored = draw(arrays(dtype, (4, 6), elements=values))
    slope = draw(st.sampled_from([1, -1, 0.5, 2.0002442, 32.1216]) | st.floats(1e-6, 1e3))
    padding = None
    if allocated <= 16 and draw(st.booleans()):
        padding = tuple(sorted(draw(st.tuples(values, values))))
    return (
        stored,
        bits,
        Calibration(slope, draw(st.floats(-4e4, 4e4)), (low, low + 2**bits - 1), padding),
    )


@settings(max_examples=100)
@given(stored_images())
def test_stored_values_survive_the_round_trip_through_a_file(case):
    stored, bits, calibration = case
    dataset = set_stored(
        ct_dataset(),
        np.zeros(stored.shape, "u1"),
        PixelData=stored.tobytes(),
        BitsAllocated=8 * stored.itemsize,
        BitsStored=bits,
        HighBit=bits - 1,
        PixelRepresentation=int(stored.dtype.kind == "i"),
        RescaleSlope=f"{calibration.slope:.8g}",
        RescaleIntercept=f"{calibration.intercept:.8g}",
    )
    if calibration.padding:
        dataset.PixelPaddingValue, dataset.PixelPaddingRangeLimit = calibration.padding
    seen = []
    (result,) = derive_datasets(
        [dataset], lambda hu, *_: seen.append(hu) or hu, DERIVATION, batch_size=lambda *_: 1
    )
    assert result.PixelData == stored.tobytes()
    scaled = stored * float(dataset.RescaleSlope)
    tolerance = 1e-6 * (np.abs(scaled).max() + abs(calibration.intercept)) + 1e-30
    np.testing.assert_allclose(seen[0][0], scaled + dataset.RescaleIntercept, atol=tolerance)


@settings(max_examples=200)
@given(stored_images(), arrays("f4", (4, 6), elements=st.floats(-(2**20), 2**20, width=32)))
def test_a_change_stays_in_range_and_neither_makes_nor_moves_padding(case, change):
    stored, _, calibration = case
    hu, padding = calibration.to_hu(stored)
    new = calibration.to_stored(hu + change, stored=stored, hu=hu, padding=padding)
    assert calibration.limits[0] <= new.min() <= new.max() <= calibration.limits[1]
    np.testing.assert_array_equal(new[padding], stored[padding])
    if calibration.padding:
        low, high = calibration.padding
        np.testing.assert_array_equal(
            (low <= new) & (new <= high), (low <= stored) & (stored <= high)
        )


def test_values_are_rounded_and_clipped_not_truncated_or_wrapped():
    calibration = Calibration(0.5, -1024, (0, 4095), None)
    stored = np.array([[10, 10, 10, 4090]], "u2")
    hu, padding = calibration.to_hu(stored)
    result = hu + np.float32([0.3, -0.2, -100, 100])
    new = calibration.to_stored(result, stored=stored, hu=hu, padding=padding)
    assert new.tolist() == [[11, 10, 0, 4095]]


@pytest.mark.parametrize(("vr", "value"), [("SS", -2000), ("US", 63536)])
def test_declared_padding_is_a_stored_value_of_the_pixels_sign(tmp_path, vr, value):
    hu = ct_image()
    hu[20:24, 20:24] = -2000
    dataset = ct_dataset(hu, RescaleIntercept=-1024)
    dataset.add_new("PixelPaddingValue", vr, value)
    _, padding = find_series(save([dataset], tmp_path)[0])[0].slices[0].read()
    np.testing.assert_array_equal(padding, hu == -2000)


def test_smeared_padding_is_found_but_a_dark_streak_is_not():
    hu = ct_image()
    y, x = np.ogrid[-32:32, -32:32]
    outside = np.hypot(y, x) > 33
    hu[outside] = np.random.default_rng(0).integers(-3060, -2990, outside.sum())
    hu[30, 20:40] = -2500
    _, padding = Calibration(1, 0, (-32768, 32767), None, lossy=True).to_hu(hu.astype("i2"))
    np.testing.assert_array_equal(padding, outside)


@pytest.mark.parametrize("slope", ["0", "nan"])
@pytest.mark.filterwarnings("ignore:Invalid value")
def test_an_unusable_slope_is_refused(tmp_path, slope):
    (path,) = save([ct_dataset(RescaleSlope=slope)], tmp_path)
    with pytest.raises(ValueError, match=r"slice000.dcm.*RescaleSlope"):
        find_series(path)[0].read()
