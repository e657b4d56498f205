"""Value iteration, policy iteration, and Q-iteration under any rule."""

import warnings
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from rlcourse import _checks
from rlcourse._types import Array
from rlcourse.errors import ConvergenceWarning, DivergenceError
from rlcourse.mdp import FiniteMDP, require_mdp
from rlcourse.planning.evaluation import evaluate_policy
from rlcourse.planning.undiscounted import finishing_policy
from rlcourse.rules.basic import Rule, checked_weights, greedy

# Differences below this share of the largest value are put down to rounding.
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Solution:
    """What a planner found.

    Attributes:
        values: ``[S]``.
        policy: ``[S]``, one action for each state.
        iterations: Sweeps of value iteration, or evaluations in policy iteration.
        converged: False if the cap on iterations was hit first.
        residuals: The Bellman residual of each estimate in turn, the first guess included.

    Example:
        >>> solution = value_iteration(FiniteMDP([[[1.0]]], [[1.0]], gamma=0.5), epsilon=0.2)
        >>> solution.values.tolist(), solution.iterations, solution.residuals.tolist()
        ([1.75], 3, [1.0, 0.5, 0.25, 0.125])
    """

    values: Array
    policy: Array
    iterations: int
    converged: bool
    residuals: Array


def value_iteration(
    mdp: FiniteMDP,
    epsilon: float = 1e-8,
    *,
    initial: ArrayLike | None = None,
    max_iterations: int = 100_000,
) -> Solution:
    """Apply the Bellman operator until it would change no value by ``epsilon`` or more.

    With ``gamma < 1`` the values are then within ``epsilon / (1 - gamma)`` of the optimum.
    With ``gamma = 1`` a small change proves nothing, so the sweeps start from the values of a
    policy that finishes, and exact policy iteration confirms or corrects their answer.

    Args:
        mdp: The problem.
        epsilon: The stopping threshold.
        initial: The first guess ``[S]``. Zero by default.
        max_iterations: The cap. Reaching it gives a warning and ``converged = False``.

    Raises:
        DivergenceError: If the optimal values are not finite.

    Example:
        In state 0, stay for 1 a step, or move for nothing to state 1, which pays 2 a step.

        >>> moves = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
        >>> solution = value_iteration(FiniteMDP(moves, rewards=[[1, 0], [2, 2]], gamma=0.9))
        >>> solution.values.round(4).tolist(), int(solution.policy[0])
        ([18.0, 20.0], 1)
    """
    epsilon = _checks.positive("epsilon", epsilon)
    values = _first_guess(mdp, initial)
    residuals = []
    for sweeps in range(_checks.count("max_iterations", max_iterations) + 1):
        q = mdp.action_values(values)
        backed_up = q.max(axis=1)  # equation (1.6)
        residuals.append(np.abs(backed_up - values).max())
        if not np.isfinite(residuals[-1]):
            raise DivergenceError("Value iteration overflowed. Scale the rewards down.")
        if residuals[-1] < epsilon or sweeps == max_iterations:
            break
        values = backed_up
    converged = bool(residuals[-1] < epsilon)
    solution = Solution(values, q.argmax(axis=1), sweeps, converged, np.array(residuals))
    return _warn_if_capped(solution if mdp.gamma < 1 else _confirm(mdp, solution))


def policy_iteration(
    mdp: FiniteMDP, *, initial: ArrayLike | None = None, max_iterations: int = 10_000
) -> Solution:
    """Evaluate a policy exactly, improve it, and repeat until no action gains.

    Args:
        mdp: The problem.
        initial: The first policy ``[S]``. With ``gamma = 1`` its values must be finite.
        max_iterations: The cap. Reaching it gives a warning and ``converged = False``.

    Raises:
        DivergenceError: If the optimal values are not finite.

    Example:
        In state 0, staying is worth 10 and moving on is worth 18. One improvement finds that out.

        >>> moves = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
        >>> solution = policy_iteration(FiniteMDP(moves, rewards=[[1, 0], [2, 2]], gamma=0.9))
        >>> solution.values.round(4).tolist(), solution.iterations
        ([18.0, 20.0], 2)
    """
    improved = _first_policy(mdp, initial)
    residuals = []
    for _ in range(_checks.count("max_iterations", max_iterations)):
        policy = improved
        values = evaluate_policy(mdp, policy)
        q = mdp.action_values(values)
        gain = q.max(axis=1) - q[np.arange(mdp.n_states), policy]
        residuals.append(gain.max())
        # Switching on a tie could go on for ever, so only a real gain counts.
        switch = gain > ROUNDING * np.abs(values).max()
        if not switch.any():
            break
        improved = np.where(switch, q.argmax(axis=1), policy)
    converged = not switch.any()
    return _warn_if_capped(Solution(values, policy, len(residuals), converged, np.array(residuals)))


