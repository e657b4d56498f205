"""Simple policies, in the form that ``collect`` and ``evaluate`` take."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from rlcourse import _checks
from rlcourse._types import Array, Policy


def random_policy(n_actions: int) -> Policy:
    """Choose among ``n_actions`` with equal chances.

    Example:
        >>> actions = random_policy(4)(np.zeros(10_000), np.random.default_rng(0))
        >>> np.allclose(np.bincount(actions) / 10_000, 1 / 4, atol=0.02)
        True
    """
    n_actions = _checks.count("n_actions", n_actions)
    return lambda obs, rng: rng.integers(n_actions, size=len(obs))


def epsilon_greedy(policy: Policy, epsilon: float, n_actions: int) -> Policy:
    """Follow ``policy``, but with probability ``epsilon`` draw any action instead.

    Example:
        Half of the random draws agree with the policy, so one action in ten differs.

        >>> policy = epsilon_greedy(table_policy([0]), epsilon=0.2, n_actions=2)
        >>> actions = policy(np.zeros(10_000, dtype=int), np.random.default_rng(0))
        >>> np.allclose(actions.mean(), 0.1, atol=0.02)
        True
    """
    epsilon, explore = _checks.number("epsilon", epsilon, 0, 1), random_policy(n_actions)
    return lambda obs, rng: np.where(
        rng.random(len(obs)) < epsilon, explore(obs, rng), policy(obs, rng)
    )


def table_policy(table: ArrayLike, to_state: Callable[[Array], Array] = np.asarray) -> Policy:
    """Act by a table: one action per state ``[S]``, or probabilities ``[S, A]``.

    ``to_state`` maps observations to rows of the table, if they are not row numbers already.

    Example:
        >>> from rlcourse.features import grid_cells
        >>> policy = table_policy([2, 0], to_state=grid_cells(2, low=-1, high=1))
        >>> policy(np.array([-0.5, 0.5]), np.random.default_rng(0)).tolist()
        [2, 0]
    """
    if np.ndim(table) == 1:
        actions = np.array(table)
        return lambda obs, rng: actions[to_state(obs)]
    totals = _checks.probabilities("table", table).cumsum(axis=1)
    return lambda obs, rng: draw(totals[to_state(obs)], rng.random(len(obs)))


def draw(running_totals: Array, uniform: Array) -> Array:
    """Sample one index per row of cumulated probabilities ``[n, k]``, given uniforms ``[n]``."""
    return (running_totals > (uniform * running_totals[:, -1])[:, None]).argmax(axis=1)
