"""What the page shows as pictures: the viewer's slices, the plots, and the model's insides."""

import base64
import io
import zlib
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from monai_softae.data.spread import evenly_spread
from monai_softae.inference import Model
from monai_softae.networks import CNLD, SoftAE
from monai_softae.quality import explain, plots
from monai_softae.quality.denoisers import Denoiser
from monai_softae.quality.study import Figures, Study

_VIEWER_BYTES = 6_000_000
_VIEWER_SLICES = 16
_OFFSET = 128  # keeps the high byte of small values constant
_FINE_STEP, _FINE_BELOW = 0.25, 30.0  # HU: little removed noise is kept in finer steps


def viewer_data(study: Study, indices: list[int]) -> dict[str, Any]:
    """Pack slices from all along the sample, as many as fit the page, for ``viewer.js``."""
    removed = study.images - study.denoised
    spread = float(np.percentile(np.abs(removed), 99))
    step = _FINE_STEP if spread < _FINE_BELOW else 1.0

    def pack(place: int) -> dict[str, Any]:
        values = np.rint([study.images[place], removed[place] / step]) + _OFFSET
        words = values.clip(-(2**15), 2**15 - 1).astype("<i2").reshape(-1, 1)
        data = zlib.compress(words.view(np.uint8).T.tobytes())  # low bytes, then high bytes
        return {"number": indices[place] + 1, "data": base64.b64encode(data).decode()}

    total = len(indices)
    count = min(_VIEWER_SLICES, max(_VIEWER_BYTES // len(pack(total // 2)["data"]), 1))
    return {
        "rows": study.images.shape[1],
        "columns": study.images.shape[2],
        "offset": _OFFSET,
        "step": step,
        "spread": max(round(spread), 1),
        "slices": [pack(place) for place in evenly_spread(range(total), count)],
    }


def measure_plots(figures: Figures) -> dict[str, str]:
    """Return the plot of each measure that could be made, as a data address."""
    measured = [result.denoiser for result in figures.lesions if result.denoiser]
    made = {}
    if figures.spectra:
        made["spectra"] = plots.plot_spectra(figures.spectra)
    if measured:
        made["transfer"] = plots.plot_task_transfer(figures.lesions)
    if any(one.npwe for one in measured):
        made["detectability"] = plots.plot_detectability(figures.lesions)
    return {name: _address(figure, "svg") for name, figure in made.items()}


def look_inside(
    denoiser: Denoiser, study: Study, *, show_pixels: bool
) -> tuple[dict[str, str], dict[str, Any]]:
    """Return the plots of a denoiser's insides, as data addresses, and the figures in them."""
    place, points = _choose_points(study)
    image = study.images[place]
    kernels = {name: (at, explain.effective_filter(denoiser, image, at)) for name, at in points}
    numbers: dict[str, Any] = {"effective_filters": {name: kernels[name][1] for name in kernels}}
    made, of_pixels = {}, {"effective": plots.plot_effective_filters(image, kernels)}
    network = denoiser.network() if isinstance(denoiser, Model) else None
    if isinstance(network, CNLD):
        made["atoms"] = plots.plot_filters(network.atoms().numpy())
    elif isinstance(network, SoftAE) and hasattr(network.activations[0], "threshold"):
        traced = explain.shrinkage(network, image)
        (_, first), (_, last) = points[0], points[-1]
        made["filters"] = plots.plot_filters(traced.filters)
        of_pixels["thresholds"] = plots.plot_thresholds(traced, first)
        of_pixels["subbands"] = plots.plot_subbands(traced, last)
        numbers |= {
            "noise_adaptive": network.noise_adaptive,
            "filters": traced.filters,
            "noise_map_hu": traced.noise[first],
            "thresholds_hu": traced.thresholds(first),
        }
    made |= of_pixels if show_pixels else {}
    return {name: _address(figure, "png") for name, figure in made.items()}, numbers


def _choose_points(study: Study) -> tuple[int, list[tuple[str, explain.Point]]]:
    """Return the slice with most flat tissue, with a flat point and a point on an edge."""
    if study.tissue is None:
        place = len(study.images) // 2
        return place, [("Edge", explain.find_edge(study.images[place], noise=np.inf))]
    regions = study.regions[study.tissue].in_richest_slices(1)
    place = regions.corners[0, 0]
    centres = regions.corners[:, 1:] + regions.size // 2
    row, column = centres[np.abs(centres - np.median(centres, axis=0)).sum(axis=1).argmin()]
    edge = explain.find_edge(study.images[place], noise=study.noise()[study.tissue].before)
    return place, [("Flat point", (row, column)), ("Edge", edge)]


def _address(figure: Figure, kind: str) -> str:
    buffer = io.BytesIO()
    with rc_context({"svg.hashsalt": "softae"}):
        figure.savefig(buffer, format=kind, dpi=130, metadata={"Date": None})
    media = "svg+xml" if kind == "svg" else kind
    return f"data:image/{media};base64,{base64.b64encode(buffer.getvalue()).decode()}"
