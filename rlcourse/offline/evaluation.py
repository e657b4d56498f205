"""Fitted Q evaluation with a table (chapter 16)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import bicgstab, spsolve

from rlcourse import _checks
from rlcourse._types import Array
from rlcourse.offline.importance import episode_layout, table_indices
from rlcourse.transitions import Transitions

#: Stands in for a discount of 1, with which a loop in the log would have no value at all.
NEARLY_ONE = 1 - 1e-7
_DENSE_STATES = 250


class LoggedChain:
    """The Markov chain that a policy follows in the counted model, for any weights on the rows.

    Args:
        data: Whole episodes, with states and actions numbered from 0.
        policy: ``[S, A]``.
        gamma: The discount factor.
    """

    def __init__(self, data: Transitions, policy: ArrayLike, gamma: float) -> None:
        self.policy = _checks.probabilities("policy", policy)
        self.states, actions, self.next_states = table_indices(data, self.policy.shape)
        self.pairs, self.reward = self.states * self.policy.shape[1] + actions, data.reward
        self.discounts = min(_checks.discount(gamma), NEARLY_ONE) * ~data.terminated
        self.first_rows = np.flatnonzero(episode_layout(data)[1] == 0)

    def shares(self, weights: Array) -> Array:
        """Each row's share ``[n]`` of its pair's weight."""
        return weights / np.bincount(self.pairs, weights).clip(min=1e-300)[self.pairs]

    def step(self, shares: Array) -> tuple[Any, Array, Array]:
        """Discounted moves ``[S, S]``, rewards ``[S]``, and the chance ``[S]`` of no data."""
        flow, n = shares * self.policy.ravel()[self.pairs], len(self.policy)
        rows = np.flatnonzero(flow)
        flow, states = flow[rows], self.states[rows]
        links = flow * self.discounts[rows], (states, self.next_states[rows])
        missing = (1 - np.bincount(states, flow, n)).round(10)
        return (
            sparse.coo_array(links, (n, n)),
            np.bincount(states, flow * self.reward[rows], n),
            missing,
        )

    def from_start(self, weights: Array, counts: Array) -> tuple[float, float, Array]:
        """Follow the chain from the first states, taking each episode ``counts`` times.

        Returns:
            The reward collected before the policy takes a pair with no data, the discounted
            chance that it takes one, and its discounted visits ``[S]``.
        """
        moves, rewards, missing = self.step(self.shares(weights))
        start = np.bincount(self.states[self.first_rows], counts, len(rewards)) / counts.sum()
        visits = solve_chain(moves.T, start)
        return float(visits @ rewards), float(visits @ missing), visits

    def influence(self, weights: Array, visits: Array) -> Array:
        """How far the value from the start moves for each unit of each row's reward ``[n]``."""
        return (visits[:, None] * self.policy).ravel()[self.pairs] * self.shares(weights)


def fitted_q_evaluation(
    data: Transitions,
    policy: ArrayLike,
    gamma: float,
    *,
    unknown: float = 0.0,
    weights: ArrayLike | None = None,
) -> Array:
    """The table Q ``[S, A]`` at which fitting a policy's one-step targets comes to rest.

    Args:
        data: A log with states and actions numbered from 0.
        policy: ``[S, A]``, the policy to evaluate.
        gamma: The discount factor. 1 is taken as 1 - 1e-7.
        unknown: What a pair with no data is worth.
        weights: ``[n]``, how much each row counts in the fit.

    Example:
        >>> log = Transitions(obs=[0, 1], action=[0, 0], reward=[1, 4], next_obs=[1, 0],
        ...                   terminated=[False, True])
        >>> fitted_q_evaluation(log, [[1, 0], [1, 0]], gamma=0.5, unknown=-9).tolist()
        [[3.0, -9.0], [4.0, -9.0]]
    """
    chain, unknown = LoggedChain(data, policy, gamma), _checks.number("unknown", unknown)
    shares = chain.shares(_checks.row_weights(weights, len(data)))
    moves, rewards, missing = chain.step(shares)
    values = solve_chain(moves, rewards + missing * unknown)
    targets = data.reward + chain.discounts * values[chain.next_states]  # equation (16.1)
    q = unknown + np.bincount(chain.pairs, shares * (targets - unknown), chain.policy.size)
    return q.reshape(chain.policy.shape)


def solve_chain(moves: Any, first: Array) -> Array:
    """The solution of ``x = first + moves @ x``, for a sparse matrix."""
    if len(first) <= _DENSE_STATES:
        return np.linalg.solve(np.eye(len(first)) - moves.toarray(), first)
    # Factorising a well-mixed chain fills it in, so that is the last resort.
    system = sparse.eye_array(len(first), format="csr") - moves.tocsr()
    size = np.abs(first).max() or 1.0
    guess = np.random.default_rng(0).random(len(first))  # from 0, a sparse start can break down
    with np.errstate(all="ignore"):
        found, failed = bicgstab(system, first / size, guess, rtol=1e-9, maxiter=2000)
    return spsolve(system.tocsc(), first) if failed else size * found
