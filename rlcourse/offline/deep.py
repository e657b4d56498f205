"""DQN on a fixed log, with or without BCQ's constraint. Importing this imports torch."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import pairwise

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from tqdm import trange

from rlcourse import _checks, _memory
from rlcourse._types import Array, Policy
from rlcourse.deep.device import choose_device
from rlcourse.deep.networks import Networks
from rlcourse.deep.pauses import at_checkpoint, check_divergence, evenly_spaced
from rlcourse.offline.logs import Logs, standardise
from rlcourse.transitions import Transitions

__all__ = ["OfflineDQNResult", "OfflineDQNSettings", "train_offline_dqn"]


@dataclass(frozen=True, kw_only=True)
class OfflineDQNSettings:
    """The settings of :func:`train_offline_dqn`. The defaults are sized for CartPole on a CPU.

    Attributes:
        threshold: BCQ's tau. An action is allowed if a cloned policy gives it at least this share
            of the likeliest action's probability. 0 is Double DQN, and 1 clones the mode.
        gamma: The discount factor.
        hidden: The widths of the hidden layers, of the Q-network and of the clone.
        layer_norm: Normalise each hidden layer.
        learning_rate: Adam's step size.
        batch_size: Transitions in each update.
        updates: Adam steps.
        target_period: Updates between refreshes of the target network.
        checkpoints: How many copies of the networks are kept, evenly spaced.

    Example:
        >>> OfflineDQNSettings(threshold=2)
        Traceback (most recent call last):
        ValueError: threshold must be between 0 and 1, but got 2.
    """

    threshold: float = 0.0
    gamma: float = 0.99
    hidden: tuple[int, ...] = (32, 32)
    layer_norm: bool = False
    learning_rate: float = 3e-3
    batch_size: int = 64
    updates: int = 3000
    target_period: int = 16
    checkpoints: int = 6

    def __post_init__(self) -> None:
        _checks.fields_by_type(self)
        _checks.discount(self.gamma)
        _checks.positive("learning_rate", self.learning_rate)
        _checks.number("threshold", self.threshold, 0, 1)
        _checks.count("updates (checkpoints or more)", self.updates, self.checkpoints)


def best_allowed(q: Tensor, logits: Tensor, threshold: float) -> Tensor:
    """The best action ``[..., 1]`` among those that the clone takes often enough."""
    relative = (logits - logits.amax(dim=-1, keepdim=True)).exp()  # equation (12.3)
    return q.masked_fill(relative < threshold, -torch.inf).argmax(dim=-1, keepdim=True)


def bcq_loss(
    online: Networks,
    target: Networks,
    clone: Networks,
    batch: list[Tensor],
    settings: OfflineDQNSettings,
) -> Tensor:
    """Each seed's squared TD error, plus its clone's cross-entropy: ``[seeds]``."""
    obs, action, reward, next_obs, terminated = batch
    with torch.no_grad():
        choice = best_allowed(online(next_obs), clone(next_obs), settings.threshold)
        y = reward + settings.gamma * (1 - terminated) * target(next_obs).gather(2, choice)[..., 0]
    taken = action.long().unsqueeze(2)
    q = online(obs).gather(2, taken)[..., 0]
    log_chance = clone(obs).log_softmax(dim=2).gather(2, taken)[..., 0]
    return ((q - y).square() - log_chance).mean(dim=1)


@dataclass(frozen=True, eq=False)
class OfflineDQNResult:
    """The outcome of :func:`train_offline_dqn`.

    Attributes:
        seeds: The seeds that were trained.
        updates: ``[checkpoints]``, the updates made before each checkpoint.
        diverged: ``[seeds]``. All false unless ``allow_divergence`` was set.
        settings: The settings that were used.

    Example:
        >>> log = Transitions(obs=[[0]], action=[0], reward=[1], next_obs=[[0]], terminated=[True])
        >>> brief = OfflineDQNSettings(updates=6, checkpoints=3)
        >>> result = train_offline_dqn(log, n_actions=2, seeds=[7], settings=brief)
        >>> result.updates.tolist(), result.values(7, log.obs, checkpoint=0).shape
        ([2, 4, 6], (1,))
    """

    seeds: tuple[int, ...]
    updates: Array
    diverged: Array
    settings: OfflineDQNSettings
    _means: Array = field(repr=False)
    _spreads: Array = field(repr=False)
    _saved: list[tuple[Networks, Networks]] = field(repr=False)

    def policy(self, seed: int, checkpoint: int = -1) -> Policy:
        """One seed's policy: the best allowed action."""
        choose = self._chooser(seed, checkpoint)
        return lambda obs, rng: choose(obs)[0]

    def values(self, seed: int, obs: ArrayLike, checkpoint: int = -1) -> Array:
        """What one seed's network expects ``[n]`` from its policy, given ``obs [n, size]``."""
        return self._chooser(seed, checkpoint)(obs)[1]

    def _chooser(self, seed: int, checkpoint: int) -> Callable[[ArrayLike], tuple[Array, Array]]:
        """From observations to one seed's actions, and their values."""
        member = _checks.position_of_seed(seed, self.seeds)
        online, clone = (stack.member(member) for stack in at_checkpoint(self._saved, checkpoint))
        mean, spread = self._means[member], self._spreads[member]

        def choose(obs: ArrayLike) -> tuple[Array, Array]:
            seen = standardise(obs, mean, spread, online.weights[0].device)
            q = online(seen)[0]
            choice = best_allowed(q, clone(seen)[0], self.settings.threshold)
            return choice[:, 0].cpu().numpy(), q.gather(1, choice)[:, 0].cpu().numpy()

        return choose


