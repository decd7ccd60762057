"""Find, read and write DICOM, volumes and pictures. Nothing here imports torch."""
