"""The semi-gradient update, applied to recorded experience."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rlcourse import _checks, _streams
from rlcourse._types import Array
from rlcourse.rules import Rule, backup, greedy
from rlcourse.semi_gradient.models import SmoothModel
from rlcourse.transitions import Transitions


@dataclass(frozen=True, eq=False)
class SemiGradientResult:
    """The outcome of :func:`semi_gradient_q`.

    Attributes:
        weights: ``[runs, d]``, after the last step.
        steps: ``[records]``, the steps taken at each record, from 0.
        path: ``[runs, records, d]``, the weights at each record.
        diverged: ``[runs]``. All false unless ``allow_divergence`` was set. A run that diverges
            keeps the last weights that it had before it did.

    Example:
        A step size of 3 overshoots, and doubles the error each time.

        >>> from rlcourse import envs, features
        >>> from rlcourse.semi_gradient import linear_model
        >>> run = envs.sample_walks(envs.ring(), [0, 0, 0], steps=20, seeds=[0])
        >>> constant = linear_model(features.polynomial(0, low=0, high=2), n_actions=1)
        >>> result = semi_gradient_q(run, constant, initial=[1], gamma=0, step_size=3,
        ...                          allow_divergence=True)
        >>> result.diverged.tolist(), result.weights.tolist()
        ([True], [[64.0]])
    """

    weights: Array
    steps: Array
    path: Array
    diverged: Array


def q_update(
    model: SmoothModel, weights: Array, step: Sequence[Array], rule: Rule, floor: float
) -> Array:
    """The direction ``[runs, d]`` in which one transition moves each run's weights."""
    state, action, reward, next_state, discount = step
    q = model.values(weights, state)[np.arange(len(weights)), action]
    target = reward + discount * backup(model.values(weights, next_state), next_state, rule, floor)
    return (target - q)[:, None] * model.gradient(weights, state, action)  # equation (8.1)


def semi_gradient_q(
    runs: Transitions | Sequence[Transitions],
    model: SmoothModel,
    *,
    initial: ArrayLike,
    gamma: float,
    step_size: float | Callable[[int], float],
    rule: Rule = greedy,
    floor: float = 0.0,
    record_every: int = 100,
    allow_divergence: bool = False,
) -> SemiGradientResult:
    """Apply Q-learning to each transition in order. Several runs advance together.

    Args:
        runs: One stream of experience, or several of the same length.
        model: The action-value function.
        initial: The first weights, ``[d]`` or ``[runs, d]``.
        gamma: The discount factor.
        step_size: A constant, or a function of the step number, which counts from 1.
        rule: How the next state's actions are weighed; see :mod:`rlcourse.rules`.
        floor: The value of any weight that the rule leaves out.
        record_every: Steps between records of the weights.
        allow_divergence: To study a failure, carry on and mark the runs in ``diverged``.

    Raises:
        DivergenceError: If an estimate passes 100 times any possible value.

    Example:
        The weight of the action taken moves half way to its target of 4.

        >>> from rlcourse.features import one_hot
        >>> from rlcourse.semi_gradient import linear_model
        >>> step = Transitions(obs=[0], action=[1], reward=[4], next_obs=[0], terminated=[True])
        >>> table = linear_model(one_hot(1), n_actions=2)
        >>> semi_gradient_q(step, table, initial=[0, 0], gamma=0.9, step_size=0.5).weights.tolist()
        [[0.0, 2.0]]
    """
    runs, gamma = _streams.equal_runs(runs), _checks.discount(gamma)
    alphas = _streams.step_sizes(step_size, len(runs[0]))
    names = "obs", "action", "reward", "next_obs", "terminated"
    obs, actions, rewards, next_obs, ended = _streams.time_first(runs, *names)
    start = np.atleast_2d(_checks.finite("initial", initial))
    steps = _streams.record_steps(len(runs[0]), record_every, len(runs) * start.shape[1])
    start = np.tile(start, (len(runs), 1)) if len(start) == 1 else start
    path = [weights := _checks.matrix("initial", start, len(runs))]
    first = np.array([model.values(weights, states) for states in obs[:100]])
    indices = _checks.indices("action", actions.ravel(), first.shape[2], "the number of actions")
    starts = np.abs(first).max(axis=(0, 2)) + abs(floor)
    pairs = zip(rewards.T, starts, strict=True)  # a limit for each run keeps the runs independent
    limit = np.array([_checks.value_limit(paid, gamma, len(obs), size) for paid, size in pairs])

    diverged, sizes = np.zeros(len(runs), dtype=bool), []
    columns = obs, indices.reshape(actions.shape), rewards, next_obs, gamma * ~ended
    for t, step in enumerate(zip(*columns, strict=True)):
        with np.errstate(over="ignore", invalid="ignore"):
            moved = weights + alphas[t] * q_update(model, weights, step, rule, floor)
            # A non-linear model can overflow in one step, so every step is checked.
            size = np.abs(model.values(moved, step[0])).max(axis=1)
        diverged |= ~(size <= limit)
        weights = np.where(diverged[:, None], weights, moved)
        if t + 1 == steps[len(path)]:
            path.append(weights)
            sizes.append(float(size.max()))
        if diverged.any() and not allow_divergence:
            advice = "Lower step_size. If that only delays it, change the model or the data."
            worst = diverged.argmax()
            _checks.stop_if_diverged("Q-learning", [*sizes, size[worst]], limit[worst], advice)
    return SemiGradientResult(weights, steps, np.stack(path, axis=1), diverged)
