"""Plots of the measures. Each function returns a Matplotlib figure, and needs no display."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from monai_softae.quality.explain import Point, Shrinkage, around, frequency_responses
from monai_softae.quality.noise import Spectrum
from monai_softae.quality.study import LesionResult

_WIDTH = 9.0  # inches
_LINES: dict[str, dict[str, Any]] = {
    "before": {"label": "Before", "color": "#555555"},
    "after": {"label": "Denoised", "color": "#0b62a4"},
    "blur": {"label": "Blur, equal noise", "color": "#d9730d", "linestyle": "--"},
}
_OBSERVERS = {"npwe": "Non-prewhitening, with eye filter", "cho": "Channelised Hotelling"}
_FREQUENCY = "Frequency (cycles/mm)"
_SUBBANDS = 4
_SUBBAND_RADIUS = 48


def plot_spectra(spectra: Mapping[str, Spectrum]) -> Figure:
    """Plot the noise power spectra ``before``, ``after`` and of the ``blur``, and their shapes."""
    figure, (power, shape) = _grid(1, 2, height=3.1)
    for name, spectrum in spectra.items():
        style = _LINES[name]
        area = np.trapezoid(spectrum.power, spectrum.frequency) or 1.0
        power.plot(spectrum.frequency, spectrum.power, **style)
        shape.plot(spectrum.frequency, spectrum.power / area, **style)
        shape.axvline(spectrum.mean_frequency, color=style["color"], linewidth=0.8, linestyle=":")
    power.set(title="Noise power", ylabel="HU² mm²")
    shape.set(title="Texture: unit area, mean frequency dotted", ylabel="mm")
    for axes in (power, shape):
        axes.set(xlabel=_FREQUENCY, xlim=(0, spectrum.frequency[-1]), ylim=(0, None))
    return _with_legend(figure, list(spectra))


def plot_task_transfer(results: Sequence[LesionResult]) -> Figure:
    """Plot the task transfer function of each lesion that was measured."""
    measured = [(result, result.denoiser) for result in results if result.denoiser]
    columns = min(len(measured), 4)
    rows = math.ceil(len(measured) / columns)
    figure, panels = _grid(rows, columns, height=0.6 + 2.0 * rows)
    for axes, (result, figures) in zip(panels, measured, strict=False):
        frequency = figures.transfer.frequency
        axes.axhline(0.5, color="#bbbbbb", linewidth=0.8)
        axes.plot(frequency, figures.transfer.before, **_LINES["before"])
        if result.blur:
            axes.plot(frequency, result.blur.transfer.after, **_LINES["blur"])
        axes.plot(frequency, figures.transfer.after, **_LINES["after"])
        axes.set(title=str(result.lesion), xlim=(0, frequency[-1]), ylim=(0, 1.15))
    for axes in panels[len(measured) :]:
        axes.set_visible(False)
    figure.supxlabel(_FREQUENCY, fontsize="medium")
    return _with_legend(figure, ["before", "after"] + ["blur"] * bool(measured[0][0].blur))


def plot_detectability(results: Sequence[LesionResult]) -> Figure:
    """Plot the change in each observer's d′, with its 95% interval."""
    observed = [result for result in results if result.denoiser and result.denoiser.npwe]
    figure, panels = _grid(1, 2, height=3.1)
    for axes, (observer, title) in zip(panels, _OBSERVERS.items(), strict=True):
        axes.axhline(0, color=_LINES["before"]["color"])
        for index, result in enumerate(observed):
            for offset, name, one in ((-0.1, "after", result.denoiser), (0.1, "blur", result.blur)):
                if one:
                    ratio, colour = getattr(one, observer).ratio, _LINES[name]["color"]
                    value, *ends = 100 * (np.array([ratio.value, ratio.low, ratio.high]) - 1)
                    axes.vlines(index + offset, *ends, color=colour)
                    axes.plot(index + offset, value, "o" if name == "after" else "s", color=colour)
        axes.update_datalim([(0, -5), (0, 5)])
        axes.autoscale_view()
        labels = [str(result.lesion).replace(" / ", "\n") for result in observed]
        axes.set_xticks(range(len(observed)), labels)
        axes.set(title=title, ylabel="Change in d′ (%)", xlim=(-0.5, len(observed) - 0.5))
    return _with_legend(figure, ["before", "after"] + ["blur"] * bool(observed[0].blur))


