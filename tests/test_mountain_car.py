import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rlcourse import envs
from rlcourse.envs.mountain_car import mountain_car_step

CAR = "rlcourse/NoisyMountainCar-v0"


def placed(state, task=CAR, **options):
    car = gym.make(task, **options).unwrapped
    car.reset(seed=0)
    car.state = np.array(state)
    return car


def test_it_is_registered_and_passes_gymnasiums_checks_without_a_warning():
    with warnings.catch_warnings(action="error"):
        car = gym.make(CAR)
        check_env(car.unwrapped)
    assert car.spec.max_episode_steps == 1000
    assert car.action_space == gym.spaces.Discrete(3, start=-1)


def test_the_velocity_is_gymnasiums_but_the_position_moves_by_the_old_one():
    for state in np.random.default_rng(0).uniform([-1.1, -0.07], [0.4, 0.07], (10, 2)):
        for push in (-1, 0, 1):
            velocity = placed(state, "MountainCar-v0").step(push + 1)[0][1]
            ours = placed(state, noise=0).step(push)[0]
            np.testing.assert_allclose(ours, [state.sum(), velocity], atol=1e-8)


def test_the_wall_keeps_the_velocity_the_speed_is_capped_and_the_goal_is_at_six_tenths():
    position, velocity = placed([-1.19, -0.05], noise=0).step(0)[0]
    assert position == -1.2 and velocity < -0.047
    assert placed([-1, 0.07], noise=0).step(1)[0][1] == 0.07
    assert [placed([x, 0.02]).step(1)[1:3] for x in (0.57, 0.59)] == [(-1, False), (-1, True)]


@pytest.mark.parametrize(
    ("task", "options", "shift", "steps"),
    [(CAR, {"noise": 0}, 1, 130), ("MountainCar-v0", {}, 0, 124)],
)
def test_pumping_takes_its_known_time(task, options, shift, steps):
    car = placed([-0.5, 0], task, **options)
    endings = [car.step(int(envs.pump(np.array(car.state))) - shift)[2] for _ in range(steps)]
    assert endings.index(True) == steps - 1


def test_gusts_have_the_stated_deviation_and_touch_only_the_velocity():
    cars = gym.make_vec(CAR, 4000)
    before, _ = cars.reset(seed=0)
    gusts = cars.step(np.zeros(4000, dtype=int))[0] - mountain_car_step(before, 0)
    np.testing.assert_allclose(gusts.std(axis=0), [0, 0.0005], rtol=0.05)


@pytest.mark.parametrize("limit", [20, 1000])
def test_a_vector_of_one_car_equals_the_single_car_and_then_restarts(limit):
    car, cars = gym.make(CAR, max_episode_steps=limit), gym.make_vec(CAR, max_episode_steps=limit)
    obs, ended = car.reset(seed=3)[0], [False]
    np.testing.assert_array_equal(cars.reset(seed=3)[0], [obs])
    while not any(ended):
        push = int(envs.pump(obs)) - 1
        obs, reward, *ended, _ = car.step(push)
        together = cars.step(np.array([push]))
        np.testing.assert_array_equal(together[0], [obs])
        assert [column.item() for column in together[1:4]] == [reward, *ended]
    assert ended == [limit == 1000, limit == 20]
    ((position, velocity),), *rest, _ = cars.step(np.array([1]))
    assert -0.6 <= position <= -0.4 and velocity == 0 and not np.any(rest)


def test_cars_that_end_at_different_times_each_follow_the_single_cars_physics():
    data = envs.collect(CAR, envs.pump, 3000, seed=0, copies=6)
    assert data.terminated.sum() > 12 and (data.reward == -1).all()
    expected = mountain_car_step(data.obs, data.action - 1)
    np.testing.assert_allclose(data.next_obs, expected, atol=5 * 0.0005)


def test_pumping_returns_agree_with_the_environment():
    returns = envs.pumping_returns([[-0.5, 0], [0.59, 0.05]], repeats=400, seed=0)
    assert (returns[:, 1] == -1).all() and returns[:, 0].std() > 1
    starts = np.column_stack([np.linspace(-0.6, -0.4, 500), np.zeros(500)])
    played = envs.evaluate(CAR, envs.pump, 500, seed=0, copies=500).returns
    assert envs.pumping_returns(starts, 1, seed=0).mean() == pytest.approx(played.mean(), abs=4)


def test_bad_arguments_are_named():
    cars = gym.make_vec(CAR, 2)
    cars.reset(seed=0)
    for call, message in [
        (lambda: gym.make(CAR, noise=-1), "noise must be at least 0"),
        (lambda: placed([0, 0]).step(2), "action must be -1, 0 or 1"),
        (lambda: cars.step(np.array([0, 2])), "actions must be -1, 0 or 1"),
        (lambda: cars.step(np.array([0])), "one for each of the 2 cars"),
        (lambda: envs.pumping_returns([-0.5, 0], 1, seed=0), "states must be a matrix"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
