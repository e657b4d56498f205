"""A log, as it was understood."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field

from rlcourse._types import Array
from rlcourse.transitions import Transitions


@dataclass(frozen=True, eq=False, kw_only=True)
class Log:
    """Logged experience, with the user's own names and an account of how it was read.

    Attributes:
        transitions: Grouped by episode, in time order. Discrete states and actions are indices
            ``[n]`` into their labels, and continuous ones are floats ``[n, size]``. Each episode's
            last row, and no other, is terminated or truncated.
        episode: ``[n]``, counting 0, 1, ...
        state_labels: The user's label for each state index, or None if states are continuous.
        action_labels: The same for actions.
        state_columns: A name for each number of a continuous state, or the columns of a label.
        action_columns: The same for actions.
        action_probability: ``[n]``, the chance that the behaviour policy gave the action it took.
        action_probabilities: ``[n, A]``, the chance that it gave each action.
        warnings: What the reader had to assume, and what looks wrong.
        columns: What each column or array of the source was taken for.
        left_out: The rows and columns of the source that are not in ``transitions``, and why.

    Example:
        >>> from rlcourse.data import read
        >>> log = read({"obs": ["new", "worn", "new"], "act": ["run", "fix", "fix"],
        ...             "reward": [1, 0, 0], "done": [False, True, True]})
        >>> log.episode.tolist(), log.action_labels, log.transitions.action.tolist()
        ([0, 0, 1], ('fix', 'run'), [1, 0, 0])
        >>> log.columns["act"]
        'action (discrete, 2 labels)'
    """

    transitions: Transitions
    episode: Array
    state_labels: tuple[str, ...] | None = None
    action_labels: tuple[str, ...] | None = None
    state_columns: tuple[str, ...] = ("state",)
    action_columns: tuple[str, ...] = ("action",)
    action_probability: Array | None = None
    action_probabilities: Array | None = None
    warnings: tuple[str, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()


class LogWarning(UserWarning):
    """A log was read on an assumption, or something in it looks wrong.

    Example:
        >>> import warnings
        >>> from rlcourse.data import load
        >>> no_flags = {"state": [0], "action": [1], "reward": [5], "next_state": [1]}
        >>> with warnings.catch_warnings(action="error", category=LogWarning):  # accept no guess
        ...     load(no_flags)  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        rlcourse.data.log.LogWarning: No row ends an episode with a flag, ...
    """


def issue_warnings(log: Log) -> None:
    """For a function that reads a log on behalf of its caller, who would not see them otherwise."""
    for warning in log.warnings:
        warnings.warn(warning, LogWarning, stacklevel=3)
