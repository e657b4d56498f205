"""Tiny environments, each of which tests one part of a learner (after Jones, 2021)."""

from typing import Any

import gymnasium as gym
import numpy as np

from rlcourse import _checks
from rlcourse._types import Array
from rlcourse.mdp import FiniteMDP, require_dense


class Probe(gym.Env[Any, Any]):
    """A dense ``FiniteMDP`` as a Gymnasium environment, so that a learner meets a known answer.

    Args:
        mdp: The problem.
        time_limit: Episodes are truncated after this many steps.
        noise: The standard deviation of Gaussian noise added to each reward.

    Example:
        >>> env = Probe(FiniteMDP([[[1.0]]], [[5.0]], gamma=0.9), time_limit=1)
        >>> env.reset(seed=0), env.step(0)  # truncated, and not terminated
        ((0, {}), (0, 5.0, False, True, {}))
    """

    def __init__(self, mdp: FiniteMDP, time_limit: int = 100, noise: float = 0.0) -> None:
        require_dense(mdp, "Probe")
        self.mdp = mdp
        self.time_limit = _checks.count("time_limit", time_limit)
        self.noise = _checks.number("noise", noise, low=0)
        self.observation_space = gym.spaces.Discrete(mdp.n_states)
        self.action_space = gym.spaces.Discrete(mdp.n_actions)
        self.state = self.steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Start an episode."""
        super().reset(seed=seed)
        self.state, self.steps = self._draw(self.mdp.start), 0
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Take one step."""
        if action not in range(self.mdp.n_actions):
            raise ValueError(f"action must be from 0 to {self.mdp.n_actions - 1}, not {action!r}.")
        pair = self.state, action
        self.state, self.steps = self._draw(self.mdp.transitions[pair]), self.steps + 1
        reward = float(self.mdp.rewards[pair] + self.noise * self.np_random.normal())
        terminated = bool(self.np_random.random() < self.mdp.ends[pair][self.state])
        return self.state, reward, terminated, self.steps >= self.time_limit, {}

    def _draw(self, probabilities: Array) -> int:
        totals = probabilities.cumsum()
        return int(np.searchsorted(totals, self.np_random.random() * totals[-1], side="right"))
