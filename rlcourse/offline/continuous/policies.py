"""What training returns: a policy for each seed, in the task's own units."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rlcourse import _checks
from rlcourse._files import replacing
from rlcourse._types import Array, Policy
from rlcourse.deep.pauses import at_checkpoint
from rlcourse.deep.saved import storable
from rlcourse.offline.continuous.agent import Agent, Noise, Settings
from rlcourse.offline.logs import standardise

FORMAT_VERSION = 1


class Units(NamedTuple):
    """How each seed's observations and rewards were scaled, and the bounds of the actions."""

    means: Array
    spreads: Array
    reward: Array
    low: Array
    high: Array


@dataclass(frozen=True, eq=False)
class Policies:
    """The outcome of a ``train_`` function, or of :func:`load_policies`.

    Attributes:
        seeds: The seeds that were trained.
        settings: The settings that were used.
        diverged: ``[seeds]``. All false unless ``allow_divergence`` was set.
        device: Where the policies run.

    Example:
        >>> from gymnasium.spaces import Box
        >>> from rlcourse import Transitions
        >>> from rlcourse.offline.continuous import BCQSettings, train_bcq
        >>> log = Transitions(obs=[0], action=[0.5], reward=[1], next_obs=[0], terminated=[True])
        >>> trained = train_bcq(log, Box(-1, 1), seeds=[3, 4], settings=BCQSettings(updates=2))
        >>> obs, rng = np.zeros((5, 1)), np.random.default_rng(0)
        >>> trained.policy(3)(obs, rng).shape, trained.values(3, obs, rng).shape
        ((5, 1), (5,))
    """

    seeds: tuple[int, ...]
    settings: Settings
    diverged: Array
    device: str
    _method: type[Agent] = field(repr=False)
    _units: Units = field(repr=False)
    _states: list[dict[str, Tensor]] = field(repr=False)

    def policy(self, seed: int, *, checkpoint: int = -1, n_samples: int | None = None) -> Policy:
        """One seed's policy: the best of ``n_samples`` candidates, by default as in training."""
        n = _checks.count("n_samples", self.settings.n_samples if n_samples is None else n_samples)
        agent, (*_, low, high) = self._agent(seed, checkpoint), self._units

        def act(obs: Array, rng: np.random.Generator) -> Array:
            seen = self._observe(seed, obs)
            draws = agent.propose(seen, n, Noise([rng], seen.device))
            best = _scores(agent, seen, draws).argmax(dim=1) if draws.shape[2] > 1 else 0
            unit = draws[0, torch.arange(seen.shape[1]), best].cpu().numpy()
            return (low + (unit + 1) / 2 * (high - low)).clip(low, high).astype(low.dtype)

        return act

    def values(
        self, seed: int, obs: ArrayLike, rng: np.random.Generator, *, checkpoint: int = -1
    ) -> Array:
        """The discounted return ``[n]`` that one seed's critics expect from its policy."""
        agent, seen = self._agent(seed, checkpoint), self._observe(seed, obs)
        draws = agent.propose(seen, self.settings.n_samples, Noise([rng], seen.device))
        best = _scores(agent, seen, draws).amax(dim=1).cpu().numpy()
        return best * self._units.reward[self.seeds.index(seed)]

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write every seed and checkpoint to a file that :func:`load_policies` opens anywhere."""
        if Path(path).exists() and not overwrite:
            raise FileExistsError(
                f"{path} exists already. Choose another path, or pass overwrite=True."
            )
        content = {
            "format_version": FORMAT_VERSION,
            "method": self._method.name,
            "settings": storable(asdict(self.settings)),
            "seeds": list(self.seeds),
            "diverged": self.diverged.tolist(),
            "units": {name: torch.tensor(array) for name, array in self._units._asdict().items()},
            "checkpoints": self._states,
        }
        with replacing(Path(path)) as file:
            torch.save(content, file)

    def _agent(self, seed: int, checkpoint: int = -1) -> Agent:
        """An agent with one seed's weights alone."""
        member, units = _checks.position_of_seed(seed, self.seeds), self._units
        sizes = units.means.shape[1], len(units.low)
        agent = self._method([np.random.default_rng(0)], *sizes, self.settings)
        state = at_checkpoint(self._states, checkpoint)
        agent.load_state_dict({k: v.chunk(len(self.seeds))[member] for k, v in state.items()})
        return agent.requires_grad_(False).to(self.device)

    def _observe(self, seed: int, obs: ArrayLike) -> Tensor:
        member, (means, spreads, *_) = self.seeds.index(seed), self._units
        given = np.atleast_1d(obs)
        rows = given.reshape(len(given), -1)
        return standardise(rows, means[member], spreads[member], self.device)


def _scores(agent: Agent, obs: Tensor, draws: Tensor) -> Tensor:
    if not isinstance(critics := getattr(agent, "critics", None), torch.nn.Module):
        raise TypeError("A clone has no critics, so it predicts no values.")
    return critics.score(obs, draws)[0]  # type: ignore[operator]
