"""Tables II, IV, V and VII of Fan et al."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from monai_softae.data.pairs import find_pairs
from monai_softae.inference import load_model
from monai_softae.quality.evaluation import evaluate
from monai_softae.quality.photos import BASELINES, evaluate_photos
from scripts.papers import published
from scripts.papers.study import Study, markdown

Scores = dict[str, Any]

_AUTOENCODERS = ("leaky", "concat", "relu", "soft")
_QUICK = {
    "train::trainer::optimizer::_target_": "monai_softae.training.Soap",
    "train::trainer::schedule": "cosine",
    "train::trainer::clip": 1.0,
    "steps": 250,
}


def _start(value_range: tuple[float, float]) -> dict[str, Any]:
    """Scale the input so that its noise, and the first thresholds, are tenths of a unit."""
    return {"network_def::value_range": list(value_range), "network_def::threshold": 0.1}


#: The short schedules. Within a table, all networks get the same.
_SHORT = {
    "II": {**_QUICK, "epochs": 10, "batch_size": 16, "learning_rate": 0.01},
    "IV": {**_QUICK, **_start((0, 0.25)), "epochs": 12, "batch_size": 6, "learning_rate": 0.01},
    "V": {**_QUICK, **_start((-1024, -768)), "epochs": 4, "batch_size": 2, "learning_rate": 0.005},
}
_CT_BASELINE = {"network_def::channels": 12, "network_def::dilations": [1] * 4}
_TEST_PATIENT = "L506"


def _short(study: Study, table: str) -> Mapping[str, Any]:
    return _SHORT[table] if study.schedule == "short" else {}


def _runs(
    study: Study, name: str, *, score: Callable[[Path], Scores], given: Any, **training: Any
) -> list[Scores]:
    """Train and score one network with each seed."""
    results = []
    for seed in range(study.seeds):
        run = f"{name}-seed{seed}"
        seeded = {**training, "settings": {**training["settings"], "seed": seed}}
        results.append(
            study.remember(
                run,
                given=[seeded, given],
                measure=lambda: score(study.train(run, **seeded)),  # noqa: B023
            )
        )
    return results


def _photo_scorer(study: Study, dataset: Path, **protocol: Any) -> Callable[[Path | str], Scores]:
    def score(model: Path | str) -> Scores:
        scores = evaluate_photos(
            dataset, [model], limit=study.limit, device=study.device, **protocol
        )
        name = str(model)
        return {"names": scores.names, "psnr": scores.psnr[name], "ssim": scores.ssim[name]}

    return score


def _cell(runs: Sequence[Scores], key: str, digits: int) -> str:
    """Return the mean over seeds, with the standard deviation if there are several."""
    means = [np.mean(run[key]) for run in runs]
    spread = f" ± {np.std(means, ddof=1):.{digits}f}" if len(means) > 1 else ""
    return f"{np.mean(means):.{digits}f}{spread}"


def _row(name: str, runs: Sequence[Scores], paper: float | None) -> list[str]:
    return [name, _cell(runs, "psnr", 2), f"{paper:.2f}" if paper else "", _cell(runs, "ssim", 4)]


def _denoising_rows(study: Study, table: str, name: str) -> Iterator[list[Any]]:
    dataset = study.dataset(name)
    for sigma in study.sigmas:
        score = _photo_scorer(study, dataset, protocol="colour", sigma=sigma)
        for structure, act in itertools.product(study.structures, _AUTOENCODERS):
            if act in study.acts:
                runs = _runs(
                    study,
                    f"{table}/{act}-structure{structure}-sigma{sigma}",
                    score=score,
                    given=None,
                    bundle="image_softae",
                    overlays=[f"{name}_{structure}.json"],
                    settings={"dataset_dir": dataset, "act": act, "sigma": sigma}
                    | dict(_short(study, table)),
                )
                paper = published.PSNR.get((table, structure, sigma))
                figure = paper[_AUTOENCODERS.index(act)] if paper else None
                yield [sigma, structure, *_row(f"{published.NAMES[act]}-AE", runs, figure)]
        for baseline in BASELINES:
            scores = study.remember(
                f"{table}/{baseline}-sigma{sigma}",
                given=dataset,
                measure=lambda: score(baseline),  # noqa: B023
            )
            yield [sigma, "", *_row(baseline, [scores], None)]


_COLUMNS = ["network", "PSNR, dB", "paper", "SSIM"]


def table_ii(study: Study) -> str:
    """Denoising CIFAR-10."""
    return markdown(["σ", "structure", *_COLUMNS], _denoising_rows(study, "II", "cifar10"))


def table_iv(study: Study) -> str:
    """Denoising BSD-300, with shortcuts."""
    return markdown(["σ", "structure", *_COLUMNS], _denoising_rows(study, "IV", "bsd300"))


def table_v(study: Study) -> str:
    """Low-dose CT, under the protocol ``paper``."""
    test = study.dataset("ct-test")
    pairs = find_pairs(test)
    pairs = [pair for pair in pairs if pair.patient.upper() == _TEST_PATIENT] or pairs
    pairs = pairs[: study.limit]

    def score(folder: Path) -> Scores:
        mean = evaluate(pairs, [folder], protocol="paper", device=study.device).mean
        return asdict(mean.models[str(folder)]) | {"input": asdict(mean.input)}

    settings = {
        "dataset_dir": study.dataset("ct-train"),
        "test_patients": sorted({pair.patient for pair in pairs}),
        "validation_patients": [],
        **_short(study, "V"),
    }
    results = {
        act: _runs(
            study,
            f"V/{act}",
            score=score,
            given=test,
            bundle="ldct_softae",
            overlays=["paper.json"],
            settings=settings | {"network_def::act": act} | ({} if act == "soft" else _CT_BASELINE),
        )
        for act in _AUTOENCODERS
        if act in study.acts
    }
    named = [(f"{published.NAMES[act]}-AE", act, runs) for act, runs in results.items()]
    named += [("input", "input", [runs[0]["input"]]) for _, _, runs in named[:1]]
    rows = (
        [*_row(name, runs, published.CT_PSNR[key]), _cell(runs, "rmse", 2)]
        for name, key, runs in named
    )
    return markdown([*_COLUMNS, "RMSE, HU"], rows)


def _signs(folder: Path) -> list[list[float]]:
    """Return each GenLU layer's b."""
    state = load_model(folder, "cpu").network().state_dict()
    return [value.tolist() for name, value in state.items() if name.startswith("activations.")]


