"""What the training loops share: when they pause, what they keep, and the test of divergence."""

from collections.abc import Sequence
from numbers import Integral
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from rlcourse._types import Array
from rlcourse.errors import DivergenceError

Kept = TypeVar("Kept")


def evenly_spaced(total: int, checkpoints: int) -> list[int]:
    """How much of ``total`` is done at each checkpoint. The last is at the end."""
    return [k * total // checkpoints for k in range(1, checkpoints + 1)]


def at_checkpoint(kept: Sequence[Kept], checkpoint: int) -> Kept:
    """What was kept at one checkpoint. A negative one counts from the end."""
    if not (isinstance(checkpoint, Integral) and -len(kept) <= checkpoint < len(kept)):
        raise ValueError(
            f"checkpoint must be a whole number from {-len(kept)} to {len(kept) - 1}, "
            f"but got {checkpoint!r}."
        )
    return kept[checkpoint]


def check_divergence(
    method: str,
    seeds: Sequence[int],
    sizes: ArrayLike,
    limits: ArrayLike,
    advice: str,
    *,
    allowed: bool,
) -> Array:
    """Which seeds' ``sizes [checks, seeds]`` have ever been NaN, or past ``limits [seeds]``.

    Raises:
        DivergenceError: If any have, and that is not ``allowed``.
    """
    seen = np.asarray(sizes)
    diverged = ~(seen.max(axis=0) <= limits)
    if diverged.any() and not allowed:
        raise DivergenceError(
            f"{method} diverged for seeds {np.array(seeds)[diverged].tolist()}: Q reached "
            f"{seen[:, diverged].max():.3g}, far beyond any possible return. {advice}",
            seen.max(axis=1),
        )
    return diverged
