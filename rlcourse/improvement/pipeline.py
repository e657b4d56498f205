"""From a log to a decision."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rlcourse import _checks, _memory, data
from rlcourse._types import Array
from rlcourse.data.log import issue_warnings
from rlcourse.improvement import discrete, outputs
from rlcourse.improvement.candidates import CLONING
from rlcourse.improvement.decision import Decision
from rlcourse.improvement.episodes import Plausible
from rlcourse.improvement.verdicts import judge
from rlcourse.offline.importance import episode_layout
from rlcourse.transitions import Transitions


def improve(
    log: Any,
    *,
    gamma: float,
    out: str | Path | None = None,
    overwrite: bool = False,
    seed: int = 0,
    updates: int | None = None,
    device: str = "auto",
) -> Decision:
    """Choose a policy on two thirds of a log's episodes, and judge it on the rest.

    Args:
        log: A ``Log``, ``Transitions`` in the order of their episodes, or anything that
            :func:`rlcourse.data.read` takes, whose warnings are then issued.
        gamma: The discount factor.
        out: A folder for the report, the policy and the summary. By default nothing is written.
        overwrite: Replace the output of an earlier run in that folder.
        seed: Fixes the split and the resamples. Trying several until one says ``better`` voids
            the verdict.
        updates: With continuous actions, the gradient steps for each method.
        device: With continuous actions, where the networks train.

    Raises:
        FileExistsError: If ``out`` holds earlier output. This is checked before any work.

    Example:
        >>> log = {"state": ["worn"] * 90, "action": ["run", "fix"] * 45, "reward": [0, 1] * 45,
        ...        "done": [True] * 90}
        >>> decision = improve(log, gamma=0.9)
        >>> decision.verdict, decision.policy(["worn"], np.random.default_rng(0)).tolist()
        ('better', ['fix'])
    """
    gamma, seed = _checks.discount(gamma), _checks.count("seed", seed, low=0)
    if out is not None:
        outputs.check_folder(out := Path(out).expanduser(), overwrite)
    if isinstance(log, Transitions):
        log = _as_log(log)
    elif not isinstance(log, data.Log):
        issue_warnings(log := data.read(log))
    if log.action_labels is None:
        from rlcourse.improvement import continuous  # needs torch

        found = continuous.propose(log, gamma, seed, updates, device)
    else:
        found = discrete.propose(log, log.action_labels, gamma, seed)
    absurd = Plausible.of(log.transitions, gamma).absurd
    verdict, reason = judge(found.evidence, found.chosen == CLONING, absurd)
    decision = Decision(
        **vars(found), verdict=verdict, reason=reason, log=log, gamma=gamma, seed=seed
    )
    if out is not None:
        outputs.write(decision, out, overwrite)
    return decision


def _as_log(source: Transitions) -> data.Log:
    """A vector of integers holds indices, and each is its own label."""
    cut = np.append(source.truncated[:-1], ~source.terminated[-1])
    both = np.concatenate([source.obs, source.next_obs])
    (states, state_labels, state_columns), (actions, action_labels, action_columns) = (
        _named(name, values) for name, values in [("state", both), ("action", source.action)]
    )
    obs, next_obs = np.split(states, 2)
    steps = replace(source, obs=obs, action=actions, next_obs=next_obs, truncated=cut)
    return data.Log(
        transitions=steps,
        episode=episode_layout(steps)[0],
        state_labels=state_labels,
        action_labels=action_labels,
        state_columns=state_columns,
        action_columns=action_columns,
    )


def _named(name: str, values: Array) -> tuple[Array, tuple[str, ...] | None, tuple[str, ...]]:
    """The values, their labels if they are discrete, and their columns' names."""
    if values.ndim > 1 or values.dtype.kind == "f":
        rows = values.reshape(len(values), -1).astype(float)
        return rows, None, tuple(f"{name}_{i}" for i in range(rows.shape[1]))
    low, high = min(int(values.min()), 0), int(values.max())
    _memory.require(f"{high:,} {name}s", 500 * (high - low), f"Number the {name}s from 0.")
    return values.astype(int) - low, tuple(map(str, range(low, high + 1))), (name,)
