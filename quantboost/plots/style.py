"""The look that all figures share."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's palette stays distinct for colour-blind readers and in grey.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
MUTED = "#8a919b"


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def plain(text: object) -> str:
    """A user's name as a label: `$` starts no formula, and `_` hides no legend entry."""
    label = str(text).replace("$", r"\$")
    return " " + label if label.startswith("_") else label


def new_figure(
    xlabel: str = "", ylabel: str = "", height: float = 3.2, title: str = ""
) -> tuple["Figure", Any]:
    """A figure outside pyplot, so that it needs no display and no closing."""
    from quantboost.plots.figure import NotebookFigure

    figure = NotebookFigure(figsize=(5.6, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(MUTED)
    axes.grid(color="#e8eaed", linewidth=0.7)
    axes.set_axisbelow(True)
    axes.tick_params(length=0, labelsize=10)
    axes.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    if title:
        axes.set_title(plain(title), loc="left", fontsize=11)
    return figure, axes


def add_legend(figure: "Figure", handles: Any = None) -> None:
    """A legend under the axes, where it covers nothing."""
    handles = handles or figure.axes[0].get_legend_handles_labels()[0]
    longest = max((len(handle.get_label()) for handle in handles), default=1)
    columns = max(1, min(len(handles), 60 // (longest + 6)))
    figure.legend(handles=handles, loc="outside lower center", ncols=columns, frameon=False)
