"""Table 3 of Kobayashi and Muramatsu."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from monai_softae.data.photos import find_photos
from monai_softae.inference import choose_device, load_model
from monai_softae.inference.model import make_runner
from monai_softae.networks import CNLD, Restorer
from monai_softae.quality.photos import score_photo, spoil_photos
from scripts.papers.study import Study, markdown

_SIGMA = 30 / 255
_TEST_PICTURES = {"08": "Lena", "05": "Monarch", "09": "Barbara", "06": "Airplane"}
_SIZES = (5, 10, 25)
#: The means of the paper's rows.
_PAPER_DNCNN = {5: 25.21, 10: 25.91, 25: 26.97}
_PAPER_CNLD = {5: 26.65, 10: 27.43, 25: 27.68}
_PAPER_UDHT = 21.48

_ISTA_STEPS = (1, 2, 4)
_DNCNN_RATES = (3e-4, 1e-3, 3e-3)
_TUNING_SIDE = 96
_TUNING_TRIES = 40
_FIRST_THRESHOLDS = [2.4, 1.8, 1.35, 1.0]
_PATCHES_A_PICTURE, _BATCH = 256, 128

_NOISY = {
    "degradation": {"_target_": "monai_softae.data.photos_noise.GaussianNoise", "sigma": _SIGMA}
}
_TWENTY = {"_target_": "monai_softae.networks.CNLD", "start": "symlet"}
_DNCNN = {
    **_NOISY,
    "network_def": {"_target_": "monai_softae.networks.DnCNN"},
    "train::trainer::optimizer::_target_": "torch.optim.Adam",
    "train::trainer::loss_function::_target_": "monai_softae.training.relative_mse",
    "train::trainer::clip": None,
}
_SHORT = {
    "dncnn": {"epochs": 1, "steps": 200, "batch_size": 4, "patch_size": 32},
    "dictionary": {"epochs": 1, "steps": 100, "batch_size": 3, "patch_size": 48},
    "unrolled": {"epochs": 1, "steps": 100, "batch_size": 2, "patch_size": 80},
}

Pairs = Sequence[tuple[np.ndarray, np.ndarray]]


class _Row(NamedTuple):
    name: str
    pictures: int | str
    make: Callable[[int], Restorer]
    paper: float | None = None


class _Bench:
    """Trains, tunes and scores the table's networks. Tuning sees training pictures only."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.training, self.testing = study.dataset("train100"), study.dataset("set12")
        photos = find_photos(self.training, part="train", channels=1, limit=min(_SIZES))
        corner = np.s_[:, :_TUNING_SIDE, :_TUNING_SIDE]
        spoilt = spoil_photos(photos, protocol="grey", sigma=_SIGMA)
        self.tuning = [(noisy[corner], clean[corner]) for noisy, clean in spoilt]
        photos = find_photos(self.testing, part="test", channels=1)
        spoilt = spoil_photos(photos, protocol="grey", sigma=_SIGMA)
        found = dict(zip((Path(name).stem for name in photos.names), spoilt, strict=True))
        self.stems = list(_TEST_PICTURES)[: study.limit]
        if missing := [stem for stem in self.stems if stem not in found]:
            raise ValueError(f"{self.testing}: has no picture {missing[0]}. Give --set12 Set12.")
        self.test = [found[stem] for stem in self.stems]

    def score(self, network: Restorer, pairs: Pairs) -> list[float]:
        run = make_runner(network.eval(), choose_device(self.study.device))
        return [score_photo(run(noisy[None], None, 1.0)[0], clean)[0] for noisy, clean in pairs]

    def schedule(self, kind: str, pictures: int) -> dict[str, Any]:
        if self.study.schedule == "short":
            return dict(_SHORT[kind])
        steps = pictures * _PATCHES_A_PICTURE // _BATCH
        return {"epochs": 10, "steps": steps, "batch_size": _BATCH, "patch_size": 48}

    def train(
        self, kind: str, pictures: int, seed: int, settings: Mapping[str, Any], *, label: str = ""
    ) -> Restorer:
        common = {"dataset_dir": self.training, "pictures": pictures, "seed": seed}
        folder = self.study.train(
            f"3/{kind}{label}-pictures{pictures}-seed{seed}",
            bundle="image_cnld",
            overlays=["paper.json"] if kind == "dictionary" else [],
            settings={**common, **self.schedule(kind, pictures), **settings},
        )
        return load_model(folder, "cpu").network()

    def tune(self, trained: Restorer) -> CNLD:
        """Return the CNLD with the number of steps and the four thresholds that score best."""
        options = {key: value for key, value in trained.definition.items() if key != "_target_"}

        def build(logarithms: np.ndarray, steps: int) -> CNLD:
            tuned: dict[str, Any] = {"steps": steps, "threshold": np.exp(logarithms).tolist()}
            network = CNLD(**options | tuned)
            network.load_state_dict(trained.state_dict())
            return network

        def loss(logarithms: np.ndarray, steps: int) -> float:
            return -float(np.mean(self.score(build(logarithms, steps), self.tuning)))

        start, best, least = np.log(_FIRST_THRESHOLDS), None, math.inf
        for steps in _ISTA_STEPS:
            simplex = start + np.vstack([np.zeros(len(start)), 0.25 * np.eye(len(start))])
            tries = min(self.study.steps or _TUNING_TRIES, _TUNING_TRIES)
            limits = {"maxfev": tries, "initial_simplex": simplex}
            found = minimize(loss, start, (steps,), method="Nelder-Mead", options=limits)
            start = found.x
            if best is None or found.fun < least:
                best, least = build(start, steps), found.fun
        assert best is not None
        print(f"Tuned: {best.definition}", flush=True)
        return best

    @functools.cached_property
    def dncnn_rate(self) -> float:
        """The learning rate that scores best after a fifth of the longest training."""
        pictures = max(_SIZES)
        steps = self.schedule("dncnn", pictures)["steps"] // 5

        def pilot(rate: float) -> float:
            settings = {**_DNCNN, "learning_rate": rate, "steps": steps}
            network = self.train("dncnn", pictures, 0, settings, label=f"-pilot{rate}")
            return float(np.mean(self.score(network, self.tuning)))

        scores = self.study.remember(
            "3/dncnn-rates",
            given=[self.training, _DNCNN_RATES],
            measure=lambda: [pilot(rate) for rate in _DNCNN_RATES],
        )
        return _DNCNN_RATES[int(np.argmax(scores))]

    def udht(self, seed: int) -> Restorer:
        return self.tune(CNLD(order=0)).requires_grad_(False)

    def dncnn(self, pictures: int, seed: int) -> Restorer:
        return self.train("dncnn", pictures, seed, {**_DNCNN, "learning_rate": self.dncnn_rate})

    def by_dictionary_learning(self, pictures: int, seed: int) -> Restorer:
        return self.tune(self.train("dictionary", pictures, seed, {}))

    def unrolled(self, pictures: int, seed: int) -> Restorer:
        network = {**_TWENTY, "steps": 2, "threshold": _FIRST_THRESHOLDS}
        return self.tune(self.train("unrolled", pictures, seed, {**_NOISY, "network_def": network}))

    def adaptive(self, label: str, changes: Mapping[str, Any], seed: int) -> Restorer:
        return self.train("unrolled", max(_SIZES), seed, {**_NOISY, **changes}, label=label)