def table_vii(study: Study) -> str:
    """Deblurring Set14, with SRCNN."""
    test = study.dataset("set14")
    score = _photo_scorer(study, test, protocol="blur")
    results = {
        act: _runs(
            study,
            f"VII/{act}",
            score=lambda folder: score(folder) | {"b": _signs(folder)},
            given=test,
            bundle="image_genlu_srcnn",
            overlays=["paper.json"] if study.schedule == "paper" else [],
            settings={"dataset_dir": study.dataset("t91"), "act": act},
        )
        for act in published.SRCNN_PSNR
        if act in study.acts
    }
    bicubic = study.remember("VII/bicubic", given=test, measure=lambda: score("input"))
    columns = {"bicubic": [bicubic]}
    columns |= {f"{published.NAMES[act]}-SRCNN": runs for act, runs in results.items()}
    by_picture = [np.mean([run["psnr"] for run in runs], axis=0) for runs in columns.values()]
    rows = [
        [Path(name).stem, *(f"{psnr:.2f}" for psnr in row)]
        for name, *row in zip(bicubic["names"], *by_picture, strict=True)
    ]
    rows.append(["**mean**", *(_cell(runs, "psnr", 2) for runs in columns.values())])
    rows.append(["paper's mean", "", *(f"{published.SRCNN_PSNR[act]:.2f}" for act in results)])
    text = markdown(["PSNR, dB", *columns], rows)
    if "genlu" in results:
        units = (
            [seed, layer, *(_listed(np.flatnonzero(sign * np.array(b) > 0)) for sign in (1, -1))]
            for seed, run in enumerate(results["genlu"])
            for layer, b in enumerate(run["b"], 1)
        )
        text += "\n\n" + markdown(["seed", "layer", "b > 0: enhancing", "b < 0: denoising"], units)
    return text


def _listed(units: np.ndarray) -> str:
    return f"{' '.join(map(str, units))} ({len(units)} in all)" if len(units) else "none"
