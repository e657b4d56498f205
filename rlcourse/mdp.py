"""A Markov decision process that is known in full."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from rlcourse import _checks, _memory, _sparse, _toy_text
from rlcourse._types import Array

#: ``[S, A, S]``: an array, or a ``SparseTable`` if the MDP is sparse.
Table = Any


@dataclass(frozen=True, eq=False, init=False)
class FiniteMDP:
    """A finite MDP with ``S`` states and ``A`` actions, validated once and then read-only.

    Args:
        transitions: ``[S, A, S]``, the probability of each next state. Each row sums to 1.
            Or a SciPy sparse matrix ``[S * A, S]``, with the pair ``(s, a)`` in row ``s * A + a``.
        rewards: ``[S, A]``, the expected reward of a step.
        gamma: The discount factor, from 0 to 1.
        ends: ``[S, A, S]``, the probability that a step to that next state ends the episode.
            By default no step does. With sparse ``transitions``, give a sparse matrix of their
            shape, or an array ``[S, A]`` if the next state makes no difference.
        start: ``[S]``, the distribution of the first state. Uniform by default.

    Attributes:
        continuation: ``[S, A, S]``, the probability of reaching each next state *and going on*.
            This is the book's :math:`P`. A row falls short of 1 by the chance of ending.
        is_sparse: If true, ``transitions``, ``ends`` and ``continuation`` are not arrays. They
            offer ``table @ values``, ``table[states, actions, next_states]``, ``tocsr()`` and
            ``toarray()``.

    Example:
        >>> mdp = FiniteMDP(transitions=[[[1.0]]], rewards=[[1.0]], gamma=0.9)
        >>> mdp.action_values(np.array([10.0]))
        array([[10.]])
    """

    transitions: Table = field(repr=False)
    rewards: Array = field(repr=False)
    gamma: float
    ends: Table = field(repr=False)
    start: Array = field(repr=False)
    continuation: Table = field(repr=False, init=False)
    n_states: int = field(init=False)
    n_actions: int = field(init=False)
    is_sparse: bool = field(repr=False, init=False)

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        gamma: float,
        *,
        ends: ArrayLike | None = None,
        start: ArrayLike | None = None,
    ) -> None:
        is_sparse = _sparse.is_sparse(transitions)
        moves, ending, onward = (_sparse.tables if is_sparse else _dense_tables)(transitions, ends)
        n_states, n_actions, _ = moves.shape
        paid = _checks.finite("rewards", rewards, (n_states, n_actions))
        start = np.full(n_states, 1 / n_states) if start is None else start
        vars(self).update(
            transitions=moves,
            # Laid out in memory like ``continuation @ values``, to which every sweep adds it.
            rewards=_checks.frozen(np.asarray(paid, order="F" if is_sparse else "K")),
            gamma=_checks.discount(gamma),
            ends=ending,
            start=_checks.frozen(_checks.probabilities("start", start, (n_states,))),
            continuation=onward,
            n_states=n_states,
            n_actions=n_actions,
            is_sparse=is_sparse,
        )

    def action_values(self, values: Array) -> Array:
        """Look one step ahead: Q ``[S, A]`` from the next states' values ``[S]``."""
        return self.rewards + self.gamma * (self.continuation @ values)  # equation (1.3)

    def under(self, policy: ArrayLike) -> tuple[Any, Array]:
        """The chain that a policy induces: its continuation ``[S, S]`` and rewards ``[S]``.

        ``policy`` is one action per state ``[S]``, or probabilities ``[S, A]``. A sparse MDP's
        chain is a SciPy sparse array.
        """
        table = _checks.policy_table("policy", policy, self.n_states, self.n_actions)
        rewards = (table * self.rewards).sum(axis=1)
        if self.is_sparse:
            return self.continuation.mixed(table), rewards
        return np.einsum("sa,sat->st", table, self.continuation), rewards

    def to_dense(self) -> "FiniteMDP":
        """The same MDP, with its tables held as arrays."""
        if not self.is_sparse:
            return self
        _memory.require_dense_mdp(self.n_states, self.n_actions, "Keep it sparse.")
        moves, ends = self.transitions.toarray(), self.ends.toarray()
        return FiniteMDP(moves, self.rewards, self.gamma, ends=ends, start=self.start)

    @classmethod
    def from_gymnasium(
        cls, env: gym.Env[Any, Any] | str, gamma: float, *, sparse: bool = False
    ) -> "FiniteMDP":
        """Read the table ``P`` of a toy-text environment, given as an instance or an id.

        The table describes the bare task, so wrappers (the time limit among them) play no part.
        States and actions are numbered from 0 even if the environment's spaces start elsewhere.
        A large table needs ``sparse=True``.

        Example:
            >>> FiniteMDP.from_gymnasium("FrozenLake-v1", gamma=0.99)
            FiniteMDP(gamma=0.99, n_states=16, n_actions=4)
        """
        return cls(gamma=gamma, **_toy_text.read(env, sparse))


def require_mdp(mdp: object) -> None:
    """Refuse anything else, most often the environment itself."""
    if not isinstance(mdp, FiniteMDP):
        raise TypeError(
            f"mdp must be a FiniteMDP, but got {type(mdp).__name__}. "
            "Convert an environment with FiniteMDP.from_gymnasium(env, gamma)."
        )


def require_dense(mdp: FiniteMDP, user: str) -> None:
    """Refuse a sparse MDP on behalf of ``user``, which works on whole tables."""
    require_mdp(mdp)
    if mdp.is_sparse:
        raise TypeError(f"{user} needs a dense mdp. If this one is small, pass mdp.to_dense().")


def _dense_tables(transitions: ArrayLike, ends: ArrayLike | None) -> tuple[Table, Table, Table]:
    """The checked transitions, ends and continuation."""
    if _sparse.is_sparse(ends):
        raise ValueError("ends is sparse, but transitions is dense. Give both in the same form.")
    if isinstance(transitions, np.ndarray) and transitions.ndim == 3:
        _memory.require_dense_mdp(len(transitions), transitions.shape[1])
    shape = _checks.finite("transitions", transitions).shape
    if len(shape) != 3 or shape[0] != shape[2] or 0 in shape:
        raise ValueError(
            f"transitions must have shape [states, actions, states], but has shape {shape}. "
            "If the action comes first, pass transitions.transpose(1, 0, 2)."
        )
    moves = _checks.probabilities("transitions", transitions)
    ending = np.zeros(shape) if ends is None else _checks.finite("ends", ends, shape)
    if ending.min() < 0 or ending.max() > 1:
        raise ValueError("ends must hold probabilities between 0 and 1, or True and False.")
    return _checks.frozen(moves), _checks.frozen(ending), _checks.frozen(moves * (1 - ending))
