"""Exact facts about one policy: its values, and where it spends its time."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from rlcourse import _checks
from rlcourse._types import Array
from rlcourse.errors import DivergenceError
from rlcourse.mdp import FiniteMDP, require_dense, require_mdp


def evaluate_policy(mdp: FiniteMDP, policy: ArrayLike) -> Array:
    """The exact values ``[S]`` of a policy, given as actions ``[S]`` or probabilities ``[S, A]``.

    Raises:
        DivergenceError: If ``gamma`` is 1 and the policy can collect rewards for ever.

    Example:
        One state, whose actions pay 1 and 3. A policy is worth ten times its mean reward.

        >>> mdp = FiniteMDP([[[1.0], [1.0]]], [[1.0, 3.0]], gamma=0.9)
        >>> evaluate_policy(mdp, [0]).round(6), evaluate_policy(mdp, [[0.5, 0.5]]).round(6)
        (array([10.]), array([20.]))
    """
    require_mdp(mdp)
    table = _checks.policy_table("policy", policy, mdp.n_states, mdp.n_actions)
    chain, rewards = mdp.under(table)
    live = np.ones(mdp.n_states, dtype=bool)
    if mdp.gamma == 1:
        # A loop that never ends makes the system singular. If it pays nothing, it is worth 0.
        live = _closed_classes(chain, _chance_of_ending(mdp, table) > 0) < 0
        paying = ~live & (rewards != 0)
        if paying.any():
            raise DivergenceError(
                f"With gamma = 1 the return from state {np.flatnonzero(paying)[0]} is not finite: "
                "a policy can stay in a loop that never ends and keeps paying or costing. "
                "Use gamma < 1, or mark the steps that end an episode in `ends`."
            )
    values = np.zeros(mdp.n_states)
    values[live] = _total(mdp.gamma * chain[live][:, live], rewards[live])  # equation (1.5)
    if not np.isfinite(values).all():
        raise DivergenceError("The policy's values overflow. Scale the rewards down.")
    return values


def occupancy(mdp: FiniteMDP, policy: ArrayLike) -> Array:
    """The discounted share of time ``[S, A]`` spent on each pair, starting from ``mdp.start``.

    It sums to 1 if no episode ends, and to less otherwise.

    Example:
        The first step is from state 0, and all the others are from state 1.

        >>> mdp = FiniteMDP([[[0, 1]], [[0, 1]]], [[0], [0]], gamma=0.9, start=[1, 0])
        >>> occupancy(mdp, [0, 0]).round(6).tolist()
        [[0.1], [0.9]]
    """
    require_mdp(mdp)
    if mdp.gamma == 1:
        raise ValueError("The discounted occupancy needs an mdp with gamma < 1.")
    table = _checks.policy_table("policy", policy, mdp.n_states, mdp.n_actions)
    chain, _ = mdp.under(table)
    visits = _total(mdp.gamma * chain.T, mdp.start)
    return (1 - mdp.gamma) * visits[:, None] * table


def stationary_distribution(mdp: FiniteMDP, policy: ArrayLike) -> Array:
    """The long-run share of steps ``[S]`` in each state. Ended episodes restart from ``start``.

    Example:
        State 1 is left three times as readily as state 0.

        >>> mdp = FiniteMDP([[[0.9, 0.1]], [[0.3, 0.7]]], [[0], [0]], gamma=0.9)
        >>> stationary_distribution(mdp, [0, 0]).round(6).tolist()
        [0.75, 0.25]
    """
    require_dense(mdp, "stationary_distribution")
    table = _checks.policy_table("policy", policy, mdp.n_states, mdp.n_actions)
    chain = mdp.under(table)[0] + np.outer(_chance_of_ending(mdp, table), mdp.start)
    classes = _closed_classes(chain, np.zeros(mdp.n_states, dtype=bool))
    visited = classes >= 0
    if len(set(classes[visited])) > 1:
        raise ValueError(
            "policy splits the states into groups that never meet, so there is no single "
            "stationary distribution. Give every action some probability."
        )
    # Adding ones folds "the shares sum to 1" into the balance equations.
    balance = np.eye(visited.sum()) - chain[np.ix_(visited, visited)].T + 1
    shares = np.zeros(mdp.n_states)
    shares[visited] = np.linalg.solve(balance, np.ones(visited.sum())).clip(min=0)
    return shares


def _total(step: Any, first: Array) -> Array:
    """The solution of ``x = first + step @ x``, for a dense or a sparse matrix."""
    if sparse.issparse(step):
        return spsolve(sparse.eye_array(len(first), format="csc") - step, first)
    return np.linalg.solve(np.eye(len(first)) - step, first)


def _chance_of_ending(mdp: FiniteMDP, table: Array) -> Array:
    return (table * ((mdp.transitions * mdp.ends) @ np.ones(mdp.n_states))).sum(axis=1)


def _closed_classes(chain: Any, can_end: Array) -> Array:
    """Label the groups of states that the chain never leaves. All other states get -1."""
    steps = sparse.csr_array(chain > 0)
    _, labels = connected_components(steps, connection="strong")
    sources, targets = (labels[states] for states in steps.nonzero())
    left = np.append(labels[can_end], sources[sources != targets])
    return np.where(np.isin(labels, left), -1, labels)
