"""Three famous small problems for TD learning."""

import numpy as np

from rlcourse._types import Array
from rlcourse.envs.problems import LoggedProblem
from rlcourse.mdp import FiniteMDP


def boyan_chain() -> FiniteMDP:
    """The chain of Boyan (2002): from state 12, fall by one or two at a time until state 0.

    A step costs 3, but the one from state 1 costs 2. With gamma = 1, state ``s`` is worth ``-2 s``.

    Example:
        >>> from rlcourse.planning import evaluate_policy
        >>> evaluate_policy(boyan_chain(), [0] * 13)[[1, 2, 12]].round(6).tolist()
        [-2.0, -4.0, -24.0]
    """
    states = np.arange(13)
    moves = (np.eye(13)[(states - 1).clip(min=0)] + np.eye(13)[(states - 2).clip(min=0)]) / 2
    rewards = np.array([0, -2] + [-3] * 11)
    ends = np.broadcast_to(states == 0, (13, 1, 13))
    return FiniteMDP(moves[:, None], rewards[:, None], 1.0, ends=ends, start=states == 12)


def baird(gamma: float = 0.99) -> tuple[LoggedProblem, Array]:
    """The star of Baird (1995), as Sutton and Barto (2018) give it, and its features ``[7, 8]``.

    Nothing pays. Action 0 goes to the last state, and action 1 to any of the other six. The
    behaviour takes action 0 one time in seven, and so visits all states equally.

    Example:
        Evaluate action 0 on the behaviour's states, and no step size is stable.

        >>> from rlcourse.bounds import stable_step
        >>> from rlcourse.linear import td_system
        >>> star, features = baird()
        >>> stable_step(td_system(star.mdp, [0] * 7, features, weighting=[1 / 7] * 7)[0])
        0.0
    """
    transitions, features = np.zeros((7, 2, 7)), np.zeros((7, 8))
    transitions[:, 0, 6], transitions[:, 1, :6] = 1, 1 / 6
    features[range(6), range(6)], features[:6, 7], features[6, 6:] = 2, 1, (1, 2)
    mdp = FiniteMDP(transitions, np.zeros((7, 2)), gamma)
    return LoggedProblem(mdp, np.tile([1 / 7, 6 / 7], (7, 1))), features


def ring(gamma: float = 0.9) -> FiniteMDP:
    """Three states and no rewards. Each step stays put or moves back by one, with equal chances.

    Example:
        >>> ring().transitions[:, 0].tolist()
        [[0.5, 0.0, 0.5], [0.5, 0.5, 0.0], [0.0, 0.5, 0.5]]
    """
    moves = (np.eye(3) + np.roll(np.eye(3), -1, axis=1)) / 2
    return FiniteMDP(moves[:, None], np.zeros((3, 1)), gamma)
