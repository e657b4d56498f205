"""Stochastic gradient descent on the squared distance to observed returns."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rlcourse import _streams
from rlcourse.features import Features
from rlcourse.linear.td import TDResult, linear_td
from rlcourse.transitions import Transitions


def gradient_monte_carlo(
    runs: Transitions | Sequence[Transitions],
    features: Features,
    gamma: float,
    step_size: float | Callable[[int], float],
    *,
    record_every: int = 100,
) -> TDResult:
    """Move the weights towards each step's return, in order. Several runs advance together.

    Episodes that do not terminate have no return, and are left out. Every run then stops at the
    length of the shortest. The arguments are those of :func:`linear_td`.

    Example:
        The returns are 2 and 4, and each state's weight moves half way to its own.

        >>> from rlcourse.features import one_hot
        >>> run = Transitions(obs=[0, 1], action=[0, 0], reward=[0, 4], next_obs=[1, 0],
        ...                   terminated=[False, True])
        >>> gradient_monte_carlo(run, one_hot(2), gamma=0.5, step_size=0.5).weights.tolist()
        [[1.0, 2.0]]
    """
    finished = [run.finished_episodes() for run in _streams.run_list(runs)]
    length = min(map(len, finished))
    # With the whole return as its reward and nothing to follow, a step's target is that return.
    examples = [
        replace(run, reward=run.returns_to_go(gamma), terminated=np.ones(len(run)))[:length]
        for run in finished
    ]
    return linear_td(examples, features, gamma, step_size, record_every=record_every)
