"""What the held-out episodes say about a policy with discrete actions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from rlcourse import offline
from rlcourse._types import Array
from rlcourse.improvement.episodes import Part, Plausible, completed
from rlcourse.offline.evaluation import LoggedChain
from rlcourse.offline.importance import discounted_sums, episode_layout


@dataclass(frozen=True)
class Estimate:
    """A figure, and the ends of its 95% interval.

    Example:
        >>> gain = Estimate(value=0.4, low=-0.1, high=0.9)
        >>> gain.value > 0, gain.low > 0  # it looks like a gain, but the log does not show one
        (True, False)
    """

    value: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The held-out episodes' account of the chosen policy.

    Attributes:
        episodes: How many were held out.
        policy: Its value from the start, by fitted Q evaluation.
        behaviour: The same for the behaviour that wrote the log.
        gain: The first less the second. The verdict rests on this.
        escape: The discounted chance that the policy takes a step with no held-out data.
        supporting_episodes: The effective number of episodes behind fitted Q evaluation.
        effective_sample_size: The same for importance sampling, if actions are discrete.
        mean_weight: The mean importance weight. Far from 1, the log lacks episodes that matter.
        cross_checks: The gain by each kind of importance sampling that has an answer.
        repeats_log: The policy always takes the action that was logged.
        untried: With continuous states, the share of the policy's changes that go to actions
            which the behaviour almost never takes in that very state.

    Example:
        >>> from rlcourse.improvement import improve
        >>> log = {"state": ["worn"] * 90, "action": ["run", "fix"] * 45, "reward": [0, 1] * 45,
        ...        "done": [True] * 90}
        >>> evidence = improve(log, gamma=0.9).evidence
        >>> evidence.episodes, round(evidence.policy.value, 6), evidence.gain.low > 0
        (30, 1.0, True)
    """

    episodes: int
    policy: Estimate
    behaviour: Estimate
    gain: Estimate
    escape: float
    supporting_episodes: float
    effective_sample_size: float | None = None
    mean_weight: float | None = None
    cross_checks: Mapping[str, Estimate] = field(default_factory=dict)
    repeats_log: bool = False
    untried: float = 0.0


#: Given how often each episode counts: the known value and the escape, for policy and behaviour.
Evaluator = Callable[[Array], tuple[float, float, float, float]]


def compare(
    evaluate: Evaluator,
    episodes: int,
    support: float,
    plausible: Plausible,
    seed: int,
    bias: float = 0.0,
) -> Evidence:
    """Bootstrap both values and their gap, with each end assuming its extreme where data lack.

    The policy's value is lowered by ``bias``. Its interval covers both that and the first figure.
    """
    new, escape, old, old_escape = evaluate(np.ones(episodes))
    new, old = new + escape * plausible.typical, old + old_escape * plausible.typical
    ends = np.array([min(plausible.worst, new), max(plausible.best, new)])

    def extremes(counts: Array) -> Array:
        new, escape, old, old_escape = evaluate(counts)
        policy, behaviour = new + escape * ends, old + old_escape * ends
        return np.array([policy, behaviour, policy - behaviour[::-1]])

    # With whole counts, a pair could be left with only its self-loops, and trap the policy.
    low, high = offline.bootstrap(extremes, episodes, seed=seed, smooth=True)
    # No resample holds an outcome that was never seen, so allow for one more extreme episode.
    unseen = (ends[1] - ends[0]) / (1 + np.array([support, episodes, support]))
    values = np.array([new, old, new - old])
    low, high = np.minimum(low[:, 0], values) - unseen, np.maximum(high[:, 1], values) + unseen
    shifts = bias * np.array([1, 0, 1])
    values, low, high = values - shifts, low - shifts.clip(min=0), high - shifts.clip(max=0)
    policy, behaviour, gain = (Estimate(*row) for row in np.transpose([values, low, high]).tolist())
    return Evidence(
        episodes=episodes,
        policy=policy,
        behaviour=behaviour,
        gain=gain,
        escape=float(np.clip(escape, 0, 1)),
        supporting_episodes=support,
    )


def fitted_evidence(
    part: Part,
    policy: Array,
    gamma: float,
    plausible: Plausible,
    seed: int,
    head_start: Array | float = 0.0,
) -> Evidence:
    """Fitted Q evaluation of ``policy [S, A]`` and of the behaviour, on the same resamples.

    ``head_start [n]`` is the part of each reward for which the policy gets no credit.
    """
    episode, weights = episode_layout(part.data)[0], part.weights
    new = LoggedChain(part.data, policy, gamma)
    # To follow the behaviour is to have one action: "do as the log did".
    old = LoggedChain(part.without_actions(), np.ones((len(policy), 1)), gamma)

    def evaluate(counts: Array) -> tuple[float, float, float, float]:
        rows = counts[episode]
        policy = new.from_start(_unless_thin(rows, new.pairs) * weights, counts)
        return *policy[:2], *old.from_start(_unless_thin(rows, old.pairs), counts)[:2]

    visits = new.from_start(weights, np.ones(part.episodes))[2]
    influence = new.influence(weights, visits)
    support = offline.effective_sample_size(np.bincount(episode, influence))
    bias = float((influence * head_start).sum())
    return compare(evaluate, part.episodes, support, plausible, seed, bias)


def _unless_thin(rows: Array, pairs: Array) -> Array:
    """A pair that weighs under half a row counts as unlogged. One row alone shows no spread."""
    return rows * (np.bincount(pairs, rows) >= 0.5)[pairs]


def cross_checks(
    choosing: Part, held_out: Part, policy: Array, ratios: Array, gamma: float, seed: int
) -> dict[str, Estimate]:
    """The gain by importance sampling. Values fitted to ``choosing`` finish any cut episode."""
    data, unknown = held_out.data, Plausible.of(choosing.data, gamma).typical
    fit = offline.fitted_q_evaluation
    q = fit(choosing.data, policy, gamma, unknown=unknown, weights=choosing.weights)
    old = fit(choosing.without_actions(), np.ones((len(q), 1)), gamma, unknown=unknown)[:, 0]
    onward = np.where(data.terminated, 0, data.next_obs)
    baseline = discounted_sums(data, completed(data, gamma * old[onward]).reward, gamma)
    whole = completed(data, gamma * (policy * q).sum(axis=1)[onward])
    weights, returns = (
        offline.final_weights(data, ratios),
        discounted_sums(data, whole.reward, gamma),
    )
    ones = np.ones(len(weights))
    # Each estimate is a weighted mean over episodes.
    means = {
        "per-decision": (offline.per_decision(whole, ratios, gamma), ones),
        "weighted": (returns, weights),
        "doubly robust": (offline.doubly_robust(data, ratios, gamma, policy, q), ones),
    }
    found = {name: _gain(*mean, baseline, seed) for name, mean in means.items()}
    return {name: estimate for name, estimate in found.items() if estimate}


def _gain(values: Array, weights: Array, baseline: Array, seed: int) -> Estimate | None:
    """None if the weight is on so few episodes that some resample has none."""

    def gain(counts: Array) -> float:
        total = counts @ weights
        mean = (counts * weights) @ values / total if total else np.nan
        return float(mean - counts @ baseline / counts.sum())

    ends = offline.bootstrap(gain, len(values), seed=seed)
    return (
        Estimate(gain(np.ones(len(values))), *map(float, ends)) if np.isfinite(ends).all() else None
    )
