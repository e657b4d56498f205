"""Two tasks with continuous actions, and the policies that write their logs."""

import json
from functools import cache
from importlib import resources

import numpy as np

from rlcourse import _checks
from rlcourse._types import Array, Policy


def swing_up(random_share: float = 0.0) -> Policy:
    """A controller for ``Pendulum-v1``, which some of the time applies a random torque instead.

    It pumps energy in until the pole is nearly upright, and then balances it.

    Example:
        Low down, it pushes the way that the pole is moving. Near the top, it brakes.

        >>> obs = np.array([[-1.0, 0.0, 0.5], [1.0, 0.0, 0.5]])  # cosine, sine and speed
        >>> swing_up()(obs, np.random.default_rng(0)).tolist()
        [[2.0], [-1.0]]
    """
    share = _checks.number("random_share", random_share, 0, 1)

    def act(obs: Array, rng: np.random.Generator) -> Array:
        cos, sin, speed = obs.T
        energy = speed**2 / 2 + 15 * (cos - 1)  # 0 when upright and at rest
        balance = -10 * np.arctan2(sin, cos) - 2 * speed
        torque = np.where(cos > 0.8, balance, -energy * np.sign(speed)).clip(-2, 2)[:, None]
        at_random = rng.uniform(-2, 2, size=torque.shape)
        return np.where(rng.random(torque.shape) < share, at_random, torque)

    return act


def medium_hopper(noise: float = 0.1) -> Policy:
    """A linear policy that hops for a few seconds in ``Hopper-v5``, with Gaussian noise added.

    ``rlcourse experiment hopper-policy`` trains it. The task needs the extra ``mujoco``.

    Example:
        >>> torques = medium_hopper()(np.zeros((5, 11)), np.random.default_rng(0))
        >>> torques.shape, bool(np.abs(torques).max() <= 1)
        ((5, 3), True)
    """
    spread, weights = _checks.number("noise", noise, low=0), _hopper_weights()

    def act(obs: Array, rng: np.random.Generator) -> Array:
        action = obs @ weights[:-1] + weights[-1]
        return (action + rng.normal(0, spread, action.shape)).clip(-1, 1)

    return act


@cache
def _hopper_weights() -> Array:
    file = resources.files("rlcourse") / "experiments" / "recorded" / "hopper-policy.json"
    return np.array(json.loads(file.read_bytes())["results"]["search"]["weights"][0])
