"""Estimate a policy's values by watching it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rlcourse import _checks, _memory, _streams
from rlcourse._types import Array
from rlcourse.transitions import Transitions

#: A constant, or a function of visit counts, which start at 1.
Schedule = float | Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class TableResult:
    """The outcome of :func:`td_zero`.

    Attributes:
        table: ``[runs, S]``, after the last step.
        steps: ``[records]``, the steps taken at each record, from 0.
        path: ``[runs, records, S]``, the table at each record.

    Example:
        >>> run = Transitions(obs=[0, 0], action=[0, 0], reward=[4, 4], next_obs=[0, 0],
        ...                   terminated=[True, True])
        >>> result = td_zero(run, n_states=1, gamma=1.0, step_size=0.5, record_every=1)
        >>> result.steps.tolist(), result.path[0, :, 0].tolist()
        ([0, 1, 2], [0.0, 2.0, 3.0])
    """

    table: Array
    steps: Array
    path: Array


def monte_carlo(data: Transitions, *, n_states: int, gamma: float) -> Array:
    """Each state's mean return ``[S]`` after its first visit in an episode, or 0 if it has none.

    The rows must be in time order. Episodes that do not terminate have no return, and are left out.

    Example:
        Two episodes: state 0 and then 1, which pays 4; and state 1 alone, which pays 2.

        >>> data = Transitions(obs=[0, 1, 1], action=[0, 0, 0], reward=[0, 4, 2],
        ...                    next_obs=[1, 0, 0], terminated=[False, True, True])
        >>> monte_carlo(data, n_states=2, gamma=1.0).tolist()
        [4.0, 3.0]
    """
    if not isinstance(data, Transitions):
        raise TypeError(f"data must be a Transitions, but got {type(data).__name__}.")
    finished = data.finished_episodes()
    episode = np.cumsum(finished.terminated) - finished.terminated
    states = _state_indices(finished, n_states)
    _, first = np.unique(episode * n_states + states, return_index=True)
    totals = np.bincount(states[first], finished.returns_to_go(gamma)[first], n_states)
    return totals / np.bincount(states[first], minlength=n_states).clip(min=1)


def _state_indices(data: Transitions, n_states: int) -> Array:
    size = _checks.count("n_states", n_states)
    _memory.require(f"A table of {size:,} states", 24 * size, "Number only the states that occur.")
    return _checks.indices("obs", data.obs, size, "n_states")


def td_zero(
    runs: Transitions | Sequence[Transitions],
    *,
    n_states: int,
    gamma: float,
    step_size: Schedule,
    record_every: int = 100,
) -> TableResult:
    """Apply TD(0) to each transition in order, starting from zero. Several runs advance together.

    Args:
        runs: One stream of experience, or several of the same length.
        n_states: The number of states.
        gamma: The discount factor.
        step_size: In (0, 1]: a constant, or a function of how often the state has been updated.
        record_every: Steps between records of the table.

    Example:
        State 1 moves half way to its reward of 4, and then state 0 half way to state 1.

        >>> run = Transitions(obs=[1, 0], action=[0, 0], reward=[4, 0], next_obs=[0, 1],
        ...                   terminated=[True, False])
        >>> td_zero(run, n_states=2, gamma=1.0, step_size=0.5).table.tolist()
        [[1.0, 2.0]]
    """
    runs = _streams.equal_runs(runs, n_states=n_states)
    alpha = tabulate("step_size", step_size, len(runs[0]))
    steps = _streams.record_steps(len(runs[0]), record_every, len(runs) * n_states)
    gamma, run, pauses = _checks.discount(gamma), np.arange(len(runs)), set(steps.tolist())
    values, visits = np.zeros((len(runs), n_states)), np.zeros((len(runs), n_states), dtype=int)
    path = [values.copy()]
    columns = _streams.time_first(runs, "obs", "reward", "next_obs", "terminated")
    for t, (state, reward, next_state, terminated) in enumerate(zip(*columns, strict=True)):
        here = run, state
        visits[here] += 1
        target = reward + gamma * ~terminated * values[run, next_state]
        values[here] += alpha[visits[here]] * (target - values[here])  # equation (2.4)
        if t + 1 in pauses:
            path.append(values.copy())
    return TableResult(values, steps, np.stack(path, axis=1))


def tabulate(name: str, schedule: Schedule, largest_count: int) -> Array:
    """A schedule's value at every count, so that it is checked once and then only looked up."""
    counts = np.arange(1.0, largest_count + 1)
    values = _checks.finite(name, schedule(counts) if callable(schedule) else schedule)
    if values.shape not in [(), counts.shape] or values.min() < 0 or values.max() > 1:
        raise ValueError(
            f"{name} must lie between 0 and 1: a number, or a function that maps an array of "
            "counts to an array, such as lambda n: n**-0.7."
        )
    if name == "step_size" and values.max() == 0:
        raise ValueError("step_size must be positive.")
    return np.concatenate([[0], np.broadcast_to(values, counts.shape)])
