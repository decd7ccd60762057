"""Synthetic CT images, data sets and series for the tests."""

import copy
import shutil
import subprocess

import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import encapsulate

from monai_softae.io.dicom import DENOISED, Derivation, derive_series, find_series, new_series


def ct_image(size=64, seed=0, noise=20.0):
    """A noisy disc of soft tissue in air, with a bone: float32 whole HU, from -1024 up."""
    rows, columns = (size, size) if isinstance(size, int) else size
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    hu = np.where(np.hypot(x, y) < 0.8, 40.0, -1000.0)
    hu[np.hypot(x - 0.3, y - 0.2) < 0.15] = 700
    hu += np.random.default_rng(seed).normal(0, noise, hu.shape)
    return np.rint(hu).clip(min=-1024).astype(np.float32)


def set_tags(dataset, **tags):
    """Set attributes by keyword; None removes one."""
    for keyword, value in tags.items():
        if value is None:
            dataset.pop(keyword, None)
        else:
            setattr(dataset, keyword, value)
    return dataset


def ct_series(count=3, size=64, *, seed=0, hu=None, **tags):
    """CT data sets 3 mm apart, signed, with no rescale. The seed decides the noise and UIDs."""
    if hu is None:
        hu = np.stack([ct_image(size, seed=1000 * seed + index) for index in range(count)])
    series = new_series(hu, spacing=0.75, thickness=3.0, description="Abdomen", seed=seed)
    return [set_tags(dataset, **{"Manufacturer": "Scanner maker", **tags}) for dataset in series]


def ct_dataset(hu=None, *, seed=0, **tags):
    """One CT data set of a 2D array."""
    return ct_series(1, seed=seed, hu=None if hu is None else hu[None], **tags)[0]


def set_stored(dataset, stored, bits=None, **tags):
    """Replace the stored pixels with an array of any integer type."""
    bits = bits or 8 * stored.itemsize
    dataset.set_pixel_data(stored, "MONOCHROME2", bits, generate_instance_uid=False)
    return set_tags(dataset, **tags)


