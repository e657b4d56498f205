"""An actor-critic with no constraint at all: the baseline that shows why one is needed."""

from torch import Tensor

from rlcourse.deep.networks import Networks
from rlcourse.offline.continuous.agent import Agent, Batch, Generators, Noise, Settings
from rlcourse.offline.continuous.critics import Critics
from rlcourse.offline.continuous.loop import trainer


class ActorCritic(Agent):
    """The actor stands in for the maximum over actions, by climbing the critics' gradient."""

    name = "actor_critic"

    def __init__(self, generators: Generators, obs: int, size: int, settings: Settings) -> None:
        super().__init__()
        self.settings, self.critics = settings, Critics(generators, obs + size, settings)
        self.actor = Networks(generators, [obs, *settings.hidden, size], settings.layer_norm)

    def loss(self, batch: Batch, noise: Noise) -> Tensor:
        obs, _, _, next_obs, _ = batch
        next_value = self.critics.best(next_obs, self.propose(next_obs, 1, noise))
        climb = -self.critics.score(obs, self.propose(obs, 1, noise)).mean(dim=(1, 2))
        return self.critics.loss(batch, next_value) + climb

    def after_update(self) -> None:
        self.critics.follow()

    def propose(self, obs: Tensor, n: int, noise: Noise) -> Tensor:
        return self.actor(obs).tanh().unsqueeze(2)


train_actor_critic = trainer(
    ActorCritic,
    """Train with no constraint. See :class:`Settings`.

    Example:
        Pushing harder paid more, so the actor pushes harder than the log ever did.

        >>> import numpy as np
        >>> from gymnasium.spaces import Box
        >>> from rlcourse import Transitions
        >>> log = Transitions(obs=[0, 0], action=[-0.2, 0.2], reward=[0, 1], next_obs=[0, 0],
        ...                   terminated=[True, True])
        >>> brief = Settings(updates=30)
        >>> trained = train_actor_critic(log, Box(-1, 1), seeds=[0], settings=brief)
        >>> action = trained.policy(0)([0], np.random.default_rng(0)).item()
        >>> action > 0.2
        True
    """,
)
