"""Fitted Q-iteration with any regressor (chapter 7)."""

from rlcourse.fitted.iteration import FittedQ, FQIResult, fitted_q_iteration
from rlcourse.fitted.regressors import KernelSmoother, LeastSquares, NearestNeighbours, RandomTrees

__all__ = [
    "FQIResult",
    "FittedQ",
    "KernelSmoother",
    "LeastSquares",
    "NearestNeighbours",
    "RandomTrees",
    "fitted_q_iteration",
]
