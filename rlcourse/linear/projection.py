"""What linear TD is heading for, computed exactly from the model."""

import numpy as np
from numpy.typing import ArrayLike

from rlcourse import _checks, _streams
from rlcourse._types import Array
from rlcourse.linear.least_squares import require_room, solve
from rlcourse.mdp import FiniteMDP


def weighted_norm(values: ArrayLike, weighting: ArrayLike) -> Array:
    """The root mean square of ``values [..., S]`` under the distribution ``weighting [S]``.

    Example:
        >>> float(weighted_norm([4, 0], weighting=[0.25, 0.75]))  # sqrt(0.25 * 4**2)
        2.0
    """
    array = _checks.finite("values", values)
    return np.sqrt(array**2 @ _checks.probabilities("weighting", weighting, array.shape[-1:]))


def project(values: ArrayLike, features: ArrayLike, weighting: ArrayLike) -> Array:
    """The weights ``[d]`` of the best fit to ``values [S]``, given ``features [S, d]``.

    Example:
        The best constant is the weighted mean.

        >>> project([4, 0], features=[[1], [1]], weighting=[0.25, 0.75]).round(6).tolist()
        [1.0]
    """
    root = np.sqrt(_checks.probabilities("weighting", weighting))
    phi = _streams.dense_matrix("features", features, len(root))
    target = _checks.finite("values", values, root.shape)
    return np.linalg.lstsq(root[:, None] * phi, root * target)[0]


def td_system(
    mdp: FiniteMDP, policy: ArrayLike, features: ArrayLike, weighting: ArrayLike
) -> tuple[Array, Array]:
    """The matrix A ``[d, d]`` and vector b ``[d]`` of TD's mean update, ``b - A @ weights``.

    ``weighting [S]`` is how often each state is updated, and ``features`` is ``[S, d]``.

    Example:
        A state with feature 1 leads to one with feature 2. If only the first is updated, A is
        ``1 - 2 * gamma``. That is negative, so TD diverges.

        >>> mdp = FiniteMDP([[[0, 1]], [[0, 1]]], [[0], [0]], gamma=0.75)
        >>> td_system(mdp, [0, 0], features=[[1], [2]], weighting=[1, 0])
        (array([[-0.5]]), array([0.]))
    """
    chain, rewards = mdp.under(policy)
    phi = _streams.dense_matrix("features", features, mdp.n_states)
    require_room(phi.shape[1])
    weighted = phi.T * _checks.probabilities("weighting", weighting, (mdp.n_states,))
    return weighted @ (phi - mdp.gamma * chain @ phi), weighted @ rewards  # equation (4.4)


def td_fixed_point(
    mdp: FiniteMDP, policy: ArrayLike, features: ArrayLike, weighting: ArrayLike
) -> Array:
    """The weights ``[d]`` at which TD's mean update vanishes. Arguments as in ``td_system``.

    Example:
        Two states take turns, and one pays 2. A constant settles at ``1 / (1 - gamma)``.

        >>> mdp = FiniteMDP([[[0, 1]], [[1, 0]]], [[0], [2]], gamma=0.9)
        >>> td_fixed_point(mdp, [0, 0], features=[[1], [1]], weighting=[0.5, 0.5]).round(6)
        array([10.])
    """
    return solve(*td_system(mdp, policy, features, weighting))
