"""A problem that can be far too large for a dense table."""

import numpy as np

from rlcourse import _checks, _memory
from rlcourse.mdp import FiniteMDP


def slippery_grid(height: int, width: int, gamma: float = 0.99, slip: float = 0.2) -> FiniteMDP:
    """A sparse MDP: walk from the first corner of a grid to the last, at a cost of 1 a step.

    The state is ``row * width + column``. Actions 0 to 3 go up, right, down and left, but with
    probability ``slip`` a move veers to one side or the other. A move into a wall stays put. The
    last corner is free, and any step from it stays there and ends the episode.

    Example:
        Without slips or a discount, a cell is worth minus its distance from the last corner.

        >>> from rlcourse.planning import value_iteration
        >>> value_iteration(slippery_grid(2, 3, gamma=1, slip=0)).values.reshape(2, 3).tolist()
        [[-3.0, -2.0, -1.0], [-2.0, -1.0, 0.0]]
    """
    from scipy import sparse

    n = _checks.count("height", height) * _checks.count("width", width)
    slip = _checks.number("slip", slip, 0, 1)
    _memory.require(f"A grid of {n:,} states", 800 * n, "Lower height or width.")
    states = np.arange(n, dtype=np.int32 if 12 * n < 2**31 else np.int64)
    cells = np.pad(states.reshape(height, width), 1, mode="edge")
    sides = cells[:-2, 1:-1], cells[1:-1, 2:], cells[2:, 1:-1], cells[1:-1, :-2]
    neighbours = np.stack(sides, axis=2).reshape(n, 4)
    neighbours[-1] = n - 1
    landings = neighbours[:, [[3, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 0]]].ravel()
    chances = np.tile([slip / 2, 1 - slip, slip / 2], 4 * n)
    row_starts = np.arange(0, 12 * n + 1, 3, dtype=states.dtype)
    transitions = sparse.csr_array((chances, landings, row_starts), shape=(4 * n, n))
    at_goal = np.broadcast_to((states == n - 1)[:, None], (n, 4))
    return FiniteMDP(transitions, at_goal - 1.0, gamma, ends=at_goal, start=states == 0)
