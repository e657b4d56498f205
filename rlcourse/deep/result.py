"""What a DQN experiment returns."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike

from rlcourse import _checks
from rlcourse._types import Array, Policy
from rlcourse.deep.q_networks import QNetworks
from rlcourse.deep.settings import DQNSettings


@dataclass(frozen=True, eq=False)
class DQNResult:
    """The outcome of :func:`train_dqn`. Returns are undiscounted means over greedy episodes.

    Attributes:
        seeds: The seeds, in the order of every array's first axis.
        final_returns: ``[seeds]``, on episodes that played no part in training or in choosing
            the checkpoint.
        steps: ``[checkpoints]``, the environment steps taken before each checkpoint.
        validation_returns: ``[seeds, checkpoints]``.
        largest_q: ``[seeds, checkpoints]``, the largest absolute Q-value at the states in play.
        diverged: ``[seeds]``. All false unless ``allow_divergence`` was set.
        settings: The settings that were used.
        device: Where it ran.

    Example:
        >>> from rlcourse.deep import train_dqn
        >>> brief = DQNSettings(steps=320, checkpoints=1, test_episodes=2, max_episode_steps=30)
        >>> result = train_dqn("CartPole-v1", seeds=[0, 1, 2], settings=brief)
        >>> result.q_values([[0.0, 0.0, 0.1, 0.0]]).shape  # seeds, observations, actions
        (3, 1, 2)
    """

    seeds: tuple[int, ...]
    final_returns: Array
    steps: Array = field(repr=False)
    validation_returns: Array = field(repr=False)
    largest_q: Array = field(repr=False)
    diverged: Array = field(repr=False)
    settings: DQNSettings = field(repr=False)
    device: str
    _networks: QNetworks = field(repr=False)

    @torch.no_grad()
    def q_values(self, obs: ArrayLike) -> Array:
        """Q ``[seeds, n, A]`` at ``n`` observations. Discrete ones must be made one-hot.

        Pictures keep the task's own dtype. With ``history``, each row holds that many frames,
        the oldest first.
        """
        given = np.asarray(obs)
        flat = _checks.finite("obs", given.reshape(len(given), -1) if given.ndim > 2 else given)
        if flat.shape[1:] != (size := self._networks.obs_size,):
            raise ValueError(f"obs must have shape (n, {size}), but has shape {flat.shape}.")
        rows = self._networks.tensor(flat)
        if self.settings.convolutions and given.dtype == np.uint8:
            rows = rows.byte()
        return self._networks(rows.expand(len(self.seeds), -1, -1)).cpu().numpy()

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Every seed's weights, copied to the CPU, so that a saved file loads anywhere."""
        return {name: t.cpu().clone() for name, t in self._networks.state_dict().items()}

    def policy(self, seed: int) -> Policy:
        """One seed's greedy policy, on observations as ``q_values`` takes them."""
        member = _checks.position_of_seed(seed, self.seeds)
        return lambda obs, rng: self.q_values(obs)[member].argmax(axis=1)
