"""Rules that shrink the backup where the data are thin (chapters 13 and 14)."""

import numpy as np
from numpy.typing import ArrayLike

from rlcourse import _checks
from rlcourse._types import Array
from rlcourse.rules.basic import Rule, greedy, probability_table, with_shape_check


def mbs(supported: ArrayLike, floor: float = 0.0, inner: Rule = greedy) -> Rule:
    """The MBS filter around another rule: weight on an unsupported action is given up.

    Args:
        supported: ``[S, A]``, true where the pair passes the filter.
        floor: What an unsupported pair is worth. Give the solver the same ``floor``.
        inner: ``greedy`` for MBS-QI, or a fixed policy for the evaluation step of MBS-PI.

    Example:
        The 9 is unsupported. The rule takes the other action, unless that is below the floor.

        >>> rule = mbs(supported=[[True, False]], floor=0.0)
        >>> rule(np.array([[1, 9], [-1, 9]]), np.array([0, 0])).tolist()
        [[1.0, 0.0], [0.0, 0.0]]
    """
    passes = _checks.flags("supported", supported, np.shape(supported))
    # A hair under the floor, so that a supported action wins a tie.
    just_below = np.nextafter(_checks.number("floor", floor), -np.inf)

    def rule(q: Array, states: Array) -> Array:
        zeta = passes[states]
        return zeta * inner(np.where(zeta, q, just_below), states)  # equation (13.3)

    return with_shape_check(rule, passes)


def emaq(behaviour: ArrayLike, n_samples: int) -> Rule:
    """Each action's chance of being the best of ``n_samples`` draws from ``behaviour [S, A]``.

    Example:
        The worse action wins only if all three tosses of a coin give it.

        >>> emaq([[0.5, 0.5]], n_samples=3)(np.array([[1, 2]]), np.array([0])).tolist()
        [[0.125, 0.875]]
    """
    table = probability_table("behaviour", behaviour)
    n_samples = _checks.count("n_samples", n_samples)

    def rule(q: Array, states: Array) -> Array:
        rows, worst_first = np.arange(len(q))[:, None], q.argsort(axis=1, kind="stable")
        at_most = table[states][rows, worst_first].cumsum(axis=1)
        at_most /= at_most[:, -1:]  # exactly 1 at the top, or a large power magnifies rounding
        all_at_most, wins = at_most ** float(n_samples), np.empty(q.shape)
        wins[rows, worst_first] = all_at_most
        wins[rows, worst_first[:, 1:]] -= all_at_most[:, :-1]  # equation (14.3)
        return wins

    return with_shape_check(rule, table)
