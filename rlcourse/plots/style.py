"""One look for every figure, and one colour for every method."""

from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with the common kinds of colour blindness can tell apart.
_BLUE, _ORANGE, _GREEN, _RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
_PINK, _SKY, _GREY, _INK = "#CC79A7", "#56B4E9", "#8A8A8A", "#222222"

#: The colour of each method. Two methods share one only if no figure shows both.
COLOURS = {
    "exact": _INK,
    "bound": _INK,
    "behaviour": _GREY,
    "broken": _RED,
    "value iteration": _BLUE,
    "policy iteration": _ORANGE,
    "TD": _BLUE,
    "best fit": _GREEN,
    "LSPI": _ORANGE,
    "FQI": _RED,
    "API": _ORANGE,
    "DQN": _BLUE,
    "Double DQN": _GREEN,
    "cloning": _PINK,
    "MBS-QI": _BLUE,
    "MBS-PI": _SKY,
    "EMaQ": _GREEN,
    "Monte Carlo": _PINK,
    "SARSA": _GREEN,
    "Q-learning": _RED,
    "LSTD": _ORANGE,
    "BCQ": "#8C510A",
    "BEAR": "#5E3C99",
    "SPIBB": "#01665E",
}

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=[_BLUE, _ORANGE, _GREEN, _PINK, _SKY, _RED]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10.5,
    "font.size": 10,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.8,
    "lines.markersize": 5,
}


def panels(
    columns: int = 1, *, rows: int = 1, height: float = 3.0, **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, like ``plt.subplots``. This sets matplotlib's style to the book's.

    Example:
        >>> figure, (left, right) = panels(2)
        >>> len(figure.axes)
        2
    """
    mpl.rcParams.update(_STYLE)
    figure = Figure(figsize=(5.6 if columns == 1 else 8.0, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)
