import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rlcourse import FiniteMDP, envs
from rlcourse.envs.sampling import Simulator
from rlcourse.planning import evaluate_policy, policy_iteration


def always(action):
    return lambda obs, rng: np.full(len(obs), action)


@pytest.mark.parametrize("task", ["CartPole-v1", lambda: gym.make("CartPole-v1")])
def test_the_step_that_resets_a_vector_environment_is_no_transition(task):
    data = envs.collect(task, always(1), steps=200, seed=0, copies=3)
    ended = data.terminated | data.truncated
    assert len(data) == 200 and data.terminated.sum() > 15
    assert (data.reward == 1).all()  # a resetting step pays 0
    np.testing.assert_array_equal(data.next_obs[:-1][~ended[:-1]], data.obs[1:][~ended[:-1]])
    assert np.abs(data.next_obs[data.terminated, 2]).min() > 0.2  # the fall, not the new start
    assert np.abs(data.obs[1:][ended[:-1]]).max() <= 0.05


def test_a_time_limit_truncates_and_does_not_terminate():
    data = envs.collect("MountainCar-v0", always(1), steps=450, seed=0)
    assert np.flatnonzero(data.truncated).tolist() == [199, 399, 449]
    assert not data.terminated.any()


def test_one_seed_fixes_everything_even_if_it_is_a_numpy_integer():
    first, again, other = (
        envs.collect("FrozenLake-v1", envs.random_policy(4), 200, seed, copies=2)
        for seed in (np.int64(0), 0, 1)
    )
    assert (first.next_obs == again.next_obs).all() and (first.action == again.action).all()
    assert (first.next_obs != other.next_obs).any()
    assert len(envs.sample_anywhere("MountainCar-v0", 2, seed=np.int64(0))) == 6


def test_actions_are_numbered_from_zero_wherever_the_space_starts():
    class Echo(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3, start=-1)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, float(action), True, False, {}

    data = envs.collect(Echo, envs.random_policy(3), steps=50, seed=0)
    assert set(data.action) == {0, 1, 2}
    np.testing.assert_array_equal(data.reward, data.action - 1)


def test_blackjack_tuples_become_rows():
    data = envs.collect("Blackjack-v1", envs.random_policy(2), steps=40, seed=0, copies=4)
    assert data.obs.shape == (40, 3) and data.obs[:, 0].min() >= 4


def test_evaluation_caps_a_task_that_has_no_time_limit():
    played = envs.evaluate("CliffWalking-v1", always(0), episodes=2, seed=0, max_steps=30)
    assert played.returns.tolist() == [-30, -30] and not played.terminated.any()


def test_evaluation_does_not_favour_short_episodes():
    problem = envs.combination_lock()
    played = envs.evaluate(
        lambda: envs.Probe(problem.mdp), envs.table_policy(problem.behaviour), 3000, 0, copies=50
    )
    assert played.returns.mean() == pytest.approx(0.183397, abs=0.02)


def test_a_policy_of_the_wrong_shape_is_named():
    with pytest.raises(ValueError, match="policy must return one action per observation"):
        envs.evaluate("CartPole-v1", lambda obs, rng: 0, episodes=4, seed=0)


def test_sample_anywhere_follows_the_physics():
    data = envs.sample_anywhere("MountainCar-v0", 1, 0, low=[-0.5, 0], high=[-0.5, 0])
    np.testing.assert_allclose(data.next_obs[2], [-0.499177, 0.000823], atol=1e-6)
    with pytest.raises(ValueError, match="whole state"):
        envs.sample_anywhere("Pendulum-v1", 1, 0)


def test_a_walk_depends_on_its_own_seed_alone():
    mdp, policy = envs.random_mdp(5, 2, 0.9, 0), np.full((5, 2), 0.5)
    (alone,), (_, together) = (envs.sample_walks(mdp, policy, 50, s) for s in ([7], [3, 7]))
    np.testing.assert_array_equal(alone.next_obs, together.next_obs)


@pytest.mark.parametrize(
    ("n_states", "paying", "values"),
    [
        (4, [1, 2], {0: 8.1, 1: 9.1}),
        (20, [0, 19], {0: 9.022624, 1: 7.936650, 9: 2.882027}),
        (50, [9, 40], {0: 1.533288, 9: 4.800190, 24: 0.710313}),
    ],
)
def test_chain_walks_have_their_known_values(n_states, paying, values):
    found = policy_iteration(envs.chain_walk(n_states, paying)).values
    np.testing.assert_allclose(found[list(values)], list(values.values()), atol=1e-6)