def _rows(bench: _Bench) -> list[_Row]:
    rows = [_Row("UDHT", min(_SIZES), bench.udht, _PAPER_UDHT)]
    for name, make, paper in (
        ("DnCNN", bench.dncnn, _PAPER_DNCNN),
        ("CNLD by eq. 11", bench.by_dictionary_learning, _PAPER_CNLD),
        ("CNLD unrolled", bench.unrolled, {}),
    ):
        rows += [_Row(name, n, functools.partial(make, n), paper.get(n)) for n in _SIZES]
    haar = functools.partial(bench.adaptive, "-haar", {"network_def::order": 0})
    learned = functools.partial(bench.adaptive, "-adaptive", {})
    return [
        *rows,
        _Row("Haar filters with adaptive thresholds", max(_SIZES), haar),
        _Row("CNLD with adaptive thresholds", max(_SIZES), learned),
    ]


def table_3(study: Study) -> str:
    """Denoising four pictures of Set12 at σ = 30/255: PSNR in dB."""
    bench = _Bench(study)

    def measure(make: Callable[[int], Restorer], seed: int) -> dict[str, Any]:
        network = make(seed)
        count = sum(weight.numel() for weight in network.parameters() if weight.requires_grad)
        return {"parameters": count, "psnr": bench.score(network, bench.test)}

    def line(row: _Row, runs: Sequence[Mapping[str, Any]]) -> list[object]:
        psnr = np.mean([run["psnr"] for run in runs], axis=0)
        figures = [f"{value:.2f}" if value else "" for value in (*psnr, psnr.mean(), row.paper)]
        return [row.name, row.pictures, f"{runs[0]['parameters']:,}", *figures]

    lines = []
    for row in _rows(bench):
        runs = [
            study.remember(
                f"3/{row.name.replace(' ', '-')}-{row.pictures}-seed{seed}",
                given=[bench.training, bench.testing],
                measure=functools.partial(measure, row.make, seed),
            )
            for seed in range(study.seeds)
        ]
        lines.append(line(row, runs))
    shipped = _Row("`image_cnld`", "", lambda _: load_model("image_cnld", "cpu").network())
    lines.append(line(shipped, [measure(shipped.make, 0)]))
    names = [_TEST_PICTURES[stem] for stem in bench.stems]
    return markdown(["method", "pictures", "parameters", *names, "mean", "paper's mean"], lines)
