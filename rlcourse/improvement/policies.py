"""The policies that ``improve`` returns, and their file: JSON, with no pickle."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlcourse import _checks
from rlcourse._files import write_atomically
from rlcourse._types import Array
from rlcourse.envs.policies import draw
from rlcourse.improvement.cells import Cells

FORMAT_VERSION = 1
POLICY_FILE, NETWORK_FILE = "policy.json", "policy.pt"


@dataclass(frozen=True, eq=False)
class TablePolicy:
    """A policy over discrete actions. Call it with states and a generator to draw actions.

    Attributes:
        table: ``[S, A]``, with a row for each state label or cell.
        action_labels: The log's name for each column.
        states: The log's name for each row, or the cells of a continuous state.
        state_columns: The log's columns that make up a state.

    Example:
        >>> table = np.array([[1.0, 0.0], [0.25, 0.75]])
        >>> policy = TablePolicy(table, ("run", "fix"), ("good", "worn"), ("condition",))
        >>> policy.probabilities(["worn"]).tolist()
        [[0.25, 0.75]]
        >>> policy(["good", "good"], np.random.default_rng(0)).tolist()
        ['run', 'run']
    """

    table: Array
    action_labels: tuple[str, ...]
    states: tuple[str, ...] | Cells
    state_columns: tuple[str, ...]

    def probabilities(self, states: ArrayLike | Sequence[str]) -> Array:
        """``[n, A]``, for a list of labels or for rows of numbers ``[n, d]``."""
        if isinstance(self.states, Cells):
            return self.table[self.states(_rows(states, len(self.states.scale)))]
        if np.ndim(states) != 1:
            raise ValueError(f"states must be a list of labels, such as [{self.states[0]!r}].")
        try:
            return self.table[[self._row_of[str(state)] for state in np.asarray(states)]]
        except KeyError as error:
            raise ValueError(
                f"The log has no state {error}, so the policy has no advice."
            ) from None

    def __call__(self, states: ArrayLike | Sequence[str], rng: np.random.Generator) -> Array:
        """An action's label ``[n]`` for each state. They are integers if all the labels are."""
        totals, labels = self.probabilities(states).cumsum(axis=1), self.action_labels
        whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels)
        return np.array(labels, int if whole else str)[draw(totals, rng.random(len(totals)))]

    def describe(self, row: int) -> str:
        """A state's label, or the centre of a cell."""
        if not isinstance(self.states, Cells):
            return self.states[row]
        centre = self.states.centres[row]
        parts = [f"{name} {x:.3g}" for name, x in zip(self.state_columns, centre[:6], strict=False)]
        return "near " + ", ".join(parts) + ", …" * (len(centre) > 6)

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return {self.describe(row): row for row in range(len(self.table))}


@dataclass(frozen=True, eq=False)
class NetworkPolicy:
    """A policy over continuous actions. Call it with states and a generator to draw actions.

    Attributes:
        networks: What a method of :mod:`rlcourse.offline.continuous` trained.
        seed: The seed that they were trained with.
        state_columns: The log's columns that make up a state.
        action_columns: The same for an action.
        state_labels: If states are discrete, their labels. The networks see one-hot rows.
    """

    networks: Any
    seed: int
    state_columns: tuple[str, ...]
    action_columns: tuple[str, ...]
    state_labels: tuple[str, ...] | None = None

    def __call__(self, states: ArrayLike | Sequence[str], rng: np.random.Generator) -> Array:
        """An action ``[n, size]`` for each state."""
        if self.state_labels is None:
            return self.networks.policy(self.seed)(_rows(states, len(self.state_columns)), rng)
        one_hot = TablePolicy(np.eye(len(self.state_labels)), (), self.state_labels, ())
        return self.networks.policy(self.seed)(one_hot.probabilities(states), rng)


def save_policy(policy: TablePolicy | NetworkPolicy, folder: Path) -> None:
    """Write ``policy.json``, and any networks' ``policy.pt``, over those in ``folder``."""
    content: dict[str, object]
    if isinstance(policy, NetworkPolicy):
        policy.networks.save(folder / NETWORK_FILE)
        kind, content = "network", {"seed": policy.seed, "action_columns": policy.action_columns}
        content["state_labels"] = policy.state_labels
    else:
        content = {"table": policy.table.tolist(), "action_labels": policy.action_labels}
        if isinstance(policy.states, Cells):
            kind = "cells"
            content |= {name: array.tolist() for name, array in vars(policy.states).items()}
        else:
            kind, content["state_labels"] = "table", policy.states
    header = {"format_version": FORMAT_VERSION, "kind": kind, "state_columns": policy.state_columns}
    write_atomically(folder / POLICY_FILE, json.dumps(header | content) + "\n")


def load_policy(path: str | Path) -> TablePolicy | NetworkPolicy:
    """Read back a policy, from the folder that ``improve`` wrote or from its ``policy.json``.

    Example:
        >>> import tempfile
        >>> from rlcourse.improvement import improve
        >>> log = {"state": ["worn"], "action": ["fix"], "reward": [1], "done": [True]}
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     decision = improve(log, gamma=0.9, out=folder)
        ...     policy = load_policy(folder)
        >>> policy(["worn"], np.random.default_rng(0)).tolist()
        ['fix']
    """
    path = Path(path).expanduser()
    file = path / POLICY_FILE if path.is_dir() else path
    try:
        content = json.loads(file.read_bytes())
        version = content["format_version"]
        if version == FORMAT_VERSION:
            return _read(content, file.parent)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{file} is damaged, or is not a {POLICY_FILE}: {error!r}") from None
    raise ValueError(
        f"{file} has format version {version!r}, but this rlcourse reads version "
        f"{FORMAT_VERSION}. Upgrade the package."
    )


def _read(content: dict[str, Any], folder: Path) -> TablePolicy | NetworkPolicy:
    columns, labels = tuple(content["state_columns"]), tuple(content.get("state_labels") or ())
    if content["kind"] == "network":
        from rlcourse.offline.continuous import load_policies  # needs torch

        networks, actions = load_policies(folder / NETWORK_FILE), tuple(content["action_columns"])
        return NetworkPolicy(networks, content["seed"], columns, actions, labels or None)
    actions = tuple(content["action_labels"])
    shape = (
        len(content[{"table": "state_labels", "cells": "centres"}[content["kind"]]]),
        len(actions),
    )
    table = _checks.finite("table", content["table"], shape)
    _checks.probabilities("table", table)
    if content["kind"] == "table":
        return TablePolicy(table, actions, labels, columns)
    scale = _checks.finite("scale", content["scale"], (len(columns),))
    centres = _checks.finite("centres", content["centres"], (len(table), len(scale)))
    return TablePolicy(table, actions, Cells(centres, scale), columns)


def _rows(states: ArrayLike | Sequence[str], size: int) -> Array:
    points = _checks.finite("states", states)
    if points.ndim == 0 or points.size != len(points) * size:
        raise ValueError(f"states must have shape (n, {size}), but has shape {points.shape}.")
    return points.reshape(-1, size)
