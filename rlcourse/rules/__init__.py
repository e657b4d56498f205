"""Rules: how a backup weighs the actions at the next state.

Nearly every method in the book regresses on ``reward + gamma * sum_a weight[a] * Q(s', a)``, and
they differ only in the weights. A rule is a pure function ``rule(q, states) -> weights`` that
takes Q-values ``[n, A]`` with the ``n`` states they belong to and returns weights ``[n, A]``.
Weights are non-negative, and each row sums to at most 1. Any weight that is missing goes to
giving up, which is worth the solver's ``floor``.

Example:
    A rule of your own, which acts at random half of the time:

    >>> import numpy as np
    >>> soft: Rule = lambda q, states: 0.5 * greedy(q) + 0.5 / q.shape[1]
    >>> backup(np.array([[0.0, 4.0]]), np.array([0]), soft).tolist()
    [3.0]
"""

from rlcourse.rules.basic import Rule, backup, fixed_policy, greedy
from rlcourse.rules.constrained import bcq, bear, spibb
from rlcourse.rules.pessimistic import emaq, mbs

__all__ = ["Rule", "backup", "bcq", "bear", "emaq", "fixed_policy", "greedy", "mbs", "spibb"]
