"""Value iteration in which a regression stands in for the table."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rlcourse import _checks
from rlcourse._types import Array
from rlcourse.rules import Rule, backup, greedy
from rlcourse.transitions import Transitions


class Regressor(Protocol):
    """Anything with scikit-learn's ``fit`` and ``predict``."""

    def fit(self, states: Array, targets: Array, /) -> Any: ...

    def predict(self, states: Array, /) -> Array: ...


class FittedQ:
    """An action-value function made of one regressor per action, clipped to a range.

    Example:
        >>> from rlcourse.fitted import NearestNeighbours
        >>> data = Transitions(obs=[0, 0], action=[0, 1], reward=[1, 5], next_obs=[0, 0],
        ...                    terminated=[True, True])
        >>> q = fitted_q_iteration(data, NearestNeighbours(1), n_actions=2, gamma=1, iterations=1).q
        >>> q(np.array([0])).tolist(), q.policy(np.array([0])).tolist()
        ([[1.0, 5.0]], [1])
    """

    def __init__(
        self, regressor: Regressor, n_actions: int, clip: tuple[float, float] | None
    ) -> None:
        if isinstance(regressor, type) or not all(
            hasattr(regressor, m) for m in ("fit", "predict")
        ):
            raise TypeError("regressor must be an object with fit and predict, such as Ridge().")
        self._models = [deepcopy(regressor) for _ in range(_checks.count("n_actions", n_actions))]
        self._range = (-np.inf, np.inf) if clip is None else _checks.finite("clip", clip, (2,))
        if self._range[0] > self._range[1]:
            raise ValueError(f"clip must be (lowest, highest), but got {clip}.")

    def fit(self, data: Transitions, targets: Array) -> None:
        """Regress each action's targets on its states."""
        actions = _checks.indices("action", data.action, len(self._models), "n_actions")
        for action, model in enumerate(self._models):
            rows = np.flatnonzero(actions == action)
            if len(rows) == 0:
                raise ValueError(
                    f"data never takes action {action}, so there is nothing to fit its value to. "
                    "Sample every action, or lower n_actions."
                )
            model.fit(_as_inputs(model, data.obs.take(rows, axis=0)), targets[rows])

    def __call__(self, states: Array) -> Array:
        """Q ``[n, A]``."""
        q = [np.ravel(model.predict(_as_inputs(model, states))) for model in self._models]
        return np.clip(q, *self._range).T

    def policy(self, states: Array, rng: np.random.Generator | None = None) -> Array:
        """The greedy actions ``[n]``."""
        return self(states).argmax(axis=1)


@dataclass(frozen=True, eq=False)
class FQIResult:
    """The outcome of :func:`fitted_q_iteration`.

    Attributes:
        q: The last action-value function.
        sizes: ``[iterations]``, the largest absolute Q-value at the next states, after each fit.

    Example:
        >>> from rlcourse.fitted import NearestNeighbours
        >>> loop = Transitions(obs=[0], action=[0], reward=[1], next_obs=[0], terminated=[False])
        >>> nearest = NearestNeighbours(1)
        >>> fitted_q_iteration(loop, nearest, n_actions=1, gamma=0.5, iterations=3).sizes.tolist()
        [1.0, 1.5, 1.75]
    """

    q: FittedQ
    sizes: Array


def fitted_q_iteration(
    data: Transitions | Callable[[], Transitions],
    regressor: Regressor,
    *,
    n_actions: int,
    gamma: float,
    iterations: int,
    rule: Rule = greedy,
    floor: float = 0.0,
    clip: tuple[float, float] | None = None,
) -> FQIResult:
    """Starting from Q = 0, repeatedly regress Q on its own one-step targets.

    Args:
        data: A fixed batch, or a function that draws a fresh one for each iteration.
        regressor: Any scikit-learn regressor, or one of this module's. Each action gets a copy.
        n_actions: The number of actions.
        gamma: The discount factor.
        iterations: The number of fits.
        rule: How the next state's actions are weighed; see :mod:`rlcourse.rules`.
        floor: The value of any weight that the rule leaves out.
        clip: The lowest and highest possible value, to which predictions are cut.

    Raises:
        DivergenceError: If the estimates pass 100 times any possible value.

    Example:
        With a table it is value iteration: three fits give 1 + 1/2 + 1/4.

        >>> from rlcourse.features import one_hot
        >>> from rlcourse.fitted import LeastSquares
        >>> loop = Transitions(obs=[0], action=[0], reward=[1], next_obs=[0], terminated=[False])
        >>> table = LeastSquares(one_hot(1))
        >>> fitted_q_iteration(loop, table, n_actions=1, gamma=0.5, iterations=3).q(loop.obs)
        array([[1.75]])
    """
    q, gamma, sizes = FittedQ(regressor, n_actions, clip), _checks.discount(gamma), []
    batch = data() if callable(data) else data
    next_q, limit = np.zeros((len(batch), n_actions)), 0.0
    for k in range(_checks.count("iterations", iterations)):
        next_value = backup(next_q, batch.next_obs, rule, floor)
        q.fit(batch, batch.reward + gamma * ~batch.terminated * next_value)  # equation (7.1)
        batch = data() if callable(data) and k + 1 < iterations else batch
        next_q = q(batch.next_obs)

        sizes.append(float(np.abs(next_q).max()))
        possible = _checks.value_limit(batch.reward, gamma, iterations, sizes[0] + abs(floor))
        limit = max(limit, possible)  # a fresh batch can miss a rare reward
        _checks.stop_if_diverged("FQI", sizes, limit, "Set clip, or use a regressor that averages.")
    return FQIResult(q, np.array(sizes))


def _as_inputs(model: Regressor, states: Array) -> Array:
    """scikit-learn wants a matrix, even when a state is one number."""
    states = np.asarray(states)
    return states.reshape(len(states), -1) if hasattr(model, "get_params") else states
