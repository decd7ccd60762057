"""What the bundles' configs call, besides the pieces of training."""

from monai_softae.workflow.command_line import (
    Workflow,
    check_arguments,
    load_networks,
    running_bundle,
)
from monai_softae.workflow.engines import Denoising, Jobs, Scoring

__all__ = [
    "Denoising",
    "Jobs",
    "Scoring",
    "Workflow",
    "check_arguments",
    "load_networks",
    "running_bundle",
]
