"""Run a policy on a Gymnasium task, to gather data or to score it."""

import math
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from rlcourse import _checks, _memory
from rlcourse._types import Array, Policy, Task
from rlcourse.envs.vector import Copies, Step
from rlcourse.transitions import Transitions

# The least that one copy of a task takes, with its share of a step's arrays.
COPY_BYTES = 100


@dataclass(frozen=True, eq=False)
class Episodes:
    """How some episodes went.

    Attributes:
        returns: ``[episodes]``, undiscounted.
        terminated: ``[episodes]``, true if the task itself ended the episode, not a time limit.

    Example:
        Cut off after five steps, the pole has not had time to fall.

        >>> from rlcourse.envs import random_policy
        >>> evaluate("CartPole-v1", random_policy(2), episodes=2, seed=0, max_steps=5)
        Episodes(returns=array([5., 5.]), terminated=array([False, False]))
    """

    returns: Array
    terminated: Array


def evaluate(
    task: Task,
    policy: Policy,
    episodes: int,
    seed: int,
    *,
    max_steps: int = 1000,
    copies: int = 100,
) -> Episodes:
    """Play ``episodes``, up to ``copies`` at a time. ``max_steps`` caps each one.

    Example:
        Random pushes do not reach the goal within the task's 200 steps.

        >>> from rlcourse.envs import random_policy
        >>> evaluate("MountainCar-v0", random_policy(3), episodes=2, seed=0).returns.tolist()
        [-200.0, -200.0]
    """
    rng, episodes = np.random.default_rng(seed), _checks.count("episodes", episodes)
    copies = min(_checks.count("copies", copies), episodes)
    size = 9 * episodes + COPY_BYTES * copies
    _memory.require(f"{episodes:,} episodes", size, "Lower episodes or copies.")
    returns = np.zeros((math.ceil(episodes / copies), copies))
    terminated = np.zeros(returns.shape, dtype=bool)
    with closing(Copies(task, copies, rng)) as envs:
        # Each copy plays one episode a round. Taking the first to finish would favour short ones.
        for round_ in range(len(returns)):
            if round_:
                envs.reset(rng)
            running = np.ones(copies, dtype=bool)
            for _ in range(_checks.count("max_steps", max_steps)):
                step = envs.step(policy(envs.obs, rng))
                returns[round_] += running * step.reward
                terminated[round_] |= running & step.terminated
                running &= ~(step.terminated | step.truncated)
                if not running.any():
                    break
    return Episodes(returns.ravel()[:episodes], terminated.ravel()[:episodes])


def collect(task: Task, policy: Policy, steps: int, seed: int, *, copies: int = 1) -> Transitions:
    """Record exactly ``steps`` transitions, shared between some ``copies`` of the task.

    The rows run copy by copy, each in time order. A copy's last row is marked truncated unless
    its episode ended there.

    Example:
        The time limit cuts the first episode at step 200, and the recording cuts the second.

        >>> from rlcourse.envs import random_policy
        >>> collect("MountainCar-v0", random_policy(3), steps=210, seed=0)
        Transitions(n=210, terminated=0, truncated=2)
    """
    steps, rng = _checks.count("steps", steps), np.random.default_rng(seed)
    copies = _checks.count("copies", copies)
    _memory.require(f"{copies:,} copies of the task", COPY_BYTES * copies, "Lower copies.")
    quota = (steps + np.arange(copies)) // copies
    taken = np.zeros(copies, dtype=int)
    blocks: list[Step] = []
    recent: list[Step] = []
    with closing(Copies(task, copies, rng)) as envs:
        # Both observations are held up to four times over while the record is put together.
        size = steps * (8 * envs.obs[0].nbytes + 60)
        _memory.require(f"{steps:,} steps of this task", size, "Lower steps.")
        while (taken < quota).any():
            if len(recent) == 1000:  # a step's small arrays take many times the room of their data
                blocks.append(_stacked(recent))
                recent.clear()
            step = envs.step(np.array(policy(envs.obs, rng)))
            keep = step.real & (taken < quota)
            taken += keep
            cut = (taken == quota) & ~step.terminated
            recent.append(step._replace(truncated=step.truncated | cut, real=keep))
    blocks.append(_stacked(recent))
    columns = dict(zip(Step._fields, zip(*blocks, strict=True), strict=True))
    keep = np.hstack(columns.pop("real"))
    return Transitions(**{name: np.hstack(parts)[keep] for name, parts in columns.items()})


def _stacked(steps: list[Step]) -> Step:
    """The same fields, each ``[copies, steps, ...]``."""
    return Step(*(np.stack(column, axis=1) for column in zip(*steps, strict=True)))


def sample_anywhere(
    task: str,
    n_states: int,
    seed: int,
    *,
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
) -> Transitions:
    """Place the simulator at uniformly random states, and try every action from each.

    The task's observation must be its ``state``, as in Mountain Car and CartPole. States are
    drawn between ``low`` and ``high``, which default to the bounds of the observation space.

    Example:
        >>> data = sample_anywhere("MountainCar-v0", n_states=2, seed=0)
        >>> data.obs.shape, data.action.tolist()
        ((6, 2), [0, 1, 2, 0, 1, 2])
    """
    with closing(gym.make(task)) as wrapped:
        env: Any = wrapped.unwrapped
        obs, _ = env.reset(seed=_checks.count("seed", seed, low=0))
        box, actions = env.observation_space, env.action_space
        observed = (
            isinstance(box, gym.spaces.Box) and np.shape(getattr(env, "state", 0)) == box.shape
        )
        if not observed or not isinstance(actions, gym.spaces.Discrete):
            raise ValueError(
                f"task ({task}) must have discrete actions, and an observation that is its whole "
                "state. Use collect to record episodes instead."
            )
        lower = _checks.finite("low", box.low if low is None else low, obs.shape)
        upper = _checks.finite("high", box.high if high is None else high, obs.shape)
        shape = (_checks.count("n_states", n_states), *obs.shape)
        total = shape[0] * int(actions.n)
        _memory.require(f"{total:,} steps", total * (400 + 60 * obs.size), "Lower n_states.")
        states = np.random.default_rng(seed).uniform(lower, upper, shape).repeat(actions.n, axis=0)
        tried = np.tile(np.arange(actions.n), n_states)
        outcomes = []
        for state, action in zip(states.tolist(), (tried + actions.start).tolist(), strict=True):
            env.state = tuple(state)
            outcomes.append(env.step(action)[:3])
            if outcomes[-1][2]:
                env.reset()  # CartPole remembers that it has fallen
    next_obs, reward, terminated = map(np.array, zip(*outcomes, strict=True))
    return Transitions(
        obs=states,
        action=tried,
        reward=reward,
        next_obs=next_obs,
        terminated=terminated,
        truncated=~terminated,
    )