def save(datasets, folder, name="slice{:03}.dcm"):
    """Save data sets in a folder, and return their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / name.format(index) for index in range(len(datasets))]
    for dataset, path in zip(datasets, paths, strict=True):
        dataset.save_as(path, enforce_file_format=True)
    return paths


def write_series(folder, count=3, size=64, *, seed=0, hu=None, **tags):
    """Save a :func:`ct_series` in a folder, and return its paths."""
    return save(ct_series(count, size, seed=seed, hu=hu, **tags), folder)


def read_all(folder):
    """Every .dcm file under a folder, as pydicom reads it, in the order of the names."""
    return [dcmread(path) for path in sorted(folder.rglob("*.dcm"))]


def to_hu(dataset):
    """The Hounsfield units of a single-frame data set, by pydicom alone."""
    return dataset.pixel_array * float(dataset.RescaleSlope) + float(dataset.RescaleIntercept)


def item(**tags):
    """An item of a sequence."""
    return set_tags(Dataset(), **tags)


def code(value, meaning, scheme="DCM"):
    """A code sequence."""
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def enhanced_dataset(hu, *, seed=0, slopes=None, rescale_type="HU", **tags):
    """A valid Enhanced CT object of (N, H, W) HU. Its frames are stored from the top down."""
    classic = ct_series(hu=hu, seed=seed)
    dataset = copy.deepcopy(classic[0])
    slopes = slopes or [1] * len(hu)
    frame_type = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
    kind = {
        "PixelPresentation": "MONOCHROME",
        "VolumetricProperties": "VOLUME",
        "VolumeBasedCalculationTechnique": "NONE",
    }
    when = "20240102030405"
    organisation = uid.generate_uid(entropy_srcs=["organisation"])
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=dataset.PixelSpacing, SliceThickness=3)],
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        CTImageFrameTypeSequence=[item(FrameType=frame_type, **kind)],
        FrameAnatomySequence=[
            item(FrameLaterality="U", AnatomicRegionSequence=code("818981001", "Abdomen", "SCT"))
        ],
        IrradiationEventIdentificationSequence=[item(IrradiationEventUID=organisation)],
        **_acquisition_groups(),
    )
    per_frame = [
        item(
            FrameContentSequence=[
                item(
                    FrameAcquisitionDateTime=when,
                    FrameReferenceDateTime=when,
                    FrameAcquisitionDuration=500.0,
                    StackID="1",
                    InStackPositionNumber=index + 1,
                    DimensionIndexValues=index + 1,
                )
            ],
            PlanePositionSequence=[item(ImagePositionPatient=source.ImagePositionPatient)],
            PixelValueTransformationSequence=[
                item(RescaleIntercept=-1024, RescaleSlope=slope, RescaleType=rescale_type)
            ],
        )
        for index, (source, slope) in enumerate(zip(classic[::-1], slopes, strict=True))
    ]
    stored = np.rint((hu[::-1] + 1024) / np.reshape(slopes, (-1, 1, 1))).astype("<u2")
    set_stored(dataset, stored, NumberOfFrames=len(hu))
    moved = (
        "ImagePositionPatient ImageOrientationPatient PixelSpacing SliceThickness KVP Laterality "
        "RescaleIntercept RescaleSlope RescaleType WindowCenter WindowWidth AcquisitionNumber"
    )
    set_tags(
        dataset,
        **dict.fromkeys(moved.split()),
        **kind,
        SOPClassUID=uid.EnhancedCTImageStorage,
        ImageType=frame_type,
        ManufacturerModelName="Model",
        DeviceSerialNumber="1",
        SoftwareVersions="1",
        ContentDate=when[:8],
        ContentTime=when[8:],
        AcquisitionDateTime=when,
        AcquisitionDuration=1.0,
        ContentQualification="RESEARCH",
        BurnedInAnnotation="NO",
        LossyImageCompression="00",
        PresentationLUTShape="IDENTITY",
        AcquisitionContextSequence=[],
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=organisation)],
        DimensionIndexSequence=[
            item(
                DimensionOrganizationUID=organisation,
                DimensionIndexPointer=0x00209057,
                FunctionalGroupPointer=0x00209111,
            )
        ],
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=per_frame,
    )
    return set_tags(dataset, **tags)


def _acquisition_groups():
    groups = {
        "CTAcquisitionTypeSequence": item(
            AcquisitionType="SEQUENCED", ConstantVolumeFlag="NO", FluoroscopyFlag="NO"
        ),
        "CTAcquisitionDetailsSequence": item(
            RotationDirection="CW",
            RevolutionTime=0.5,
            SingleCollimationWidth=0.6,
            TotalCollimationWidth=38.4,
            TableHeight=140,
            GantryDetectorTilt=0,
            DataCollectionDiameter=500,
        ),
        "CTTableDynamicsSequence": item(),
        "CTPositionSequence": item(
            TablePosition=0.0,
            DataCollectionCenterPatient=[0.0] * 3,
            ReconstructionTargetCenterPatient=[0.0] * 3,
        ),
        "CTGeometrySequence": item(
            DistanceSourceToDetector=1000, DistanceSourceToDataCollectionCenter=600.0
        ),
        "CTReconstructionSequence": item(
            ReconstructionAlgorithm="FILTER_BACK_PROJ",
            ConvolutionKernel="B30",
            ConvolutionKernelGroup="SOFT_TISSUE",
            ReconstructionDiameter=48,
            ReconstructionPixelSpacing=[0.75, 0.75],
            ReconstructionAngle=360.0,
            ImageFilter="NONE",
        ),
        "CTExposureSequence": item(
            ExposureTimeInms=500.0,
            XRayTubeCurrentInmA=100.0,
            ExposureInmAs=50.0,
            ExposureModulationType="NONE",
            CTDIvol=3.0,
        ),
        "CTXRayDetailsSequence": item(
            KVP=120, FocalSpots=1.2, FilterType="WEDGE", FilterMaterial="ALUMINUM"
        ),
    }
    return {keyword: [group] for keyword, group in groups.items()}


def validator_errors(*paths, program="dciodvfy"):
    """The errors that a dicom3tools validator reports. Skips the test where it is missing."""
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    report = subprocess.run([program, *paths], capture_output=True, text=True, errors="replace")
    return {line for line in report.stderr.splitlines() if line.startswith("Error")}


def compress(dataset, syntax):
    """Encode a data set's pixels in a compressed transfer syntax."""
    stored = dataset.pixel_array
    if syntax == uid.RLELossless:
        dataset.compress(syntax, encoding_plugin="pydicom", generate_instance_uid=False)
        return dataset
    bits = dataset.BitsStored
    unsigned = stored.view(f"u{stored.itemsize}") & (1 << bits) - 1
    encoded = []
    for signed, frame in zip(
        *(array.reshape(-1, *stored.shape[-2:]) for array in (stored, unsigned)), strict=True
    ):
        if syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1):
            encoded.append(imagecodecs.jpeg8_encode(frame, lossless=True, bitspersample=bits))
        elif syntax in uid.JPEGLSTransferSyntaxes:
            encoded.append(imagecodecs.jpegls_encode(frame))
        elif syntax in (uid.JPEG2000Lossless, uid.JPEG2000):
            encoded.append(imagecodecs.jpeg2k_encode(signed, codecformat="j2k"))
        elif syntax in uid.JPEG2000TransferSyntaxes:
            encoded.append(imagecodecs.htj2k_encode(signed, reversible=True))
        else:
            encoded.append(imagecodecs.jpeg8_encode(frame, level=98, bitspersample=bits))
    dataset.PixelData = encapsulate([bytes(frame) for frame in encoded])
    dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


DERIVATION = Derivation(label=DENOISED, description="A test", key="key", number_offset=1000)


def derive(source, output, function=lambda hu: hu, derivation=DERIVATION, **options):
    """Derive every series under a path without a model, and return the folders and flags."""
    return [
        derive_series(
            series,
            output,
            lambda hu, padding, slices: function(hu),
            derivation,
            batch_size=lambda rows, columns: 2,
            **options,
        )
        for series in find_series(source)
    ]