class Model(Protocol):
    """What Q-iteration needs of a model. A ``FiniteMDP`` has it, and so has a counted log."""

    @property
    def rewards(self) -> Array: ...

    def action_values(self, values: Array) -> Array: ...


def q_iteration(
    mdp: Model,
    rule: Rule = greedy,
    *,
    floor: float = 0.0,
    tolerance: float = 1e-14,
    sweeps: int = 1,
    max_iterations: int = 100_000,
) -> Array:
    """The fixed point Q ``[S, A]`` of the backup under ``rule``, iterating from zero.

    Args:
        mdp: The problem.
        rule: How the next state's actions are weighed; see :mod:`rlcourse.rules`.
        floor: The value of any weight that the rule leaves out.
        tolerance: Stop when a sweep changes no value by more than this share of the largest.
        sweeps: Sweeps for each use of the rule. More save time if the rule is costly.
        max_iterations: The cap on sweeps.

    Raises:
        DivergenceError: If the values have not settled by the cap.

    Example:
        One state, whose actions pay 0 and 1. It is worth 2 at best, and 1 to a coin.

        >>> from rlcourse.rules import fixed_policy
        >>> mdp = FiniteMDP([[[1.0], [1.0]]], [[0.0, 1.0]], gamma=0.5)
        >>> q_iteration(mdp).round(6).tolist()
        [[1.0, 2.0]]
        >>> q_iteration(mdp, fixed_policy([[0.5, 0.5]])).round(6).tolist()
        [[0.5, 1.5]]
    """
    floor, tolerance = _checks.number("floor", floor), _checks.positive("tolerance", tolerance)
    q = np.zeros(mdp.rewards.shape)
    states, sweeps = np.arange(len(q)), _checks.count("sweeps", sweeps)
    for sweep in range(_checks.count("max_iterations", max_iterations)):
        if sweep % sweeps == 0:
            weights = checked_weights(q, states, rule)
        q, previous = mdp.action_values(floor + np.einsum("sa,sa->s", weights, q - floor)), q
        if sweep % sweeps:
            continue  # only a sweep with new weights can show that the rule has settled
        change = np.abs(q - previous).max()
        if not np.isfinite(change):
            break
        if change <= tolerance * max(np.abs(q).max(), abs(floor)):
            return q
    raise DivergenceError(
        f"Q-iteration did not settle: its last sweep changed a value by {change:.3g}. "
        "Use a smaller gamma, check the rule, or raise max_iterations."
    )


def level_ties(q: Array) -> Array:
    """Make values that differ only by rounding equal, or a policy would vary between machines."""
    close = np.abs(q[:, :, None] - q[:, None, :]) <= ROUNDING * np.abs(q).max()
    return np.where(close, q[:, None, :], -np.inf).max(axis=2)


def _first_guess(mdp: FiniteMDP, initial: ArrayLike | None) -> Array:
    require_mdp(mdp)
    if mdp.gamma < 1:
        zeros = np.zeros(mdp.n_states)
        return zeros if initial is None else _checks.finite("initial", initial, zeros.shape)
    if initial is not None:
        raise ValueError("With gamma = 1 the limit depends on the first guess. Leave initial out.")
    return evaluate_policy(mdp, finishing_policy(mdp))


def _first_policy(mdp: FiniteMDP, initial: ArrayLike | None) -> Array:
    require_mdp(mdp)
    default = finishing_policy(mdp) if mdp.gamma == 1 else mdp.rewards.argmax(axis=1)
    if initial is None:
        return default
    actions = _checks.finite("initial", initial, (mdp.n_states,))
    policy = _checks.indices("initial", actions, mdp.n_actions, "the number of actions")
    if mdp.gamma < 1:
        return policy
    # Resting for free only ties with a costly policy's own action, so improvement would miss it.
    # Taking the better of two policies in each state is at least as good as both.
    given, fallback = evaluate_policy(mdp, policy), evaluate_policy(mdp, default)
    return np.where(fallback > given + ROUNDING * np.abs(given).max(), default, policy)


def _confirm(mdp: FiniteMDP, found: Solution) -> Solution:
    """With gamma = 1, finish by policy iteration, which also detects infinite values."""
    exact = policy_iteration(mdp, initial=finishing_policy(mdp, mdp.action_values(found.values)))
    if not found.converged:
        return found
    return replace(exact, iterations=found.iterations, residuals=found.residuals)


def _warn_if_capped(solution: Solution) -> Solution:
    if not solution.converged:
        warnings.warn(
            f"Stopped after {solution.iterations} iterations, with a Bellman residual of "
            f"{solution.residuals[-1]:.3g}. Raise max_iterations.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return solution
