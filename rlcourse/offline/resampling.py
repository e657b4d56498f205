"""Intervals from resampling episodes (chapter 16)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rlcourse import _checks
from rlcourse._types import Array


def bootstrap(
    statistic: Callable[[Array], ArrayLike],
    episodes: int,
    *,
    resamples: int = 200,
    seed: int = 0,
    smooth: bool = False,
) -> tuple[Array, Array]:
    """The low and high ends of a 95% interval, from redrawing whole episodes with replacement.

    ``statistic`` takes how often each episode was drawn, and returns one estimate or several.
    The percentiles are stretched as Student's interval stretches the normal one. With ``smooth``,
    each episode gets an exponential weight in place of its count, so that none is ever left out.

    Example:
        >>> returns = np.arange(100.0)
        >>> low, high = bootstrap(lambda counts: counts @ returns / 100, episodes=100)
        >>> bool(40 < low < 47 and 52 < high < 59)  # the mean is 49.5, give or take 5.7
        True
    """
    m, rng = _checks.count("episodes", episodes, low=2), np.random.default_rng(seed)
    estimates = []
    for _ in range(_checks.count("resamples", resamples, low=40)):
        counts = rng.exponential(size=m) if smooth else rng.multinomial(m, np.full(m, 1 / m))
        estimates.append(statistic(counts))
    low, middle, high = np.quantile(np.array(estimates), [0.025, 0.5, 0.975], 0, method="weibull")
    stretch = special.stdtrit(m - 1, 0.975) / special.ndtri(0.975) * np.sqrt(m / (m - 1))
    return middle + stretch * (low - middle), middle + stretch * (high - middle)
