"""EMaQ with a table: the exact operator, and the policy that it evaluates."""

import numpy as np
from numpy.typing import ArrayLike

from rlcourse import _checks, rules
from rlcourse._types import Array
from rlcourse.planning.solvers import Model, q_iteration


def emaq_fixed_point(mdp: Model, behaviour: ArrayLike, n_samples: int) -> Array:
    """Q ``[S, A]`` of the policy that takes the best of ``n_samples`` draws from ``behaviour``.

    Args:
        mdp: A ``FiniteMDP``, or a ``CountedModel`` of a log.
        behaviour: ``[S, A]``, the probabilities that the candidates are drawn from.
        n_samples: N. 1 evaluates the behaviour, and a large N optimises within its support.

    Example:
        Action 1 pays 1. Two fair draws include it with a chance of 3/4, so the state is worth 1.5.

        >>> from rlcourse import FiniteMDP
        >>> mdp = FiniteMDP([[[1.0], [1.0]]], [[0.0, 1.0]], gamma=0.5)
        >>> emaq_fixed_point(mdp, [[0.5, 0.5]], n_samples=2).round(6)
        array([[0.75, 1.75]])
    """
    table = _checks.probabilities("behaviour", behaviour, mdp.rewards.shape)
    return q_iteration(mdp, rules.emaq(table, n_samples))


def emaq_policy(q: ArrayLike, behaviour: ArrayLike, n_samples: int) -> Array:
    """The probabilities ``[S, A]`` of acting by the best of ``n_samples`` draws, as ``q`` ranks.

    Example:
        >>> emaq_policy([[0.0, 1.0]], [[0.5, 0.5]], n_samples=2)  # both draws miss 1 time in 4
        array([[0.25, 0.75]])
    """
    values = _checks.finite("q", q, np.shape(behaviour))
    return rules.emaq(behaviour, n_samples)(values, np.arange(len(values)))
