"""Deep MBS (Liu et al., 2020): BCQ, with the worst assumed of any next state that is rare."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from rlcourse import _checks
from rlcourse._types import Array
from rlcourse.offline.continuous.agent import Generators, Noise, pretrain
from rlcourse.offline.continuous.bcq import BCQ, BCQSettings
from rlcourse.offline.continuous.loop import trainer
from rlcourse.offline.continuous.policies import Policies
from rlcourse.offline.continuous.vae import VAE
from rlcourse.offline.logs import Logs

LATENT_DRAWS, THRESHOLD_SAMPLE = 4, 10_000


@dataclass(frozen=True, kw_only=True)
class MBSSettings(BCQSettings):
    """The settings of deep MBS, beside those of :class:`BCQSettings`.

    Attributes:
        percentile: The share of the logged next states, in per cent, that the filter rejects.
        slope: How sharply the filter turns from 0 to 1 as the score passes the threshold.
        floor: What a rejected state is worth. By default, the worst logged reward for ever, or 0
            if no reward is negative.
        backup_noise: The size of the Gaussian noise that replaces the nudge in the backup, as in
            the authors' code. None keeps the nudge.
        model_updates: Adam steps for the model of the states.

    Example:
        >>> MBSSettings(floor=-300).percentile  # the rarest 2% of next states are worth -300
        2.0
    """

    percentile: float = 2.0
    slope: float = 100.0
    floor: float | None = None
    backup_noise: float | None = 0.2
    model_updates: int = 500

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.number("percentile", self.percentile, 0, 100)
        _checks.positive("slope", self.slope)
        if self.backup_noise is not None:
            _checks.number("backup_noise", self.backup_noise, low=0)
        if self.floor is not None:
            _checks.number("floor", self.floor)
        elif self.gamma == 1:
            raise ValueError(
                "With gamma = 1, pass floor: the worst return that an episode can have."
            )


class MBS(BCQ):
    """BCQ's three parts, and a VAE of the states that is fitted first."""

    name, settings_type = "mbs", MBSSettings
    threshold: Tensor
    floor: Tensor
    latents: Tensor

    def __init__(self, generators: Generators, obs: int, size: int, settings: MBSSettings) -> None:
        super().__init__(generators, obs, size, settings)
        self.density = VAE(generators, 0, obs, settings.model_hidden, 0.5, bounded=False)
        self.threshold, self.floor = (nn.Buffer(torch.zeros(len(generators), 1)) for _ in "bv")
        # The same draws for every state, so that its score does not change from call to call.
        half = Noise(generators, torch.device("cpu")).normal(1, LATENT_DRAWS // 2, 2 * obs)
        self.latents = nn.Buffer(torch.cat([half, -half], dim=2))

    def prepare(self, logs: Logs, noise: Noise) -> None:
        def loss() -> Tensor:
            states = logs.sample(2 * settings.batch_size, noise.generators)[3]
            return self.density.loss(states[..., :0], states, noise)

        settings = self.settings
        pretrain(self.density, loss, settings.model_updates, settings.actor_rate)
        scores = self.familiarity(logs.sample(THRESHOLD_SAMPLE, noise.generators)[3])
        self.threshold = scores.quantile(settings.percentile / 100, dim=1, keepdim=True)
        floor = settings.floor
        worst = logs.lowest_rewards.clip(max=0) / (1 - settings.gamma) if floor is None else floor
        self.floor = logs.tensor(worst / logs.reward_units)[:, None]

    def familiarity(self, obs: Tensor) -> Tensor:
        """Each state's score ``[seeds, batch]``: how well the VAE copes with it."""
        return -self.density.errors(obs[..., :0], obs, self.latents)

    def passes(self, obs: Tensor) -> Tensor:
        """The filter ``[seeds, batch]``, from 0 to 1."""
        return torch.sigmoid(self.settings.slope * (self.familiarity(obs) - self.threshold))

    def next_value(self, obs: Tensor, noise: Noise) -> Tensor:
        """The best of N draws where the state is familiar, and the floor where it is not."""
        if (size := self.settings.backup_noise) is None:
            best = super().next_value(obs, noise)
        else:
            draws = self.draw(obs, self.settings.n_samples, noise)
            best = self.critics.best(
                obs, (draws + size * noise.normal(*draws.shape[1:])).clamp(-1, 1)
            )
        zeta = self.passes(obs)
        return zeta * best + (1 - zeta) * self.floor  # equation (15.5)


train_mbs = trainer(
    MBS,
    """BCQ behind a filter on the next state. See :class:`MBSSettings`.

    Example:
        Pushing harder paid more, but like BCQ this stays near the logged pushes.

        >>> import numpy as np
        >>> from gymnasium.spaces import Box
        >>> from rlcourse import Transitions
        >>> log = Transitions(obs=[0, 0], action=[-0.1, 0.1], reward=[0, 1], next_obs=[0, 0],
        ...                   terminated=[True, True])
        >>> brief = MBSSettings(updates=25, model_updates=1, perturbation=0.2)
        >>> trained = train_mbs(log, Box(-1, 1), seeds=[0], settings=brief)
        >>> action = trained.policy(0)([0], np.random.default_rng(0)).item()
        >>> abs(action) < 0.3
        True
    """,
)


def support(policies: Policies, seed: int, obs: ArrayLike) -> Array:
    """How far each state passes the filter of one seed of :func:`train_mbs`, from 0 to 1.

    Example:
        >>> from gymnasium.spaces import Box
        >>> from rlcourse import Transitions
        >>> obs, zeros = np.linspace(-1, 1, 50), np.zeros(50)
        >>> log = Transitions(obs=obs, action=zeros, reward=zeros, next_obs=obs, terminated=zeros)
        >>> brief = MBSSettings(updates=1, model_updates=10)
        >>> trained = train_mbs(log, Box(-1, 1), seeds=[0], settings=brief)
        >>> support(trained, 0, [0, 10]).round(1).tolist()  # among the logged states, and far off
        [1.0, 0.0]
    """
    agent, seen = policies._agent(seed), policies._observe(seed, obs)
    if not isinstance(agent, MBS):
        raise TypeError(f"policies must come from train_mbs, but they come from {agent.name}.")
    return np.asarray(agent.passes(seen)[0].cpu())