def train_offline_dqn(
    data: Transitions | Sequence[Transitions],
    *,
    n_actions: int,
    seeds: Iterable[int] = range(8),
    device: str | torch.device = "auto",
    settings: OfflineDQNSettings | None = None,
    progress: bool = False,
    allow_divergence: bool = False,
) -> OfflineDQNResult:
    """Train one Double DQN per seed on a fixed log. With a ``threshold``, this is discrete BCQ.

    Args:
        data: One log for all seeds, or one for each. Observations are a matrix.
        n_actions: The number of actions.
        seeds: Each fixes one run's weights and minibatches.
        device: ``"cpu"``, ``"cuda"``, or ``"auto"`` for CUDA when there is a GPU.
        settings: See :class:`OfflineDQNSettings`.
        progress: Show a progress bar.
        allow_divergence: To study a failure, carry on and mark the seeds in ``diverged``.

    Raises:
        DivergenceError: If a seed's Q-values pass 100 times any possible value.
        MemoryError: At once, if the run cannot fit.

    Example:
        Action 1 pays more, but is logged a ninth as often, so BCQ's threshold rules it out.

        >>> log = Transitions(obs=[[0]] * 10, action=[0] * 9 + [1], reward=[1] * 9 + [5],
        ...                   next_obs=[[0]] * 10, terminated=[True] * 10)
        >>> for threshold in (0, 0.5):
        ...     brief = OfflineDQNSettings(threshold=threshold, updates=40, learning_rate=0.02)
        ...     result = train_offline_dqn(log, n_actions=2, seeds=[0], settings=brief)
        ...     print(result.policy(0)([[0]], np.random.default_rng(0)))
        [1]
        [0]
    """
    settings, listed = settings or OfflineDQNSettings(), _checks.seed_list(seeds)
    if not isinstance(settings, OfflineDQNSettings):
        raise TypeError("settings must be an OfflineDQNSettings.")
    space = gym.spaces.Discrete(_checks.count("n_actions", n_actions))
    logs = Logs(data, space, len(listed), choose_device(device))
    layers = [logs.obs_size, *settings.hidden, n_actions]
    _require_room(layers, len(listed), settings)
    generators = [np.random.default_rng([seed, 3]) for seed in listed]
    online, clone = (
        Networks(generators, layers, settings.layer_norm).to(logs.device) for _ in "qb"
    )
    target, parameters = deepcopy(online), [*online.parameters(), *clone.parameters()]
    optimiser = torch.optim.Adam(parameters, settings.learning_rate, fused=True)
    pauses = evenly_spaced(settings.updates, settings.checkpoints)
    limits = [
        _checks.value_limit(r, settings.gamma, settings.updates, 1) for r in logs.largest_rewards
    ]
    advice = "Raise threshold or target_period, or turn layer_norm on."
    saved, sizes = [], []
    for update in trange(1, settings.updates + 1, desc="DQN", leave=False, disable=not progress):
        batch = logs.sample(settings.batch_size, generators)
        optimiser.zero_grad()
        bcq_loss(online, target, clone, batch, settings).sum().backward()
        optimiser.step()
        if update % settings.target_period == 0:
            target.move_towards(online)
        if update in pauses:
            saved.append((deepcopy(online), deepcopy(clone)))
            sizes.append(online(batch[0]).detach().abs().amax(dim=(1, 2)).cpu().numpy())
            diverged = check_divergence(
                "DQN", listed, sizes, limits, advice, allowed=allow_divergence
            )
    return OfflineDQNResult(
        tuple(listed), np.array(pauses), diverged, settings, logs.means, logs.spreads, saved
    )


def _require_room(layers: list[int], seeds: int, settings: OfflineDQNSettings) -> None:
    weights = sum(inputs * outputs for inputs, outputs in pairwise(layers))
    # Two networks, each with its gradient, Adam's two averages, and a copy at each checkpoint.
    numbers = 2 * (weights * (4 + settings.checkpoints) + settings.batch_size * sum(layers))
    advice = "Use fewer seeds, or lower hidden, batch_size or checkpoints."
    _memory.require("This run", 4 * seeds * numbers, advice)
