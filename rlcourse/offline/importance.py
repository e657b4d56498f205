"""Off-policy evaluation by reweighting episodes (chapter 16).

Each function takes whole episodes, one after another, and ``ratios [n]``: the chance that the
policy to be judged gives each logged action, divided by the chance that the behaviour gave it.
"""

import numpy as np
from numpy.typing import ArrayLike

from rlcourse import _checks
from rlcourse._types import Array
from rlcourse.transitions import Transitions

# Weights stop growing at e^200, so that their squares are still finite.
_LARGEST_LOG = 200.0


def episode_layout(data: Transitions) -> tuple[Array, Array]:
    """Each row's episode ``[n]``, and its time ``[n]`` within that episode. Both count from 0."""
    begins = np.append(True, (data.terminated | data.truncated)[:-1])
    episode = begins.cumsum() - 1
    return episode, np.arange(len(data)) - np.flatnonzero(begins)[episode]


def importance_weights(data: Transitions, ratios: ArrayLike) -> Array:
    """The product ``[n]`` of an episode's ratios, from its first step up to each row."""
    factors = _checks.finite("ratios", ratios, (len(data),))
    if factors.min() < 0:
        raise ValueError("ratios must not be negative: each is one probability over another.")
    first = np.arange(len(data)) - episode_layout(data)[1]
    terms = np.array([np.log(np.where(factors > 0, factors, 1)), factors == 0])
    totals = terms.cumsum(axis=1)
    logs, zeros = totals - (totals - terms)[:, first]
    return np.exp(logs.clip(max=_LARGEST_LOG)) * (zeros == 0)


def final_weights(data: Transitions, ratios: ArrayLike) -> Array:
    """The product ``[episodes]`` of all the ratios of each episode.

    Example:
        >>> log = Transitions(obs=[0] * 3, action=[0] * 3, reward=[0] * 3, next_obs=[0] * 3,
        ...                   terminated=[False, True, True])
        >>> final_weights(log, [2, 3, 0.5]).round(6).tolist()
        [6.0, 0.5]
    """
    last_rows = np.bincount(episode_layout(data)[0]).cumsum() - 1
    return importance_weights(data, ratios)[last_rows]


def discounted_sums(data: Transitions, terms: Array, gamma: float) -> Array:
    """The discounted sum ``[episodes]`` of ``terms [n]`` over each episode."""
    episode, time = episode_layout(data)
    return np.bincount(episode, _checks.discount(gamma) ** time * terms)


def per_decision(data: Transitions, ratios: ArrayLike, gamma: float) -> Array:
    """Per-decision importance sampling: one unbiased estimate from each episode.

    It values the logged steps only, so what would follow a truncation counts as 0.

    Example:
        >>> log = Transitions(obs=[0, 1], action=[0, 0], reward=[1, 10], next_obs=[1, 0],
        ...                   terminated=[False, True])
        >>> per_decision(log, [2, 3], gamma=0.5).round(6)  # 2 * 1 + 0.5 * (2 * 3) * 10
        array([32.])
    """
    weights = importance_weights(data, ratios)
    return discounted_sums(data, weights * data.reward, gamma)  # equation (16.3)


def weighted_importance(data: Transitions, ratios: ArrayLike, gamma: float) -> float:
    """Weighted importance sampling: a mean of the logged returns. NaN if no episode has weight.

    Example:
        The behaviour tossed a coin. The policy always takes action 1, which pays 3.

        >>> log = Transitions(obs=[0] * 3, action=[0, 1, 1], reward=[1, 3, 3], next_obs=[0] * 3,
        ...                   terminated=[True] * 3)
        >>> round(weighted_importance(log, [0, 2, 2], gamma=1.0), 6)
        3.0
    """
    weights, returns = final_weights(data, ratios), discounted_sums(data, data.reward, gamma)
    return float(weights @ returns / weights.sum()) if weights.any() else np.nan  # equation (16.4)


def doubly_robust(
    data: Transitions, ratios: ArrayLike, gamma: float, policy: ArrayLike, q: ArrayLike
) -> Array:
    """A model's estimate, corrected by its reweighted errors: one estimate from each episode.

    ``policy`` and ``q``, a guess at its action values, are ``[S, A]``. The estimates are unbiased
    if ``q`` was fitted to other episodes. After a truncation, ``q`` is believed.

    Example:
        The behaviour tossed a coin. The policy always takes action 1, which pays 3.

        >>> log = Transitions(obs=[0] * 3, action=[0, 1, 1], reward=[1, 3, 3], next_obs=[0] * 3,
        ...                   terminated=[True] * 3)
        >>> doubly_robust(log, [0, 2, 2], 1.0, policy=[[0, 1]], q=[[1, 3]]).round(6)  # q is right
        array([3., 3., 3.])
        >>> doubly_robust(log, [0, 2, 2], 1.0, policy=[[0, 1]], q=[[0, 0]]).round(6)  # no help
        array([0., 6., 6.])
    """
    table, guess = _checks.probabilities("policy", policy), _checks.finite("q", q, np.shape(policy))
    states, actions, next_states = table_indices(data, guess.shape)
    values = (table * guess).sum(axis=1)
    errors = data.reward + gamma * ~data.terminated * values[next_states] - guess[states, actions]
    corrections = discounted_sums(data, importance_weights(data, ratios) * errors, gamma)
    return values[states[episode_layout(data)[1] == 0]] + corrections  # equation (16.6)


def effective_sample_size(weights: ArrayLike) -> float:
    """How many equally weighted episodes would give a mean as steady as these ``weights`` do.

    Example:
        >>> effective_sample_size([1, 1, 1, 1]), effective_sample_size([4, 0, 0, 0])
        (4.0, 1.0)
    """
    sizes = _checks.finite("weights", weights)
    if not sizes.any():
        return 0.0
    sizes = sizes / np.abs(sizes).max()
    return float(sizes.sum() ** 2 / (sizes**2).sum())  # equation (16.5)


def table_indices(data: Transitions, shape: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """States, actions and next states that fit a table. After a termination, the next is 0."""
    if len(shape) != 2:
        raise ValueError(f"policy must have shape [states, actions], but has {shape}.")
    states = _checks.indices("obs", data.obs, shape[0], "the policy's number of states")
    actions = _checks.indices("action", data.action, shape[1], "the policy's number of actions")
    onward = np.where(data.terminated, 0, data.next_obs)
    return states, actions, _checks.indices("next_obs", onward, shape[0], "the number of states")
