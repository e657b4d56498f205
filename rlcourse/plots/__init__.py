"""What the notebooks show: figures in one style, computed text, and the package's own source.

Everything here displays alike in the book, in Jupyter and in Colab. ``COLOURS`` holds the colour
of each method.

Example:
    >>> COLOURS["DQN"]
    '#0072B2'
"""

from rlcourse.plots.claims import explain_claims
from rlcourse.plots.figures import band, dots, grid_values, slack
from rlcourse.plots.pictures import animate, show, slider
from rlcourse.plots.statistics import interval, mean_and_interval
from rlcourse.plots.style import COLOURS, panels
from rlcourse.plots.text import say, show_source, table

__all__ = [
    "COLOURS",
    "animate",
    "band",
    "dots",
    "explain_claims",
    "grid_values",
    "interval",
    "mean_and_interval",
    "panels",
    "say",
    "show",
    "show_source",
    "slack",
    "slider",
    "table",
]
