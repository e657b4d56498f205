"""What a rule is, and the two that give the Bellman operators."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from rlcourse import _checks
from rlcourse._types import Array

Rule = Callable[[Array, Array], Array]


def backup(q: Array, states: Array, rule: Rule, floor: float = 0.0) -> Array:
    """The value ``[n]`` of each state, when ``rule`` weighs its Q-values ``[n, A]``.

    Example:
        >>> q, states = np.array([[2.0, 4.0]]), np.array([0])
        >>> backup(q, states, greedy), backup(q, states, fixed_policy([[0.5, 0.5]]))
        (array([4.]), array([3.]))
    """
    weights, floor = checked_weights(q, states, rule), _checks.number("floor", floor)
    return floor + np.einsum("na,na->n", weights, q - floor)


def checked_weights(q: Array, states: Array, rule: Rule) -> Array:
    """Call a rule, which may be the reader's own, and make sure that it returned weights."""
    weights = _checks.finite("the result of rule", rule(q, states), q.shape)
    if weights.min() < 0 or np.einsum("na->n", weights).max() > 1 + _checks.SUM_TOLERANCE:
        raise ValueError("rule must return non-negative weights whose rows sum to at most 1.")
    return weights


def greedy(q: Array, states: Array | None = None) -> Array:
    """All the weight on the best action, shared equally between ties.

    Example:
        >>> greedy(np.array([[1, 3, 2], [5, 0, 5]])).tolist()
        [[0.0, 1.0, 0.0], [0.5, 0.0, 0.5]]
    """
    best = q == q.max(axis=-1, keepdims=True)
    return best / best.sum(axis=-1, keepdims=True)


def fixed_policy(policy: ArrayLike) -> Rule:
    """The rule that evaluates a policy ``[S, A]``: its probabilities, whatever Q says.

    Example:
        >>> rule = fixed_policy([[1.0, 0.0], [0.25, 0.75]])
        >>> rule(np.array([[9, 0]]), np.array([1])).tolist()  # in state 1
        [[0.25, 0.75]]
    """
    table = probability_table("policy", policy)
    return with_shape_check(lambda q, states: table[states], table)


def with_shape_check(rule: Rule, table: Array) -> Rule:
    """The same rule, refusing any problem that its ``table [S, A]`` was not made for."""

    def checked(q: Array, states: Array) -> Array:
        try:
            fits = table[states].shape == q.shape
        except IndexError:
            fits = False
        if not fits:
            raise ValueError(
                f"The rule's table has shape {table.shape}, which does not fit these states and "
                f"their {q.shape[-1]} actions. Give it a row for each state and a column for each "
                "action, and number the states from 0."
            )
        return rule(q, states)

    return checked


def probability_table(name: str, policy: ArrayLike) -> Array:
    """A checked policy ``[S, A]``."""
    if np.ndim(policy) != 2:
        raise ValueError(f"{name} must have shape [states, actions], but has {np.shape(policy)}.")
    return _checks.probabilities(name, policy)
