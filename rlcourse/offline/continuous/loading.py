"""Open a file that ``Policies.save`` wrote."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlcourse.deep.device import choose_device
from rlcourse.deep.saved import opening
from rlcourse.offline.continuous.actor_critic import ActorCritic
from rlcourse.offline.continuous.bcq import BCQ
from rlcourse.offline.continuous.bear import BEAR
from rlcourse.offline.continuous.cloning import Cloning
from rlcourse.offline.continuous.emaq import EMaQ
from rlcourse.offline.continuous.mbs import MBS
from rlcourse.offline.continuous.policies import FORMAT_VERSION, Policies, Units

METHODS = {method.name: method for method in (ActorCritic, BCQ, BEAR, Cloning, EMaQ, MBS)}


def load_policies(path: str | Path, device: str | torch.device = "auto") -> Policies:
    """The saved policies, on any device. Nothing in the file is run as code.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from gymnasium.spaces import Box
        >>> from rlcourse import Transitions
        >>> from rlcourse.offline.continuous import BCQSettings, train_bcq
        >>> log = Transitions(obs=[0], action=[0.5], reward=[1], next_obs=[0], terminated=[True])
        >>> trained = train_bcq(log, Box(-1, 1), seeds=[3, 4], settings=BCQSettings(updates=2))
        >>> with TemporaryDirectory() as folder:
        ...     trained.save(f"{folder}/bcq.pt")
        ...     loaded = load_policies(f"{folder}/bcq.pt")
        >>> loaded.seeds, loaded.settings == trained.settings
        ((3, 4), True)
    """
    chosen = str(choose_device(device))
    with opening(Path(path), "a file of policies", FORMAT_VERSION) as saved:
        method = METHODS[saved["method"]]
        stored: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in saved["settings"].items()
        }
        units = Units(**{name: tensor.numpy().copy() for name, tensor in saved["units"].items()})
        states = [{k: v.clone() for k, v in state.items()} for state in saved["checkpoints"]]
        seeds, diverged = tuple(saved["seeds"]), np.array(saved["diverged"])
        policies = Policies(
            seeds, method.settings_type(**stored), diverged, chosen, method, units, states
        )
        policies._agent(seeds[0])  # the weights must fit the settings
    return policies
