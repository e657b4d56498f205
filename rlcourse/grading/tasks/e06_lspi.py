"""The tasks of exercise 6."""

from typing import Any

import numpy as np
from scipy.special import softmax

from rlcourse._types import Array
from rlcourse.grading.cases import UNTOUCHED, Answer, Mistake, Task, call, compare, numbers
from rlcourse.linear.lspi import lspi, lstd_q
from rlcourse.mdp import FiniteMDP
from rlcourse.planning import evaluate_policy, policy_iteration
from rlcourse.transitions import Transitions


def random_log(
    rng: np.random.Generator, n_states: int, n_actions: int, repeats: int
) -> Transitions:
    """Random episodes that take every pair ``repeats`` times, and stop in both ways."""
    obs, action = np.divmod(rng.permutation(n_states * n_actions * repeats) // repeats, n_actions)
    terminated, truncated = rng.random((2, len(obs))) < 0.15
    truncated[-1] = True
    elsewhere = rng.integers(n_states, size=len(obs))
    return Transitions(
        obs=obs,
        action=action,
        reward=rng.normal(size=len(obs)).round(2),
        next_obs=np.where(terminated | truncated, elsewhere, np.roll(obs, -1)),
        terminated=terminated,
        truncated=truncated,
    )


# One state. Action 0 pays 1 and goes on, until time runs out. Action 1 pays 6 and ends.
LOOP = Transitions(
    obs=[0, 0, 0],
    action=[0, 1, 0],
    reward=[1, 6, 1],
    next_obs=[0, 0, 0],
    terminated=[0, 1, 0],
    truncated=[0, 0, 1],
)


def soft_round(answer: Answer, rng: np.random.Generator) -> None:
    """One round of LSPI in which a softmax stands in for the greedy policy."""
    cases = [(LOOP, np.ones((1, 1)), np.array([[0.0], [2 * np.log(3)]]), 0.5, 2.0)]
    for n_actions, d, temperature in [(2, 2, 0.5), (3, 4, 3.0), (2, 3, 1e-4)]:
        phi = np.linalg.qr(rng.normal(size=(6, d)))[0] * 3
        weights = rng.normal(size=(n_actions, d))
        cases.append((random_log(rng, 6, n_actions, 12), phi, weights, 0.7, temperature))
    for data, phi, weights, gamma, temperature in cases:
        inputs = {"data": data, "phi": phi, "weights": weights}
        inputs |= {"gamma": gamma, "temperature": temperature}
        q, ended = phi @ weights.T, data.terminated
        policy = softmax(q / temperature, axis=1)
        chosen = policy[data.next_obs]
        slips = {
            "You evaluate the greedy policy. Weigh every next action by its probability.": (
                np.eye(len(weights))[q.argmax(axis=1)][data.next_obs],
                ended,
            ),
            "Divide the values by the temperature.": (softmax(q, axis=1)[data.next_obs], ended),
            "A high temperature should flatten the policy. Divide by it; do not multiply.": (
                softmax(q * temperature, axis=1)[data.next_obs],
                ended,
            ),
            "The policy acts at the *next* state: equation (6.1).": (policy[data.obs], ended),
            "Each state's probabilities must sum to 1. Check the axis of your sum.": (
                softmax(q[data.next_obs] / temperature, axis=0),
                ended,
            ),
            "You bootstrap past the end of the episode.": (chosen, np.zeros_like(ended)),
            "A time limit is not an ending. Truncated steps bootstrap.": (
                chosen,
                ended | data.truncated,
            ),
        }
        wrong = {hint: _fit(data, phi, *slip, gamma) for hint, slip in slips.items()}
        expected = _fit(data, phi, chosen, ended, gamma)
        wrong["The weights are in the wrong order. Row a is the block of action a."] = (
            expected.reshape(expected.shape[::-1]).T
        )
        advice = "Write out both feature vectors of equation (6.1) for the first transition."
        try:
            compare(answer, inputs, expected, wrong, advice)
        except Mistake as mistake:
            overflowed = any(word in mistake.hint for word in ("NaN", "finite", "LinAlgError"))
            if temperature < 0.01 and overflowed:
                hint = "The exponential overflows. Subtract each state's largest value first."
                raise Mistake(hint, inputs, expected=expected, got=mistake.hint) from None
            raise


def _fit(data: Transitions, phi: Array, next_policy: Array, stops: Array, gamma: float) -> Array:
    taken = np.eye(next_policy.shape[1])[data.action]
    pairs = np.hstack([share[:, None] * phi[data.obs] for share in taken.T])
    onward = np.hstack([(share * ~stops)[:, None] * phi[data.next_obs] for share in next_policy.T])
    weights = np.linalg.lstsq(pairs.T @ (pairs - gamma * onward), pairs.T @ data.reward)[0]
    return weights.reshape(taken.shape[1], -1)


def fit_policy(answer: Answer, rng: np.random.Generator) -> None:
    """A hunt: LSTD-Q that trusts the log's next action, and takes a time limit for an ending."""
    cases = [(LOOP, np.ones((1, 1)), np.array([0]), 0.5)]
    for d, gamma in [(2, 0.9), (4, 0.6)]:
        phi = np.linalg.qr(rng.normal(size=(6, d)))[0] * 3
        cases.append((random_log(rng, 6, 2, 12), phi, rng.permutation(6) % 2, gamma))
    for data, phi, policy, gamma in cases:
        ended, stopped = data.terminated, data.terminated | data.truncated
        own = policy[data.next_obs]
        logged = np.where(stopped, own, np.roll(data.action, -1))
        slips = {
            UNTOUCHED: (logged, stopped),
            "The next action is now correct. But which steps really have no future?": (
                own,
                stopped,
            ),
            "The endings are now correct. But whose values are these, if the log was written by "
            "another policy?": (logged, ended),
            "Now nothing ends. After a termination the next features must be zero.": (
                own,
                np.zeros_like(ended),
            ),
            "Ask the policy what it does at the *next* state.": (policy[data.obs], ended),
        }
        wrong = {h: _fit(data, phi, np.eye(2)[a], stops, gamma) for h, (a, stops) in slips.items()}
        advice = "Compare each row of your next features with equation (6.1)."
        inputs = {"data": data, "phi": phi, "policy": policy, "gamma": gamma}
        compare(answer, inputs, _fit(data, phi, np.eye(2)[own], ended, gamma), wrong, advice)


def where_to_sample(answer: Answer, rng: np.random.Generator) -> None:
    """A budget of samples, placed so that the fit is accurate at every state."""
    cases = [(np.array([[1, 0], [1, 0], [1, 0], [0, 0.1]]), 8)]
    for d in (3, 5, 6):
        # Most states vary in few directions, and a handful of others hold the rest.
        phi = rng.normal(size=(200, d)) * np.where(np.arange(d) < 2, 1, 0.02)
        phi[rng.choice(200, d, replace=False)] = rng.normal(0, 0.5, size=(d, d))
        cases.append((phi @ np.linalg.qr(rng.normal(size=(d, d)))[0], 20 * d))
    for phi, n in cases:
        inputs = {"phi": phi, "n": n}
        states = numbers(call(answer, inputs), (n,), inputs)
        if not np.isin(states, np.arange(len(phi))).all():
            hint = f"Return the numbers of states, from 0 to {len(phi) - 1}."
            raise Mistake(hint, inputs, got=states)
        rows, d = phi[states.astype(int)], phi.shape[1]
        if np.linalg.matrix_rank(rows) < d:
            hint = "These states do not determine the weights: their features miss a direction."
            raise Mistake(hint, inputs, got=states.astype(int))
        variances = (phi @ np.linalg.inv(rows.T @ rows) * phi).sum(axis=1)
        if variances.max() > 1.5 * d / n * (1 + 1e-9):
            worst = int(variances.argmax())
            if worst in states:
                hint = f"State {worst} is sampled, but too seldom. A state may be repeated."
            else:
                hint = f"State {worst} is never sampled, and the others say too little about it."
            raise Mistake(
                f"{hint} Where would one more sample help most?",
                inputs,
                states=states.astype(int),
                expected=f"a largest variance of {1.5 * d / n:.4g} or less",
                got=variances.max(),
            )


def exact_features(answer: Answer, rng: np.random.Generator) -> None:
    """A budget of features, with which every policy's action values can be expressed."""
    for n_states, n_actions, k in [(8, 2, 2), (40, 2, 3), (60, 3, 4)]:
        mixtures = rng.dirichlet(np.ones(k), size=(n_states, n_actions))
        landings = rng.dirichlet(np.full(n_states, 0.3), size=k)
        mdp = FiniteMDP(mixtures @ landings, rng.normal(size=(n_states, n_actions)), 0.9)
        inputs, budget = {"mdp": mdp, "k": k}, n_actions * (k + 1)
        result: Any = call(answer, inputs)
        shape = np.shape(result)
        if len(shape) != 2 or shape[0] != n_states or shape[1] == 0:
            hint = "Return a matrix with one row for each state, and one column for each feature."
            raise Mistake(hint, inputs, got=f"the shape {shape}")
        if shape[1] > budget:
            hint = "That is over the budget. How many independent columns can the values need?"
            raise Mistake(hint, inputs, expected=f"{budget} features or fewer", got=shape[1])
        phi = numbers(result, shape, inputs)
        policies = rng.integers(n_actions, size=(12, n_states))
        q = np.hstack([mdp.action_values(evaluate_policy(mdp, policy)) for policy in policies])
        if (errors := _left_over(phi, q)).max() > 1e-4:
            best = mdp.action_values(policy_iteration(mdp).values)
            if _left_over(phi, best).max() < 1e-4:
                hint = "These express Q*, but LSPI must evaluate other policies on its way there."
            elif errors.reshape(-1, n_actions).max(axis=0).min() < 1e-4:
                hint = "These suit only some of the actions. All actions share the same features."
            elif _left_over(phi, mdp.continuation.reshape(n_states, -1)).max() < 1e-4:
                hint = "These express every expected next value. What else is in an action value?"
            else:
                hint = "Write Q(., a) by equation (1.3), for an unknown V. Which columns does it "
                hint += "combine? A feature is a function of the state that the step starts from."
            policy, action = divmod(int(errors.argmax()), n_actions)
            raise Mistake(
                hint,
                inputs,
                policy=policies[policy],
                expected=f"an exact fit to the values of action {action}",
                got=f"an error of {errors.max():.3g}",
            )


def _left_over(phi: Array, columns: Array) -> Array:
    """The largest error of the least-squares fit to each column."""
    return np.abs(phi @ np.linalg.lstsq(phi, columns)[0] - columns).max(axis=0)


TASKS = {
    "06.soft_round": Task(3, soft_round, forbidden=(lstd_q, lspi)),
    "06.fit_policy": Task(2, fit_policy, forbidden=(lstd_q, lspi)),
    "06.where_to_sample": Task(2, where_to_sample),
    "06.exact_features": Task(3, exact_features),
}
