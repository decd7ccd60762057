"""A MONAI Deploy operator and an example application. They need the ``deploy`` extra.

Run the application with ``python -m monai_softae.service.deploy -i INPUT -o OUTPUT``.
"""

import json
import logging
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application, ConditionType, Fragment, Operator, OperatorSpec
from monai.deploy.operators import DICOMDataLoaderOperator, DICOMSeriesSelectorOperator

from monai_softae.io.atomic import STAGING_SUFFIX
from monai_softae.pipeline import Settings, denoise_files

SELECTED = "study_selected_series_list"
CT_RULES = json.dumps({"selections": [{"name": "CT", "conditions": {"Modality": "(?i)CT"}}]})

log = logging.getLogger(__name__)


class DenoiseOperator(Operator):
    """Write a derived CT series for each selected series, as ``softae denoise`` would.

    The input ``study_selected_series_list`` takes what ``DICOMSeriesSelectorOperator`` emits.
    The output ``series_folders``, which need not be connected, emits a list with the folder of
    each derived series. Localisers and other images that are not CT slices are skipped. A
    damaged series raises ``ValueError`` once the others are written, as does a selection with
    nothing to denoise.

    Args:
        fragment: The application.
        conditions: Holoscan's conditions and resources for the operator.
        output_folder: Gets a folder for each derived series.
        model: A bundle's name or folder.
        strength: From 0, the input, to 1, the model's output.
        device: By default a GPU where there is one.
        name: The operator's name in the application.
    """

    def __init__(
        self,
        fragment: Fragment,
        *conditions: Any,
        output_folder: str | PathLike[str],
        model: str | PathLike[str] = "ldct_softae",
        strength: float = 1.0,
        device: str | None = None,
        name: str = "denoise",
    ) -> None:
        self._output = Path(output_folder).expanduser()
        self._settings = Settings(model=model, strength=strength, device=device)
        self._settings.load("series")[0].require("ct")  # Fail before any series is read.
        super().__init__(fragment, *conditions, name=name)

    def setup(self, spec: OperatorSpec) -> None:
        """Declare the ports."""
        spec.input(SELECTED)
        spec.output("series_folders").condition(ConditionType.NONE)

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        """Denoise the selected series."""
        self._output.mkdir(parents=True, exist_ok=True)
        # The data sets are saved anew, since an operator upstream may have changed them.
        with tempfile.TemporaryDirectory(STAGING_SUFFIX, ".", self._output) as folder:
            selection = [
                one for study in op_input.receive(SELECTED) for one in study.selected_series
            ]
            for number, selected in enumerate(selection):
                for index, instance in enumerate(selected.series.get_sop_instances()):
                    instance.get_native_sop_instance().save_as(
                        Path(folder, f"{number}-{index}.dcm")
                    )
            summary = denoise_files(folder, self._output, **vars(self._settings))
        log.info("%s", summary)
        op_output.emit(summary.outputs, "series_folders")


class DenoiseApp(Application):
    """Denoise every CT series under the input folder."""

    name = "monai-softae"
    description = "Denoise low-dose CT. Research software, not a certified medical device."

    def compose(self) -> None:
        """Connect the SDK's loader and selector to the denoiser."""
        context = Application.init_app_context(self.argv)
        loader = DICOMDataLoaderOperator(
            self, CountCondition(self, 1), input_folder=Path(context.input_path), name="load"
        )
        selector = DICOMSeriesSelectorOperator(
            self, rules=CT_RULES, all_matched=True, name="select"
        )
        denoiser = DenoiseOperator(
            self, output_folder=context.output_path, model=context.args.get("model", "ldct_softae")
        )
        self.add_flow(loader, selector, {("dicom_study_list", "dicom_study_list")})
        self.add_flow(selector, denoiser, {(SELECTED, SELECTED)})


if __name__ == "__main__":
    DenoiseApp().run()
