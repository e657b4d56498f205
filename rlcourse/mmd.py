"""The maximum mean discrepancy (MMD): a distance between distributions, which BEAR bounds."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from rlcourse import _checks, _memory
from rlcourse._types import Array

__all__ = ["squared_mmd"]


def squared_mmd(
    x: ArrayLike, y: ArrayLike, *, width: float, kernel: Literal["laplace", "gauss"] = "laplace"
) -> float:
    """The squared MMD between two samples, each ``[n]`` or ``[n, k]``.

    The kernel is ``exp(-distance / (2 * width))``, as in BEAR's own code. The distance is the sum
    of absolute differences for ``"laplace"``, and of squared ones for ``"gauss"``.

    Example:
        Between two single points it is ``2 - 2 * kernel``, here ``2 - 2 / e``.

        >>> round(squared_mmd([0], [2], width=1.0), 4)
        1.2642
    """
    metrics = {"laplace": "cityblock", "gauss": "sqeuclidean"}
    if kernel not in metrics:
        raise ValueError(f"kernel must be 'laplace' or 'gauss', but got {kernel!r}.")
    left, scale = _points("x", x), 2 * _checks.positive("width", width)
    right = _points("y", y, left.shape[1])
    most = max(len(left), len(right))
    _memory.require(f"The distances between {most:,} points", 16 * most**2, "Use smaller samples.")

    def similarity(a: Array, b: Array) -> float:
        return float(np.exp(-cdist(a, b, metrics[kernel]) / scale).mean())

    within = similarity(left, left) + similarity(right, right)
    return max(within - 2 * similarity(left, right), 0.0)  # equation (12.4)


def _points(name: str, value: ArrayLike, size: int | None = None) -> Array:
    array = _checks.finite(name, value)
    return _checks.matrix(name, array[:, None] if array.ndim == 1 else array, columns=size)
