"""Make a new CT series from an array."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import format_number_as_ds

from monai_softae.io.atomic import staged_folder
from monai_softae.io.dicom.derivation import PRODUCT, hashed_uid

# Attributes that must be present, but may be empty.
_UNKNOWN = (
    "AccessionNumber",
    "AcquisitionNumber",
    "KVP",
    "Laterality",
    "PatientBirthDate",
    "PatientSex",
    "PositionReferenceIndicator",
    "ReferringPhysicianName",
    "StudyDate",
    "StudyID",
    "StudyTime",
)


def new_series(
    hu: np.ndarray, *, spacing: float, thickness: float, description: str, seed: int = 0
) -> list[Dataset]:
    """Return axial CT images of a phantom, one for each slice of ``hu``.

    Args:
        hu: ``(N, H, W)`` Hounsfield units, which are rounded and clipped to 16 bits.
        spacing: The width of a pixel, in millimetres.
        thickness: The thickness of a slice and the step between slices, in millimetres.
        description: The SeriesDescription.
        seed: Series with the same seed share a study and a frame of reference. With the
            description it decides all UIDs.
    """
    stored = np.clip(np.rint(hu), -32768, 32767).astype("<i2")
    rows, columns = stored.shape[1:]
    series = []
    for index, pixels in enumerate(stored):
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        position = ((1 - columns) * spacing / 2, (1 - rows) * spacing / 2, index * thickness)
        attributes = {
            **dict.fromkeys(_UNKNOWN),
            "SOPClassUID": uid.CTImageStorage,
            "SOPInstanceUID": hashed_uid("image", str(seed), description, str(index)),
            "SeriesInstanceUID": hashed_uid("series", str(seed), description),
            "StudyInstanceUID": hashed_uid("study", str(seed)),
            "FrameOfReferenceUID": hashed_uid("frame of reference", str(seed)),
            "PatientName": "Phantom^Synthetic",
            "PatientID": "PHANTOM",
            "PatientPosition": "HFS",
            "Modality": "CT",
            "Manufacturer": PRODUCT,
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "SeriesDescription": description,
            "SeriesNumber": 1,
            "InstanceNumber": index + 1,
            "ImagePositionPatient": [format_number_as_ds(float(x)) for x in position],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [format_number_as_ds(float(spacing))] * 2,
            "SliceThickness": format_number_as_ds(float(thickness)),
            "RescaleIntercept": 0,
            "RescaleSlope": 1,
            "RescaleType": "HU",
            "WindowCenter": 40,
            "WindowWidth": 400,
        }
        for keyword, value in attributes.items():
            setattr(image, keyword, value)
        image.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        series.append(image)
    return series


def save_series(datasets: Sequence[Dataset], folder: Path) -> None:
    """Save data sets as ``00001.dcm`` and so on, in a folder that is new or empty."""
    with staged_folder(folder) as stage:
        for number, dataset in enumerate(datasets, start=1):
            dataset.save_as(stage / f"{number:05}.dcm", enforce_file_format=True)
