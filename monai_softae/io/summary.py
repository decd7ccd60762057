"""What became of each input, and how that is told to the user."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What became of one series, volume, picture or other file.

    Attributes:
        status: ``"kept"`` means that an earlier run had done it.
        source: The file, or a series' first file.
        kind: ``"series"``, ``"volume"``, ``"picture"`` or ``"file"``.
        target: The file or folder that holds the result.
        slices: How many slices were denoised in this run.
        reason: Why it was skipped or failed. It names no folder of the input, since those are
            often named after patients.
        detail: The same, with whole paths.
    """

    status: Literal["done", "kept", "skipped", "failed"]
    source: Path
    kind: str = "file"
    target: Path | None = None
    slices: int = 0
    reason: str = ""
    detail: str = ""

    @classmethod
    def skipped(cls, source: Path, reason: str) -> Self:
        """Return the outcome of a file that is left alone."""
        return cls(status="skipped", source=source, reason=reason, detail=f"{source}: {reason}")

    @classmethod
    def failed(
        cls, source: Path, message: str, *, kind: str = "file", folders: Iterable[Path] = ()
    ) -> Self:
        """Return a failure. Its reason omits the source's folder, and ``folders``."""
        reason = message
        for folder in sorted({source.parent, *folders}, key=lambda f: -len(str(f))):
            if folder.name:
                reason = reason.replace(f"{folder}{os.sep}", "")
        return cls(status="failed", source=source, kind=kind, reason=reason, detail=message)


@dataclass(frozen=True)
class Summary:
    """The outcomes of a run. ``str(summary)`` is what the command prints.

    Attributes:
        outcomes: One for each series, volume, picture and other file.
        seconds: How long the run took.
        label: What was done.
    """

    outcomes: tuple[Outcome, ...]
    seconds: float
    label: str = "denoised"

    def having(self, *statuses: str) -> list[Outcome]:
        """Return the outcomes with one of these statuses."""
        return [outcome for outcome in self.outcomes if outcome.status in statuses]

    @property
    def outputs(self) -> list[Path]:
        """The folder of each derived series, and each derived file."""
        return [outcome.target for outcome in self.having("done", "kept") if outcome.target]

    def text(self, *, paths: bool = False) -> str:
        """Return one line of totals, then the reasons for what was skipped or failed.

        Args:
            paths: List each of those files by its whole path, which may name a patient.
        """
        done, kept, skipped, failed = map(self.having, ("done", "kept", "skipped", "failed"))
        verb = self.label.capitalize()
        parts = [f"{verb} nothing"]
        if done:
            slices = sum(outcome.slices for outcome in done if outcome.kind != "picture")
            amount = f" ({_count(slices, 'slice')})" if slices else ""
            parts = [f"{verb} {_kinds(done)}{amount} in {self.seconds:.1f} s"]
        for outcomes, words in ((kept, "already done"), (skipped, "skipped"), (failed, "failed")):
            if outcomes:
                parts.append(f"{_kinds(outcomes)} {words}")
        lines = ["; ".join(parts) + "."]
        if paths:
            lines += [f"  {outcome.status}: {outcome.detail}" for outcome in (*skipped, *failed)]
        else:
            reasons = Counter(outcome.reason for outcome in skipped)
            lines += [f"  skipped {_count(n, 'file')}: {reason}" for reason, n in reasons.items()]
            lines += [f"  failed: {outcome.reason}" for outcome in failed]
        # Names and damaged headers can hold anything, a terminal's control codes included.
        return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)

    def __str__(self) -> str:
        return self.text()


class DenoiseError(ValueError):
    """Something failed, or there was nothing to denoise. All else has been finished.

    Attributes:
        summary: What became of each input.
    """

    def __init__(self, message: str, summary: Summary) -> None:
        super().__init__(message, summary)
        self.summary = summary

    def __str__(self) -> str:
        return f"{self.args[0]}\n{self.summary}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 or noun == 'series' else 's'}"


def _kinds(outcomes: list[Outcome]) -> str:
    counts = Counter(outcome.kind for outcome in outcomes)
    return " and ".join(_count(number, kind) for kind, number in counts.items())
