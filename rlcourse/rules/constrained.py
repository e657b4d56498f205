"""Rules that pick the best policy from a set around the behaviour (chapter 12)."""

import numpy as np
from numpy.typing import ArrayLike

from rlcourse import _checks
from rlcourse._types import Array
from rlcourse.rules.basic import Rule, greedy, probability_table, with_shape_check


def bcq(behaviour: ArrayLike, threshold: float, *, relative: bool = False) -> Rule:
    """The best action whose probability under ``behaviour [S, A]`` exceeds ``threshold``.

    With ``relative``, each probability is first divided by the state's largest, and the largest
    always passes. Otherwise, in a state where no action passes, all are allowed.

    Example:
        The last action looks best, but is too rare.

        >>> rule = bcq([[0.6, 0.35, 0.05]], threshold=0.1)
        >>> rule(np.array([[1, 2, 9]]), np.array([0])).tolist()
        [[0.0, 1.0, 0.0]]
    """
    table = probability_table("behaviour", behaviour)
    scale = table.max(axis=1, keepdims=True) if relative else 1
    allowed = table / scale > _checks.number("threshold", threshold, 0, 1)  # equation (12.2)
    if relative:  # the likeliest action always passes, so that a threshold of 1 clones the mode
        allowed |= table == scale
    allowed |= ~allowed.any(axis=1, keepdims=True)
    return with_shape_check(lambda q, states: greedy(np.where(allowed[states], q, -np.inf)), table)


def bear(behaviour: ArrayLike, radius: float) -> Rule:
    """The best policy whose exact MMD from ``behaviour [S, A]`` is at most ``radius``.

    The kernel is 1 between equal actions and 0 between different ones, which makes the MMD the
    Euclidean distance between the two vectors of probabilities.

    Example:
        Moving 0.2 from one action to another is a distance of ``0.2 * sqrt(2)``.

        >>> rule = bear([[0.5, 0.5]], radius=0.2 * np.sqrt(2))
        >>> rule(np.array([[1, 2]]), np.array([0])).round(6).tolist()
        [[0.3, 0.7]]
    """
    table, budget = probability_table("behaviour", behaviour), _checks.number("radius", radius, 0)

    def rule(q: Array, states: Array) -> Array:
        beta, kept, rows = table[states], np.ones(q.shape, dtype=bool), np.arange(len(q))
        gaps = q - q.max(axis=1, keepdims=True)
        while True:
            # The nearest policy on the kept actions, and the steepest way up from it.
            size = kept.sum(axis=1, keepdims=True)
            base = kept * (beta + (beta * ~kept).sum(axis=1, keepdims=True) / size)
            slope = kept * (gaps - (gaps * kept).sum(axis=1, keepdims=True) / size)
            slope /= np.linalg.norm(slope, axis=1, keepdims=True).clip(min=1e-100)
            room = np.sqrt((budget**2 - ((base - beta) ** 2).sum(axis=1)).clip(min=0))
            # An action whose probability reaches 0 before the room is used up is dropped.
            runs_out = np.divide(base, -slope, out=np.full(q.shape, np.inf), where=slope < 0)
            first = runs_out.argmin(axis=1)
            drop = runs_out[rows, first] < room
            if not drop.any():
                return (base + room[:, None] * slope).clip(min=0)
            kept[rows[drop], first[drop]] = False

    return with_shape_check(rule, table)


def spibb(baseline: ArrayLike, trusted: ArrayLike, *, at_most: bool = False) -> Rule:
    """Untrusted actions keep the baseline's probability, and the best trusted one gets the rest.

    Args:
        baseline: ``[S, A]``, the policy to improve on.
        trusted: ``[S, A]``, true where the pair was logged often enough.
        at_most: Let an untrusted action lose probability, if better actions can take it.

    Example:
        >>> rule = spibb([[0.5, 0.25, 0.25]], trusted=[[True, True, False]])
        >>> rule(np.array([[1, 2, 9]]), np.array([0])).tolist()
        [[0.0, 0.75, 0.25]]
    """
    table = probability_table("baseline", baseline)
    passes = _checks.flags("trusted", trusted, table.shape)

    def exactly(q: Array, states: Array) -> Array:
        beta, free = table[states], passes[states]
        movable = (beta * free).sum(axis=1, keepdims=True)
        return beta * ~free + movable * greedy(np.where(free, q, -np.inf))  # equation (12.5)

    def no_more_than(q: Array, states: Array) -> Array:
        rows, best_first = np.arange(len(q))[:, None], (-q).argsort(axis=1, kind="stable")
        caps = np.where(passes[states], 1, table[states])[rows, best_first]
        weights = np.empty(q.shape)  # fill each action to its cap, from the best down
        weights[rows, best_first] = np.diff(caps.cumsum(axis=1).clip(max=1), axis=1, prepend=0)
        return weights

    return with_shape_check(no_more_than if at_most else exactly, table)
