"""LSTD one transition at a time, by keeping the inverse of its matrix up to date."""

from collections.abc import Sequence

import numpy as np

from rlcourse import _checks, _streams
from rlcourse._types import Array
from rlcourse.errors import DivergenceError
from rlcourse.features import Features
from rlcourse.linear.least_squares import require_room
from rlcourse.linear.td import TDResult
from rlcourse.transitions import Transitions


def lstd_update(
    weights: Array, inverse: Array, phi: Array, reward: Array, next_phi: Array, discount: Array
) -> tuple[Array, Array]:
    """One step for each run: the new weights ``[runs, d]`` and inverse ``[runs, d, d]``."""
    difference = phi - discount[:, None] * next_phi
    direction = (inverse @ phi[:, :, None])[:, :, 0]
    gain = direction / (1 + np.vecdot(difference, direction))[:, None]  # equation (5.4)
    td_error = reward - np.vecdot(difference, weights)
    correction = gain[:, :, None] * (difference[:, None, :] @ inverse)
    return weights + td_error[:, None] * gain, inverse - correction  # equation (5.5)


def recursive_lstd(
    runs: Transitions | Sequence[Transitions],
    features: Features,
    gamma: float,
    *,
    ridge: float = 1e-3,
    record_every: int = 100,
) -> TDResult:
    """After every step, the weights that ``lstd`` with this ``ridge`` gives on the data so far.

    Args:
        runs: One stream of experience, or several of the same length.
        features: A feature map; see :mod:`rlcourse.features`.
        gamma: The discount factor.
        ridge: Above 0. The first inverse is the identity divided by this.
        record_every: Steps between records of the weights.

    Raises:
        DivergenceError: If the matrix is singular at some step, so that it has no inverse to keep.

    Example:
        Three episodes of one step. The weight is their mean reward so far.

        >>> from rlcourse.features import one_hot
        >>> run = Transitions(obs=[0, 0, 0], action=[0, 0, 0], reward=[2, 4, 9], next_obs=[0, 0, 0],
        ...                   terminated=[True, True, True])
        >>> result = recursive_lstd(run, one_hot(1), gamma=0.9, ridge=1e-6, record_every=1)
        >>> result.path[0, :, 0].round(3).tolist()
        [0.0, 2.0, 3.0, 5.0]
    """
    runs, gamma = _streams.equal_runs(runs), _checks.discount(gamma)
    d = _streams.dense_features(features, runs[0].obs[:1]).shape[1]
    require_room(d, len(runs))
    steps = _streams.record_steps(len(runs[0]), record_every, len(runs) * d)
    inverse = np.tile(np.eye(d) / _checks.positive("ridge", ridge), (len(runs), 1, 1))
    path = [weights := np.zeros((len(runs), d))]
    for _, phis, rewards, next_phis, ended in _streams.feature_chunks(runs, features, record_every):
        with np.errstate(all="ignore"):  # reported just below
            for step in zip(phis, rewards, next_phis, gamma * ~ended, strict=True):
                weights, inverse = lstd_update(weights, inverse, *step)
        if not np.isfinite(weights).all():
            raise DivergenceError(
                f"Recursive LSTD met a singular matrix by step {steps[len(path)]}. "
                "Raise ridge, or use lstd on the whole batch."
            )
        path.append(weights)
    return TDResult(weights, steps, np.stack(path, axis=1))
