"""Action-value functions whose gradient we can write down."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from rlcourse import _checks, _memory, _streams
from rlcourse._types import Array
from rlcourse.features import Features


@dataclass(frozen=True)
class SmoothModel:
    """Both functions take weights ``[runs, d]``, and one state for each run.

    Attributes:
        values: ``values(weights, states)`` is Q ``[runs, A]``.
        gradient: ``gradient(weights, states, actions)`` is that of one Q-value, ``[runs, d]``.

    Example:
        Q is the square of the one weight. At 1, the error is 4 and the gradient is 2.

        >>> from rlcourse import Transitions
        >>> from rlcourse.semi_gradient import semi_gradient_q
        >>> square = SmoothModel(lambda w, states: w**2, lambda w, states, actions: 2 * w)
        >>> step = Transitions(obs=[0], action=[0], reward=[5], next_obs=[0], terminated=[True])
        >>> semi_gradient_q(step, square, initial=[1], gamma=1, step_size=0.125).weights.tolist()
        [[2.0]]
    """

    values: Callable[[Array, Array], Array]
    gradient: Callable[[Array, Array, Array], Array]


def linear_model(features: Features, n_actions: int) -> SmoothModel:
    """Linear in ``features``. The weights are one block for each action, end to end.

    Example:
        >>> from rlcourse.features import one_hot
        >>> table, weights = linear_model(one_hot(2), n_actions=2), np.array([[1, 2, 3, 4]])
        >>> table.values(weights, np.array([1])).tolist()
        [[2.0, 4.0]]
        >>> table.gradient(weights, np.array([1]), np.array([0])).tolist()
        [[0.0, 1.0, 0.0, 0.0]]
    """
    blocks = np.eye(_checks.count("n_actions", n_actions))

    def values(weights: Array, states: Array) -> Array:
        phi = _streams.dense_features(features, states)
        _require_size(weights, n_actions * phi.shape[1])
        return np.vecdot(weights.reshape(len(phi), n_actions, -1), phi[:, None])

    def gradient(weights: Array, states: Array, actions: Array) -> Array:
        return _outer(blocks[actions], _streams.dense_features(features, states))

    return SmoothModel(values, gradient)


def network_model(features: Features, hidden: int, n_actions: int) -> SmoothModel:
    """One hidden layer of rectified units on top of ``features``, which should hold a constant.

    Example:
        Two units, ``max(x, 0)`` and ``max(-x, 0)``, add up to the absolute value.

        >>> from rlcourse.features import polynomial
        >>> model = network_model(polynomial(1, low=-1, high=1), hidden=2, n_actions=1)
        >>> model.values(np.array([[0, 1, 0, -1, 1, 1]]), np.array([-3])).tolist()
        [[3.0]]
    """
    blocks, hidden = np.eye(_checks.count("n_actions", n_actions)), _checks.count("hidden", hidden)

    def layers(weights: Array, states: Array) -> tuple[Array, Array, Array]:
        phi = _streams.dense_features(features, states)
        _require_size(weights, hidden * (phi.shape[1] + n_actions))
        first, second = weights[:, : -hidden * n_actions], weights[:, -hidden * n_actions :]
        units = np.vecdot(first.reshape(len(phi), hidden, -1), phi[:, None]).clip(min=0)
        return phi, units, second.reshape(len(phi), n_actions, hidden)

    def values(weights: Array, states: Array) -> Array:
        _, units, second = layers(weights, states)
        return np.vecdot(second, units[:, None])

    def gradient(weights: Array, states: Array, actions: Array) -> Array:
        phi, units, second = layers(weights, states)
        through_units = second[np.arange(len(phi)), actions] * (units > 0)  # the chain rule
        return np.hstack([_outer(through_units, phi), _outer(blocks[actions], units)])

    return SmoothModel(values, gradient)


def network_weights(n_features: int, hidden: int, n_actions: int, seeds: Iterable[int]) -> Array:
    """Random first weights ``[seeds, d]`` for :func:`network_model`.

    Example:
        >>> network_weights(n_features=3, hidden=10, n_actions=2, seeds=range(4)).shape  # 30 + 20
        (4, 50)
    """
    ends = _checks.count("n_features", n_features) + _checks.count("n_actions", n_actions)
    listed, d = _checks.seed_list(seeds), _checks.count("hidden", hidden) * ends
    size = 8 * d * (2 * len(listed) + 1)
    _memory.require(f"Networks of {d:,} weights", size, "Lower hidden, or use fewer seeds.")
    scales = np.repeat([n_features**-0.5, hidden**-0.5], [hidden * n_features, hidden * n_actions])
    return np.array([np.random.default_rng(s).normal(0, scales) for s in listed])


def spiral_model(growth: float = 0.05) -> SmoothModel:
    """Three states, one action and one weight, as in Tsitsiklis and Van Roy (1997).

    As the weight rises, the three values turn about zero, and spread at the rate ``growth``.

    Example:
        Without growth, half a turn changes every value's sign.

        >>> circle, half_turn = spiral_model(growth=0), 2 * np.pi / np.sqrt(3)
        >>> for weight in 0, half_turn:
        ...     print(circle.values(np.full((3, 1), weight), np.arange(3)).round(6).T)
        [[ 1.  -0.7 -0.3]]
        [[-1.   0.7  0.3]]
    """
    growth, start = _checks.number("growth", growth), np.array([1.0, -0.7, -0.3])
    turn = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / 2
    speed = np.sqrt(3) / 2

    def curve(weights: Array) -> Array:
        _require_size(weights, 1)
        circle = np.cos(speed * weights) * start + np.sin(speed * weights) * (turn @ start) / speed
        return np.exp(growth * weights) * circle

    def values(weights: Array, states: Array) -> Array:
        return curve(weights)[np.arange(len(states)), states, None]

    def gradient(weights: Array, states: Array, actions: Array) -> Array:
        velocity = curve(weights) @ (turn + growth * np.eye(3)).T  # equation (8.4)
        return velocity[np.arange(len(states)), states, None]

    return SmoothModel(values, gradient)


def _outer(left: Array, right: Array) -> Array:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def _require_size(weights: Array, size: int) -> None:
    if weights.shape[1] != size:
        raise ValueError(f"This model has {size} weights, but was given {weights.shape[1]}.")
