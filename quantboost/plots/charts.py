"""Line and bar charts."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from quantboost.plots.style import MUTED, add_legend, colour, new_figure, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_POINTS = 1500


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep each stretch's extremes, so that a long line stays small and loses no peak."""
    size = len(y) // (_MOST_POINTS // 2)
    if size < 2:
        return x, y
    stretches = np.nan_to_num(y[: len(y) // size * size]).reshape(-1, size)
    starts = np.arange(len(stretches)) * size
    extremes = [starts + stretches.argmin(1), starts + stretches.argmax(1)]
    kept = np.unique(np.concatenate([[0], *extremes, np.arange(stretches.size - 1, len(y))]))
    return x[kept], y[kept]


def plot_lines(
    curves: Mapping[str, tuple[Any, Any]],
    xlabel: str,
    ylabel: str,
    *,
    pale: Mapping[str, tuple[Any, Any]] | None = None,
    baseline: float | None = None,
    percent: bool = False,
    log: str = "",
    markers: bool = False,
) -> "Figure":
    """One line for each name. `pale` lines take the colours in the same order.

    A name whose curve is None only holds its colour's place.
    """
    from matplotlib import dates, ticker

    figure, axes = new_figure(xlabel, ylabel)
    for is_pale, group in ((True, pale or {}), (False, curves)):
        for number, (name, curve) in enumerate(group.items()):
            if curve is None:
                continue
            axes.plot(
                *_thinned(np.asarray(curve[0]), np.asarray(curve[1], float)),
                alpha=0.3 if is_pale else 1,
                color=colour(number),
                linewidth=1.2,
                marker="o" if markers else "",
                markersize=4,
                label=None if is_pale else plain(name),
            )
    if baseline is not None:
        axes.axhline(baseline, color=MUTED, linewidth=0.8)
    if isinstance(axes.xaxis.get_major_locator(), dates.DateLocator):
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    elif markers:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(8, integer=True))
    for name in log:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        low, high = axis.get_view_interval()
        if high / low < 6:
            axis.set_major_locator(ticker.MaxNLocator(6))
        elif high / low < 100:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set(major_formatter=ticker.FuncFormatter(_short), minor_locator=ticker.NullLocator())
    if percent:
        axes.yaxis.set_major_formatter(ticker.FuncFormatter(_percent))
    if any(curves):
        add_legend(figure)
    return figure


def _percent(value: float, _: Any = None) -> str:
    return f"{round(100 * value, 8) + 0:g}%".replace("-", "−")


def _short(value: float, _: Any = None) -> str:
    for size, suffix in ((1e9, "bn"), (1e6, "m"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def plot_bars(
    labels: Sequence[Any],
    series: Mapping[str, Any],
    value_label: str,
    *,
    percent: bool = False,
    upright: bool = False,
) -> "Figure":
    """A group of bars for each label, with one bar in it for each series."""
    drawn = {name: values for name, values in series.items() if values is not None}
    if upright:
        figure, axes = new_figure(ylabel=value_label)
    else:
        height = min(1.3 + len(labels) * (0.12 + 0.11 * len(drawn)), 6.5)
        figure, axes = new_figure(value_label, height=height)
        axes.invert_yaxis()
    width, positions = 0.8 / len(drawn), np.arange(len(labels))
    for number, (name, values) in enumerate(drawn.items()):
        (axes.bar if upright else axes.barh)(
            positions + (number + 0.5) * width - 0.4,
            np.asarray(values, float),
            width,
            color=colour(list(series).index(name)),
            label=plain(name),
        )
    names, numbers = (axes.xaxis, axes.yaxis) if upright else (axes.yaxis, axes.xaxis)
    every = 1 + (len(labels) - 1) // 8 if upright else 1
    names.set_ticks(positions[::every], [plain(str(label)[:32]) for label in labels[::every]])
    names.grid(False)
    (axes.axhline if upright else axes.axvline)(0, color=MUTED, linewidth=0.8)
    if percent:
        numbers.set_major_formatter(_percent)
    if any(series):
        add_legend(figure)
    return figure


def plot_effect(effect: pl.DataFrame, feature: str, column: str) -> "Figure":
    """Draw one column of a table of `curve`, `value` and effects."""
    curves = {str(name): part for (name,), part in effect.group_by("curve", maintain_order=True)}
    if effect["value"].dtype == pl.String:
        levels = next(iter(curves.values()))["value"].to_list()[:25]
        return plot_bars(levels, {name: part[column][:25] for name, part in curves.items()}, column)
    return plot_lines(
        {name: (part["value"], part[column]) for name, part in curves.items()}, feature, column
    )
