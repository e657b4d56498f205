import numpy as np
import pytest
import torch
from scipy.linalg import expm

from rlcourse import DivergenceError, Transitions, envs
from rlcourse.features import one_hot, polynomial
from rlcourse.linear import linear_td, td_system
from rlcourse.semi_gradient import (
    linear_model,
    network_model,
    network_weights,
    semi_gradient_q,
    spiral_model,
)

CURVE, SPIRAL, RING = polynomial(2, 0, 3), spiral_model(), envs.ring()
NETWORK, THREE = network_model(CURVE, hidden=5, n_actions=2), np.arange(3)


@pytest.mark.parametrize(
    ("model", "size", "actions"),
    [(linear_model(CURVE, 2), 6, [1, 0, 1]), (NETWORK, 25, [1, 0, 1]), (SPIRAL, 1, [0, 0, 0])],
)
def test_gradients_equal_finite_differences(model, size, actions):
    weights = np.random.default_rng(0).normal(size=(3, size))
    slopes = [
        (model.values(weights + h, THREE) - model.values(weights - h, THREE))[THREE, actions] / 2e-6
        for h in 1e-6 * np.eye(size)
    ]
    gradient = model.gradient(weights, THREE, np.array(actions))
    np.testing.assert_allclose(gradient, np.transpose(slopes), atol=1e-7)


def test_a_network_learns_as_it_would_under_autograd_with_a_detached_target():
    (walk,) = envs.sample_walks(envs.chain_walk(4, [1]), np.full((4, 2), 0.5), 40, [0])
    walk = Transitions(**vars(walk) | {"terminated": np.arange(40) % 7 == 0})
    initial, phi = network_weights(3, 5, 2, [0])[0], torch.tensor(CURVE(np.arange(4)))
    weights = torch.tensor(initial, requires_grad=True)
    for t in range(40):
        q = (phi @ weights[:15].view(5, 3).T).relu() @ weights[15:].view(2, 5).T
        target = walk.reward[t] + (
            0 if walk.terminated[t] else 0.9 * q[walk.next_obs[t]].max().item()
        )
        loss = (q[walk.obs[t], walk.action[t]] - target) ** 2 / 2
        weights = weights - torch.autograd.grad(loss, weights)[0] / (10 + t)
    found = semi_gradient_q(
        walk, NETWORK, initial=initial, gamma=0.9, step_size=lambda t: 1 / (9 + t)
    )
    np.testing.assert_allclose(found.weights[0], weights.detach().numpy())


def test_with_one_action_and_a_linear_model_it_is_linear_td():
    walks = envs.sample_walks(envs.random_mdp(4, 1, 0.9, 0), np.zeros(4), 150, range(2))
    options = {"gamma": 0.9, "step_size": 0.1, "initial": [1, 2, 3]}
    found = semi_gradient_q(walks, linear_model(CURVE, 1), **options)
    np.testing.assert_allclose(found.path, linear_td(walks, CURVE, **options).path)


def test_a_run_depends_on_its_own_seed_alone():
    def path(seeds):
        walks = envs.sample_walks(envs.chain_walk(4, [1]), np.full((4, 2), 0.5), 100, seeds)
        initial = network_weights(3, 5, 2, seeds)
        return semi_gradient_q(walks, NETWORK, initial=initial, gamma=0.9, step_size=0.05).path

    np.testing.assert_allclose(path([7])[0], path([1, 7, 2])[1], rtol=1e-12)


def test_bairds_mean_update_has_its_known_eigenvalues_and_runs_away():
    (problem, phi), start = envs.baird(), np.array([1, 1, 1, 1, 1, 1, 10, 1])

    def after_1000_steps(weighting):
        a, _ = td_system(problem.mdp, np.zeros(7), phi, weighting)
        return a, np.linalg.matrix_power(np.eye(8) - 0.01 * a, 1000) @ start

    a, weights = after_1000_steps(np.full(7, 1 / 7))
    eigenvalues = np.sort(np.linalg.eigvals(a).real)
    np.testing.assert_allclose(eigenvalues, [-0.239250, -0.022178, 0, *[4 / 7] * 5], atol=1e-6)
    np.testing.assert_allclose(weights, [*[114.433716] * 6, 6.850030, 335.001209], atol=1e-6)
    _, on_policy = after_1000_steps(np.eye(7)[6])
    assert phi[6] @ on_policy == pytest.approx(12 * (1 - 0.01 * 5 * 0.01) ** 1000)