def plot_filters(filters: np.ndarray) -> Figure:
    """Draw ``(n, h, w)`` filters or atoms, each above its frequency response."""
    columns = min(len(filters), 8)
    rows = math.ceil(len(filters) / columns)
    figure, panels = _grid(2 * rows, columns, height=2.1 * rows)
    for axes in panels:
        axes.set_axis_off()
    responses = frequency_responses(filters)
    for index, (kernel, response) in enumerate(zip(filters, responses, strict=True)):
        place = 2 * columns * (index // columns) + index % columns
        _signed(panels[place], kernel, np.abs(kernel).max())
        panels[place].set_title(str(index + 1), fontsize="small", pad=2)
        panels[place + columns].imshow(response, cmap="magma", vmin=0)
    return figure


def plot_thresholds(traced: Shrinkage, point: Point) -> Figure:
    """Draw a Soft-AE's noise map, and its thresholds in HU at a point of it."""
    figure, (noise, levels) = _grid(1, 2, height=3.7)
    top = np.percentile(np.nan_to_num(traced.noise), 99)
    figure.colorbar(noise.imshow(traced.noise, cmap="viridis", vmin=0, vmax=top))
    noise.plot(point[1], point[0], "r+", markersize=10)
    noise.set_title("Noise in the subbands (HU)")
    noise.set_axis_off()
    thresholds = traced.thresholds(point)
    for layer, values in enumerate(thresholds, start=1):
        spread = np.linspace(-0.25, 0.25, len(values))
        levels.plot(layer + spread, values, ".", color=_LINES["after"]["color"])
    levels.locator_params(axis="x", integer=True)
    levels.set(title="Each channel's threshold at the cross", xlabel="Layer", ylabel="HU")
    return figure


def plot_subbands(traced: Shrinkage, point: Point) -> Figure:
    """Draw the first-layer subbands that shrinkage changes most, around a point."""
    change = np.square(traced.before - traced.after).mean(axis=(1, 2))
    channels = np.sort(np.argsort(change)[-_SUBBANDS:])
    figure, panels = _grid(2, len(channels), height=4.6)
    radius = min(_SUBBAND_RADIUS, min(traced.noise.shape) // 2)
    for column, channel in enumerate(channels):
        pair = [around(each[channel], point, radius) for each in (traced.before, traced.after)]
        limit = 4 * np.median(np.abs(pair[0]))  # low enough to show the noise
        for axes, band, name in zip(panels[column :: len(channels)], pair, _LINES, strict=False):
            _signed(axes, band, limit)
            axes.set_title(f"Filter {channel + 1}, {name} (±{limit:.0f} HU)", fontsize="medium")
    return figure


def plot_effective_filters(
    image: np.ndarray, kernels: Mapping[str, tuple[Point, np.ndarray]]
) -> Figure:
    """Draw each named point's surroundings beside its :func:`.effective_filter`."""
    figure, panels = _grid(1, 2 * len(kernels), height=2.7)
    for index, (name, (point, kernel)) in enumerate(kernels.items()):
        place, spread = panels[2 * index : 2 * index + 2]
        radius = len(kernel) // 2
        place.imshow(around(image.astype(float), point, radius, fill=np.nan), cmap="gray")
        place.plot(radius, radius, "r+")
        place.set_title(name, fontsize="medium")
        place.set_axis_off()
        _signed(spread, kernel, np.abs(kernel).max())
        spread.set_title(f"Its filter: centre {kernel[radius, radius]:.2f}", fontsize="medium")
    return figure


def _grid(rows: int, columns: int, *, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _signed(axes: Axes, values: np.ndarray, limit: float) -> None:
    axes.set_axis_off()
    limit = limit or 1.0
    axes.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")


def _with_legend(figure: Figure, names: list[str]) -> Figure:
    handles = [Line2D([], [], **_LINES[name]) for name in names]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(names), frameon=False)
    return figure
