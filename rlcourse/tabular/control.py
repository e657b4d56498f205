"""Learn action values while acting on them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from rlcourse import _streams, rules
from rlcourse._types import Array
from rlcourse.envs.policies import draw
from rlcourse.envs.sampling import Simulator
from rlcourse.mdp import FiniteMDP
from rlcourse.tabular.prediction import Schedule, tabulate

#: The value of the next states, given their Q-values, the states, and the actions chosen there.
NextValue = Callable[[Array, Array, Array], Array]


@dataclass(frozen=True, eq=False)
class ControlResult:
    """The outcome of :func:`q_learning` or :func:`sarsa`.

    Attributes:
        table: ``[seeds, S, A]``, after the last step.
        steps: ``[records]``, the steps taken at each record, from 0.
        path: ``[seeds, records, S, A]``, the table at each record.
        rewards: ``[seeds, steps]``, what each step paid while learning.
        terminated: ``[seeds, steps]``, true where a step ended an episode.

    Example:
        >>> loop = FiniteMDP([[[1.0]]], [[1.0]], gamma=0.5)
        >>> result = q_learning(loop, steps=3, seeds=[0], step_size=1.0, record_every=2)
        >>> result.steps.tolist(), result.path[0, :, 0, 0].tolist(), result.rewards.tolist()
        ([0, 2, 3], [0.0, 1.5, 1.75], [[1.0, 1.0, 1.0]])
    """

    table: Array
    steps: Array
    path: Array
    rewards: Array
    terminated: Array


def q_learning(
    mdp: FiniteMDP,
    *,
    steps: int,
    seeds: Iterable[int],
    step_size: Schedule,
    epsilon: Schedule = 0.1,
    rule: rules.Rule = rules.greedy,
    floor: float = 0.0,
    record_every: int = 100,
) -> ControlResult:
    """Act epsilon-greedily, and back up the *best* next action. All seeds advance together.

    Args:
        mdp: Used only as a simulator. Its rewards are the expected ones.
        steps: Steps for each seed. An episode that ends restarts from ``mdp.start``.
        seeds: Each fixes one run.
        step_size: In (0, 1]: a constant, or a function of how often the pair has been updated.
        epsilon: The chance of a random action: a constant, or a function of the state's visits.
        rule: How the next state's actions are weighed; see :mod:`rlcourse.rules`.
        floor: The value of any weight that the rule leaves out.
        record_every: Steps between records of the table.

    Example:
        One state, whose actions pay 0 and 1. Acting at random, it still learns the optimal Q.

        >>> mdp = FiniteMDP([[[1.0], [1.0]]], [[0.0, 1.0]], gamma=0.5)
        >>> q_learning(mdp, steps=100, seeds=[0], step_size=1.0, epsilon=1.0).table.round(3)
        array([[[1., 2.]]])
    """

    def best(next_q: Array, next_states: Array, next_actions: Array) -> Array:
        return rules.backup(next_q, next_states, rule, floor)  # equation (2.6)

    return act_and_learn(Simulator(mdp, seeds), best, steps, step_size, epsilon, record_every)


def sarsa(
    mdp: FiniteMDP,
    *,
    steps: int,
    seeds: Iterable[int],
    step_size: Schedule,
    epsilon: Schedule = 0.1,
    record_every: int = 100,
) -> ControlResult:
    """Act epsilon-greedily, and back up the action that is *taken* next.

    The arguments are those of :func:`q_learning`.

    Example:
        One state, whose actions pay 0 and 1. Acting at random, it learns the Q of a coin.

        >>> mdp = FiniteMDP([[[1.0], [1.0]]], [[0.0, 1.0]], gamma=0.5)
        >>> result = sarsa(mdp, steps=300, seeds=[0], step_size=lambda n: n**-0.8, epsilon=1.0)
        >>> np.allclose(result.table, [0.5, 1.5], atol=0.2)
        True
    """

    def taken(next_q: Array, next_states: Array, next_actions: Array) -> Array:
        return next_q[np.arange(len(next_q)), next_actions]  # equation (2.5)

    return act_and_learn(Simulator(mdp, seeds), taken, steps, step_size, epsilon, record_every)


def act_and_learn(
    world: Simulator,
    next_value: NextValue,
    steps: int,
    step_size: Schedule,
    epsilon: Schedule,
    record_every: int,
) -> ControlResult:
    """The loop that SARSA and Q-learning share."""
    records, run = _record_steps(world, steps, record_every), np.arange(len(world.states))
    alpha, chance = tabulate("step_size", step_size, steps), tabulate("epsilon", epsilon, steps + 1)
    q = np.zeros((len(run), *world.mdp.rewards.shape))
    visits, path = np.zeros(q.shape, dtype=int), [q.copy()]
    rewards, endings = np.zeros((steps, len(run))), np.zeros((steps, len(run)), dtype=bool)

    def choose(states: Array) -> Array:
        explore = chance[visits[run, states].sum(axis=1) + 1, None]
        policy = explore / q.shape[2] + (1 - explore) * rules.greedy(q[run, states])
        return draw(policy.cumsum(axis=1), world.uniform())

    actions = choose(world.states)
    for t in range(1, steps + 1):
        pair = run, world.states, actions
        visits[pair] += 1
        reward, terminated = world.step(actions)  # after an ending, the state is a new start
        actions = choose(world.states)
        future = next_value(q[run, world.states], world.states, actions)
        target = reward + world.mdp.gamma * ~terminated * future
        q[pair] += alpha[visits[pair]] * (target - q[pair])
        rewards[t - 1], endings[t - 1] = reward, terminated
        if t == records[len(path)]:
            path.append(q.copy())
    return ControlResult(q, records, np.stack(path, axis=1), rewards.T, endings.T)


def _record_steps(world: Simulator, steps: int, record_every: int) -> Array:
    """Besides the tables, each step keeps two schedules' values and every run's outcome."""
    runs = len(world.states)
    return _streams.record_steps(steps, record_every, runs * world.mdp.rewards.size, 16 + 9 * runs)
