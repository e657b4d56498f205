"""Semi-gradient TD(0) with linear features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rlcourse import _checks, _streams
from rlcourse._types import Array
from rlcourse.features import Features
from rlcourse.transitions import Transitions


@dataclass(frozen=True, eq=False)
class TDResult:
    """The outcome of a linear learner that takes one step at a time.

    Attributes:
        weights: ``[runs, d]``, after the last step.
        steps: ``[records]``, the steps taken at each record, from 0.
        path: ``[runs, records, d]``, the weights at each record.

    Example:
        >>> from rlcourse import envs, features
        >>> walks = envs.sample_walks(envs.ring(), [0, 0, 0], steps=25, seeds=[0, 1])
        >>> result = linear_td(walks, features.one_hot(3), 0.9, step_size=0.1, record_every=10)
        >>> result.weights.shape, result.steps.tolist(), result.path.shape
        ((2, 3), [0, 10, 20, 25], (2, 4, 3))
    """

    weights: Array
    steps: Array
    path: Array


def td_update(
    weights: Array, phi: Array, reward: Array, next_phi: Array, discount: Array, step_size: float
) -> Array:
    """One TD(0) step for each run. Vectors are ``[runs, d]``; reward and discount ``[runs]``.

    ``discount`` is gamma, or 0 if the step terminated the episode.
    """
    target = reward + discount * np.vecdot(next_phi, weights)
    td_error = target - np.vecdot(phi, weights)
    return weights + step_size * td_error[:, None] * phi  # equation (4.2)


def linear_td(
    runs: Transitions | Sequence[Transitions],
    features: Features,
    gamma: float,
    step_size: float | Callable[[int], float],
    *,
    initial: ArrayLike | None = None,
    record_every: int = 100,
) -> TDResult:
    """Apply TD(0) to each transition in order. Several runs advance together.

    Args:
        runs: One stream of experience, or several of the same length.
        features: A feature map; see :mod:`rlcourse.features`.
        gamma: The discount factor.
        step_size: A constant, or a function of the step number, which counts from 1.
        initial: The first weights ``[d]``. Zero by default.
        record_every: Steps between records of the weights.

    Raises:
        DivergenceError: If the estimates pass 100 times any possible value.

    Example:
        One state pays 1 and returns to itself. The targets are 1, and then 1 + 0.5 * 0.5.

        >>> from rlcourse.features import one_hot
        >>> run = Transitions(obs=[0, 0], action=[0, 0], reward=[1, 1], next_obs=[0, 0],
        ...                   terminated=[False, False])
        >>> linear_td(run, one_hot(1), gamma=0.5, step_size=0.5).weights.tolist()
        [[0.875]]
    """
    runs, gamma = _streams.equal_runs(runs), _checks.discount(gamma)
    length = len(runs[0])
    alphas = _streams.step_sizes(step_size, length)
    d = _streams.dense_features(features, runs[0].obs[:1]).shape[1]
    records = _streams.record_steps(length, record_every, len(runs) * d)
    start = np.zeros(d) if initial is None else _checks.finite("initial", initial, (d,))
    weights = np.tile(start, (len(runs), 1))
    largest_reward = max(np.abs(run.reward).max() for run in runs)

    path, sizes, first_size = [weights], [], 0.0
    chunks = _streams.feature_chunks(runs, features, record_every)
    for rows, phis, rewards, next_phis, terminated in chunks:
        steps = zip(phis, rewards, next_phis, gamma * ~terminated, alphas[rows], strict=True)
        with np.errstate(over="ignore", invalid="ignore"):  # reported just below
            for step in steps:
                weights = td_update(weights, *step)
            sizes.append(float(np.abs(np.vecdot(phis, weights)).max()))
        first_size = max(first_size, np.abs(phis @ start).max())
        limit = _checks.value_limit(largest_reward, gamma, length, first_size)
        advice = "Lower step_size, or update states as often as the policy visits them."
        _checks.stop_if_diverged("TD", sizes, limit, advice)
        path.append(weights)
    return TDResult(weights, records, np.stack(path, axis=1))
