"""The MONAI engine that a CT bundle's ``evaluate.json`` runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.engines import Evaluator
from tqdm import tqdm

from monai_softae.data.pairs import Pair
from monai_softae.quality.evaluation import Evaluation, Row, Scorer
from monai_softae.quality.results import check_free


class Scoring(Evaluator):
    """An engine whose step scores one pair. ``state.evaluation`` has the result.

    Args:
        pairs: What to score.
        scorer: The model and the protocol.
        output: A file for the scores as JSON.
        overwrite: Replace that file if it exists.
        val_handlers: MONAI or ignite handlers. Each step's output is the slice's scores.
    """

    def __init__(
        self,
        pairs: Sequence[Pair],
        scorer: Scorer,
        *,
        output: str | Path | None = None,
        overwrite: bool = False,
        val_handlers: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(
            device="cpu", val_data_loader=pairs, val_handlers=val_handlers, decollate=False
        )
        self.scorer, self.overwrite = scorer, overwrite
        self.output = Path(output) if output else None
        self.logger.disabled = True  # Ignite would log each error that is about to be raised.

    def _iteration(self, engine: Evaluator, batchdata: Any) -> Any:
        self._rows.append(self.scorer(batchdata))
        self._bar.update()
        return self._rows[-1]

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        """Score every pair, print the table, and write the JSON."""
        if self.output:
            check_free(self.output, overwrite=self.overwrite)
        self._rows: list[Row] = []
        total = self.state.epoch_length
        with tqdm(total=total, unit="slice", leave=False, disable=None) as self._bar:
            super().run(global_epoch)
        evaluation = Evaluation(self.scorer.protocol, self.scorer.strength, self._rows)
        self.state.evaluation = evaluation  # type: ignore[attr-defined]
        print(evaluation.table())
        if self.output:
            evaluation.save(self.output)
