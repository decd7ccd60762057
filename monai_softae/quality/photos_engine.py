"""The MONAI engine that a picture bundle's ``evaluate.json`` runs."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.engines import Evaluator
from tqdm import tqdm

from monai_softae.data.photos import Photos
from monai_softae.io.atomic import staged_file
from monai_softae.quality.photos import PhotoScorer
from monai_softae.quality.results import check_free, plain


class PhotoScoring(Evaluator):
    """An engine whose step scores one picture. ``state.output`` has the scores so far.

    Args:
        photos: The clean pictures.
        scorer: The models and the protocol.
        output: A file for each picture's scores as JSON.
        overwrite: Replace that file if it exists.
        val_handlers: MONAI or ignite handlers.
    """

    def __init__(
        self,
        photos: Photos,
        scorer: PhotoScorer,
        *,
        output: str | Path | None = None,
        overwrite: bool = False,
        val_handlers: Sequence[Any] | None = None,
    ) -> None:
        super().__init__("cpu", photos.names, val_handlers=val_handlers, decollate=False)
        self.photos, self.scorer = photos, scorer
        self.target, self.overwrite = output and Path(output), overwrite
        self.logger.disabled = True  # Ignite would log each error that is about to be raised.

    def _iteration(self, engine: Evaluator, batchdata: Any) -> Any:
        self._progress.update()
        return next(self._scores)

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        """Score every picture, print the means, and write the JSON."""
        if self.target:
            check_free(self.target, overwrite=self.overwrite)
        self._scores = self.scorer.accumulate(self.photos)
        with tqdm(total=len(self.photos), leave=False, disable=None) as self._progress:
            super().run(global_epoch)
        print(self.state.output)
        if self.target:
            with staged_file(self.target) as path:
                saved = {"format": 1, **plain(self.state.output)}
                path.write_text(json.dumps(saved, indent=1) + "\n", encoding="utf-8")
