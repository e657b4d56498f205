"""Least-squares temporal differences: estimate TD's linear system, then solve it."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from rlcourse import _checks, _memory
from rlcourse._types import Array


def lstd(
    features: ArrayLike,
    rewards: ArrayLike,
    next_features: ArrayLike,
    terminated: ArrayLike,
    gamma: float,
    *,
    ridge: float = 0.0,
) -> Array:
    """The weights ``[d]`` at which the TD updates of a batch add up to zero.

    If the batch does not determine them, this warns and returns the least-squares solution of
    smallest norm.

    Args:
        features: ``[n, d]``, dense or sparse.
        rewards: ``[n]``.
        next_features: ``[n, d]``.
        terminated: ``[n]``. A step cut by a time limit is *not* terminated.
        gamma: The discount factor.
        ridge: Added to the diagonal of the matrix, which is a sum over the batch.

    Example:
        A state that pays 1 and returns to itself is worth ``1 / (1 - gamma)``.

        >>> lstd([[1.0]], rewards=[1.0], next_features=[[1.0]], terminated=[False], gamma=0.9)
        array([10.])
    """
    phi = _checks.matrix("features", features)
    n, d = phi.shape
    require_room(d)
    next_phi = _checks.matrix("next_features", next_features, n, d)
    discounts = _checks.discount(gamma) * ~_checks.flags("terminated", terminated, (n,))
    a = phi.T @ (phi - discounts[:, None] * next_phi)  # equation (5.2)
    b = phi.T @ _checks.finite("rewards", rewards, (n,))
    return solve(a + _checks.number("ridge", ridge, low=0) * np.eye(d), b)


def require_room(d: int, runs: int = 1) -> None:
    """Refuse a ``d`` by ``d`` system, one for each run, if its working copies cannot fit."""
    what = f"Solving for {d:,} weights by least squares"
    _memory.require(what, 32 * runs * d**2, "Use fewer features, or a method that takes TD steps.")


def solve(a: Array, b: Array) -> Array:
    """Solve ``a @ x = b``, with a warning if ``a`` is singular."""
    # Elimination is several times faster, and safe if the matrix is far from singular.
    factors, pivots, failed = lapack.dgetrf(a)
    if not failed and lapack.dgecon(factors, np.linalg.norm(a, 1))[0] > 1e-14 * len(b):
        return lapack.dgetrs(factors, pivots, b)[0]
    solution, _, rank, _ = np.linalg.lstsq(a, b)
    if rank < len(b):
        warnings.warn(
            f"The TD matrix is singular (rank {rank} of {len(b)}), so the smallest least-squares "
            "weights were taken. Some features are dependent or never seen: drop them, gather "
            "more data, or set ridge above 0.",
            stacklevel=3,
        )
    return solution
