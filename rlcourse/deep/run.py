"""Everything that one training run holds, and that a checkpoint must keep."""

import math
from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from rlcourse import _memory
from rlcourse._types import Task
from rlcourse.deep.actors import Actors
from rlcourse.deep.fast import Learner
from rlcourse.deep.hosted import Hosted
from rlcourse.deep.priorities import PrioritisedReplay
from rlcourse.deep.q_networks import QNetworks, count_weights, layout
from rlcourse.deep.replay import Replay
from rlcourse.deep.settings import DQNSettings


def streams(seeds: Sequence[int], *purpose: int) -> list[np.random.Generator]:
    """A generator for each seed. Each purpose has its own, so that none disturbs another."""
    return [np.random.default_rng(np.random.SeedSequence(s, spawn_key=purpose)) for s in seeds]


class Run:
    """A run that has done ``done`` rounds. The records have a column for each checkpoint."""

    def __init__(
        self,
        task: Task,
        seeds: Sequence[int],
        settings: DQNSettings,
        device: torch.device,
        graphs: bool = True,
    ) -> None:
        generators, steps = streams(seeds, 0), settings.rounds * settings.steps_per_round
        _memory.require("The copies", 500 * len(seeds) * settings.copies, "Lower copies.")
        self.actors = Actors(task, settings.copies, generators, settings, device, memory=steps)
        envs, self.settings = self.actors.envs, settings
        try:
            _require_room(self.actors, settings, device)
            online = QNetworks(generators, envs.frame_shape, envs.n_actions, settings)
            self.online = online.to(device)
        except BaseException:
            self.actors.close()
            raise
        kind = PrioritisedReplay if settings.prioritised else Replay
        self.replay, self.best = kind(envs.obs, generators, settings), deepcopy(self.online)
        graphs = graphs and device.type == "cuda"
        self.learner = Learner(self.online, self.actors, self.replay, settings, graphs)
        self.scores, self.sizes = torch.zeros(
            (2, len(seeds), settings.checkpoints), dtype=torch.float64
        )
        self.diverged, self.done = torch.zeros(len(seeds), dtype=torch.bool), 0
        self.first_size = self.largest_q() + 1

    def close(self) -> None:
        """Release the environments and the CUDA graphs. The tensors can still be read."""
        self.learner.close()
        self.actors.close()

    @torch.no_grad()
    def largest_q(self) -> Tensor:
        """Each seed's largest absolute Q-value, at the states in play."""
        return self.online(self.actors.obs).abs().amax(dim=(1, 2))

    def tensors(self) -> dict[str, Tensor]:
        """Every tensor that the future of the run depends on. The names are a stored format."""
        owners = {
            "run": self,
            "learner": self.learner,
            "actors": self.actors,
            "actors.luck": self.actors.luck,
            "envs": self.actors.envs,
            "replay": self.replay,
            "replay.luck": self.replay.luck,
        }
        found = {f"best.{name}": value for name, value in self.best.state_dict().items()}
        for prefix, owner in owners.items():
            for name, value in vars(owner).items():
                if isinstance(value, Tensor) and not name.startswith("_"):
                    found[f"{prefix}.{name}"] = value
        return found

    def resume_at(self, done: int) -> None:
        """Set what is not a tensor, once the tensors have been loaded."""
        self.done = done
        self.learner.updates = sum(map(self.settings.updates_after, range(done)))
        if isinstance(self.actors.envs, Hosted) and done < self.settings.rounds:
            self.actors.envs.catch_up()


def _require_room(actors: Actors, settings: DQNSettings, device: torch.device) -> None:
    envs, seeds = actors.envs, len(actors.obs)
    replay = Replay.bytes_needed(seeds, actors.frame_size * envs.obs.element_size(), settings)
    # Two networks, the best so far, the gradient, Adam's two averages, and room to set them up.
    networks = 8 * 4 * seeds * count_weights(envs.frame_shape, envs.n_actions, settings)
    kernels, sizes = layout(envs.frame_shape, envs.n_actions, settings)
    units = sum(sizes) + sum((inputs + filters) * places for inputs, filters, places in kernels)
    batches = 3 * 4 * seeds * settings.batch_size * math.gcd(settings.updates_per_round, 8) * units
    limit = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else None
    advice = (
        f"The replay takes {replay / 1e9:,.1f} GB, the networks {networks / 1e9:,.1f} GB and the "
        f"minibatches {batches / 1e9:,.1f} GB. Use fewer seeds, or lower replay_size, hidden or "
        "batch_size."
    )
    _memory.require("This run", replay + networks + batches, advice, limit)
