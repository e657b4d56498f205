"""The kinds of plot that recur through the book."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike

from rlcourse.plots.statistics import interval
from rlcourse.plots.style import COLOURS


def band(ax: Axes, x: ArrayLike, runs: ArrayLike, label: str, **style: Any) -> None:
    """The mean of ``runs [seeds, len(x)]`` with its 95% interval, in the label's own colour.

    Example:
        >>> from rlcourse.plots import panels
        >>> figure, ax = panels()
        >>> band(ax, [0, 1], [[0, 2], [2, 4]], "TD")
        >>> ax.lines[0].get_ydata().tolist()
        [1.0, 3.0]
    """
    mean, low, high = interval(runs)
    (line,) = ax.plot(x, mean, label=label, **{"color": COLOURS.get(label), **style})
    ax.fill_between(x, low, high, color=line.get_color(), alpha=0.18, linewidth=0)


def dots(ax: Axes, groups: Mapping[str, ArrayLike], colours: Sequence[str] | None = None) -> None:
    """One row per group: a dot for each seed, and the mean with its 95% interval.

    Example:
        >>> from rlcourse.plots import panels
        >>> figure, ax = panels()
        >>> dots(ax, {"DQN": [480, 500, 500], "cloning": [190, 210, 200]})
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['DQN', 'cloning']
    """
    for row, (label, samples) in enumerate(groups.items()):
        values = np.asarray(samples)
        colour = colours[row] if colours else COLOURS.get(label, "C0")
        heights = row + np.linspace(-0.22, 0.22, len(values))
        ax.plot(values, heights, "o", color=colour, alpha=0.6, markeredgewidth=0)
        mean, _, high = interval(values)
        ax.errorbar(mean, row, xerr=high - mean, fmt="|", color=COLOURS["exact"], ms=14, lw=1.3)
    ax.set_yticks(range(len(groups)), list(groups))
    ax.set_ylim(len(groups) - 0.5, -0.5)


def slack(ax: Axes, ratios: ArrayLike, colour: str = "C0") -> None:
    """A histogram of measured / bound. The theorem says that nothing lies right of the line.

    Example:
        >>> from rlcourse.plots import panels
        >>> figure, ax = panels()
        >>> slack(ax, [0.2, 0.5, 0.99])
        >>> ax.get_xlabel()
        'measured / bound'
    """
    values = np.ravel(ratios)
    top = max(1.0, float(values.max()))
    ax.hist(values, bins=40, range=(min(0.0, float(values.min())), top), color=colour)
    ax.axvline(1, color=COLOURS["bound"], linestyle="--")
    ax.set(xlabel="measured / bound", ylabel="cases")


def grid_values(
    ax: Axes,
    values: ArrayLike,
    marks: Sequence[str],
    limits: tuple[float, float] | None = None,
) -> AxesImage:
    """A grid world's ``values [rows, columns]`` as colours, with a mark in each cell.

    Cells whose value is NaN are drawn grey.

    Example:
        >>> from rlcourse.plots import panels
        >>> figure, ax = panels()
        >>> grid_values(ax, [[0.5, np.nan], [0.9, 1.0]], "↓H→G").get_clim() == (0.5, 1.0)
        True
    """
    grid = np.asarray(values, dtype=float)
    low, high = limits or (np.nanmin(grid), np.nanmax(grid))
    ax.set(facecolor="#d9d9d9", xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    for (row, column), mark in zip(np.ndindex(grid.shape), marks, strict=True):
        colour = "white" if grid[row, column] < low + 0.55 * (high - low) else "black"
        ax.text(column, row, mark, ha="center", va="center", color=colour)
    return ax.imshow(grid, vmin=low, vmax=high, cmap="viridis")