@pytest.mark.parametrize(
    ("problem", "arms", "behaviour"),
    [
        (envs.rare_transition(0.2), [0.6, 0.4], 0.5),
        (envs.rare_transition(0.5), [0.6, 1.0], 0.8),
        (envs.combination_lock(0.4), [0.6, 0.4], 0.183397),
        (envs.combination_lock(0.9), [0.6, 0.9], 0.191210),
    ],
)
def test_logged_problems_have_their_known_values_and_their_logs_agree(problem, arms, behaviour):
    mdp = problem.mdp
    np.testing.assert_allclose(mdp.action_values(policy_iteration(mdp).values)[0], arms)
    assert evaluate_policy(mdp, problem.behaviour)[0] == pytest.approx(behaviour, abs=1e-6)
    returns = problem.log(100_000, seed=0).episode_returns()
    assert len(returns) == 100_000
    assert abs(returns.mean() - behaviour) < 4 * returns.std() / 100_000**0.5


def test_a_probe_is_a_proper_environment():
    check_env(envs.Probe(envs.random_mdp(3, 2, 0.9, 0)), skip_render_check=True)


def test_boyans_chain_starts_at_the_top_and_is_worth_minus_two_a_state():
    chain = envs.boyan_chain()
    np.testing.assert_allclose(evaluate_policy(chain, np.zeros(13)), -2 * np.arange(13), atol=1e-12)
    assert chain.start[12] == 1 and chain.transitions[5, 0, 3:5].tolist() == [0.5, 0.5]


def test_bairds_behaviour_visits_all_states_equally_and_its_features_can_fit_anything():
    problem, phi = envs.baird()
    np.testing.assert_allclose(problem.mdp.under(problem.behaviour)[0], 1 / 7)
    assert (phi @ [1, 1, 1, 1, 1, 1, 10, 1]).tolist() == [3] * 6 + [12]
    assert np.linalg.matrix_rank(phi) == 7 and not problem.mdp.rewards.any()


def test_a_maze_has_four_exits_from_each_pair_and_pays_once_on_arrival():
    maze, same, other = (envs.random_maze(12, 3, 1.0, seed) for seed in (0, 0, 1))
    assert ((maze.transitions > 0).sum(axis=2) == 4).all() and maze.start[0] == 1
    np.testing.assert_allclose(evaluate_policy(maze, np.full((12, 3), 1 / 3)), 1)
    assert (maze.transitions == same.transitions).all() and (maze.rewards != other.rewards).any()
    with pytest.raises(ValueError, match="n_states must be a whole number of at least 4"):
        envs.random_maze(3, 2, 0.9, seed=0)


def test_a_simulator_moves_ends_and_restarts_as_its_mdp_says():
    rng, base = np.random.default_rng(0), envs.random_mdp(3, 2, 0.9, seed=0)
    ends, start = rng.random((3, 2, 3)), [0.2, 0.3, 0.5]
    mdp = FiniteMDP(base.transitions, base.rewards, 0.9, ends=ends, start=start)
    world, counts = Simulator(mdp, range(200)), np.zeros((3, 2, 2, 3))
    for actions in rng.integers(2, size=(400, 200)):
        states = world.states
        rewards, ended = world.step(actions)
        np.testing.assert_array_equal(rewards, mdp.rewards[states, actions])
        np.add.at(counts, (states, actions, ended.astype(int), world.states), 1)
    restarts = (1 - mdp.continuation.sum(axis=2, keepdims=True)) * mdp.start
    shares = counts / counts.sum(axis=(2, 3), keepdims=True)
    np.testing.assert_allclose(shares, np.stack([mdp.continuation, restarts], axis=2), atol=0.02)


def test_a_simulated_walker_depends_on_its_own_seed_alone():
    def visited(seeds):
        world = Simulator(envs.random_maze(9, 1, 0.9, seed=0), seeds)
        return np.array([world.step(0 * world.states) and world.states for _ in range(400)]).T

    (alone,), (other, among) = visited([7]), visited([1, 7])
    assert (alone == among).all() and (alone != other).any()


@pytest.mark.parametrize("chance", [-0.5, 0.0, 2.0])
def test_a_lottery_that_cannot_keep_the_mean_reward_is_refused(chance):
    loop = FiniteMDP([[[1.0]]], [[1.0]], gamma=0.5)
    with pytest.raises(ValueError, match=r"pay_chance\[0, 0\]"):
        envs.sample_episodes(loop, [0], 1, seed=0, max_steps=1, pay_chance=[[chance]])


@pytest.mark.parametrize("action", [-1, 2])
def test_a_probe_refuses_an_action_that_it_does_not_have(action):
    with pytest.raises(ValueError, match="action must be from 0 to 1"):
        envs.Probe(envs.corridor().mdp).step(action)


@pytest.mark.parametrize(
    "call",
    [
        envs.Probe,
        lambda env: envs.sample_pairs(env, 1, seed=0),
        lambda env: envs.sample_walks(env, [0] * 16, 1, seeds=[0]),
        lambda env: envs.sample_episodes(env, [0] * 16, 1, seed=0),
        lambda env: evaluate_policy(env, [0] * 16),
    ],
)
def test_an_environment_given_for_an_mdp_is_told_how_to_convert(call):
    with pytest.raises(TypeError, match="from_gymnasium"):
        call(gym.make("FrozenLake-v1"))