def test_q_learning_diverges_on_bairds_star_but_not_with_a_table():
    problem, phi = envs.baird()
    walk = envs.sample_walks(problem.mdp, problem.behaviour, 2000, [0])
    options, start = {"gamma": 0.99, "step_size": 0.1}, [1, 1, 1, 1, 1, 1, 10, 1, *[1] * 8]
    with pytest.raises(DivergenceError, match=r"Q-learning diverged.*step_size"):
        semi_gradient_q(walk, linear_model(phi.__getitem__, 2), initial=start, **options)
    table = semi_gradient_q(walk, linear_model(one_hot(7), 2), initial=start[:14], **options)
    assert np.abs(table.path).max() <= 10


@pytest.mark.parametrize("theta", [0, 1.3, -4])
def test_the_spiral_is_a_matrix_exponential_whose_mean_update_has_the_known_sign(theta):
    chain, weights = RING.transitions[:, 0], np.full((3, 1), theta)
    np.testing.assert_array_equal(2 * chain, [[1, 0, 1], [1, 1, 0], [0, 1, 1]])
    values, slopes = SPIRAL.values(weights, THREE)[:, 0], SPIRAL.gradient(weights, THREE, 0 * THREE)
    generator = 1 + chain - chain.T + 0.05 * np.eye(3)
    np.testing.assert_allclose(values, expm(theta * generator) @ [1, -0.7, -0.3])
    for moves, rate in [(chain, 0.099583), (chain.T, -0.125417)]:
        update = np.mean((0.9 * moves @ values - values) * slopes[:, 0])
        assert update / (values @ values) == pytest.approx(rate, abs=1e-6)


def test_the_spiral_blows_up_on_policy_and_a_marked_run_keeps_finite_weights():
    walks = envs.sample_walks(RING, np.zeros(3), 1500, range(4))
    backwards = Transitions(**vars(walks[0]) | {"obs": walks[0].next_obs, "next_obs": walks[0].obs})
    options = {"initial": [0], "gamma": 0.9, "step_size": 0.1, "allow_divergence": True}
    found = semi_gradient_q([*walks, backwards], SPIRAL, **options)
    assert found.diverged.tolist() == [True] * 4 + [False] and found.weights[4, 0] < 0
    assert np.isfinite(found.path).all()
    np.testing.assert_array_equal(found.path[:4, -1], found.path[:4, -2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"initial": np.zeros(5)}, "has 6 weights, but was given 5"),
        ({"initial": np.zeros((3, 6))}, r"initial must be a matrix of shape \(1, "),
        ({"model": linear_model(CURVE, 1), "initial": np.zeros(3)}, "number of actions is 1"),
        ({"step_size": 0}, "step_size must be positive"),
        ({"gamma": 2}, "gamma must be between"),
    ],
)
def test_bad_arguments_are_named(change, message):
    good = {"model": linear_model(CURVE, 2), "initial": np.zeros(6), "gamma": 0.9, "step_size": 0.1}
    with pytest.raises(ValueError, match=message):
        semi_gradient_q(envs.sample_pairs(envs.chain_walk(4, [1]), 1, seed=0), **good | change)


@pytest.mark.parametrize("name", ["n_features", "hidden", "n_actions"])
def test_a_network_with_an_empty_layer_is_named(name):
    with pytest.raises(ValueError, match=name):
        network_weights(**{"n_features": 2, "hidden": 2, "n_actions": 2, name: 0}, seeds=[0])
