"""Problems with known answers, and ways to gather experience.

A *policy* here is a function ``policy(observations, rng)`` that returns one action per row.
A *task* is a Gymnasium id, or a function that builds a new environment. Discrete actions are
always numbered from 0, wherever the environment's own space starts.
"""

from rlcourse.envs.classics import baird, boyan_chain, ring
from rlcourse.envs.controllers import medium_hopper, swing_up
from rlcourse.envs.games import atari, minatar
from rlcourse.envs.grid import slippery_grid
from rlcourse.envs.mountain_car import NoisyMountainCar, pump, pumping_returns
from rlcourse.envs.policies import epsilon_greedy, random_policy, table_policy
from rlcourse.envs.probes import Probe
from rlcourse.envs.problems import (
    LoggedProblem,
    chain_walk,
    combination_lock,
    corridor,
    random_maze,
    random_mdp,
    rare_transition,
)
from rlcourse.envs.rollouts import Episodes, collect, evaluate, sample_anywhere
from rlcourse.envs.sampling import sample_episodes, sample_pairs, sample_walks
from rlcourse.envs.sepsis import icu_sepsis

__all__ = [
    "Episodes",
    "LoggedProblem",
    "NoisyMountainCar",
    "Probe",
    "atari",
    "baird",
    "boyan_chain",
    "chain_walk",
    "collect",
    "combination_lock",
    "corridor",
    "epsilon_greedy",
    "evaluate",
    "icu_sepsis",
    "medium_hopper",
    "minatar",
    "pump",
    "pumping_returns",
    "random_maze",
    "random_mdp",
    "random_policy",
    "rare_transition",
    "ring",
    "sample_anywhere",
    "sample_episodes",
    "sample_pairs",
    "sample_walks",
    "slippery_grid",
    "swing_up",
    "table_policy",
]
