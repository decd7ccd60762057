"""The report: one offline page on what a denoiser did to one CT series."""

from monai_softae.quality.report.page import write_report
from monai_softae.quality.report.sample import Sample, read_sample

__all__ = ["Sample", "read_sample", "write_report"]
