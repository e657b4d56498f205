"""Move every seed in this process, so that a notebook meets new luck with no line of it changed."""

import numpy as np
import sklearn.utils
from gymnasium.utils import seeding

STRIDE = 100_003  # far beyond the seeds that the book reports, or was tuned on


def moved(seed, offset):
    if isinstance(seed, np.random.SeedSequence):
        return np.random.SeedSequence(moved(seed.entropy, offset), spawn_key=seed.spawn_key)
    if isinstance(seed, list | tuple):
        return [moved(seed[0], offset), *seed[1:]]
    if isinstance(seed, int | np.integer):
        return int(seed) + offset
    return seed  # a generator, which was moved when it was made, or None


def shift(times):
    """Call this before importing scikit-learn's models, which copy a name that it patches."""

    def patch(module, name, limit=None):
        make = getattr(module, name)

        def shifted(seed=None):
            seed = moved(seed, times * STRIDE)
            return make(seed % limit if limit and isinstance(seed, int) else seed)

        setattr(module, name, shifted)

    patch(np.random, "default_rng")
    patch(seeding, "np_random")
    patch(sklearn.utils, "check_random_state", limit=2**32)
