"""A picture of cross-validation splits."""

from typing import TYPE_CHECKING

import numpy as np

from quantboost.plots.style import add_legend, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROLE_COLOURS = ["#9ecae1", "#d55e00", "#333333", "#e69f00", "#f3f4f6"]


def plot_folds(dates: np.ndarray, roles: np.ndarray, names: list[str]) -> "Figure":
    """One band per split. `roles[split, date]` is a position in `names`."""
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch
    from matplotlib.ticker import MaxNLocator

    figure, axes = new_figure(ylabel="split", height=min(1.5 + 0.2 * len(roles), 5))
    changes = np.flatnonzero(np.append(True, (roles[:, 1:] != roles[:, :-1]).any(axis=0)))
    edges = np.append(dates[changes], dates[-1] + (dates[-1] - dates[-2]))
    axes.pcolormesh(
        edges,
        np.arange(len(roles) + 1) + 0.5,
        roles[:, changes],
        cmap=ListedColormap(_ROLE_COLOURS),
        vmin=-0.5,
        vmax=len(_ROLE_COLOURS) - 0.5,
    )
    axes.invert_yaxis()
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(
        figure, [Patch(color=_ROLE_COLOURS[role], label=names[role]) for role in np.unique(roles)]
    )
    return figure
