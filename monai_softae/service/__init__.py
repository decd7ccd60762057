"""Front ends for a clinical pipeline: the DICOM node, and the MONAI Deploy operator."""
