"""What ``improve`` returns."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from rlcourse.data.log import Log
from rlcourse.improvement.candidates import Candidate
from rlcourse.improvement.coverage import Coverage
from rlcourse.improvement.evidence import Evidence
from rlcourse.improvement.policies import NetworkPolicy, TablePolicy
from rlcourse.improvement.verdicts import ASSUMPTIONS, Verdict

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Proposal:
    """The part of a :class:`Decision` that comes before the verdict."""

    policy: TablePolicy | NetworkPolicy
    chosen: Candidate
    scores: dict[Candidate, float]
    evidence: Evidence | None
    coverage: Coverage | None = None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Decision(Proposal):
    """A policy, and whether the log shows it to be better than the behaviour.

    Attributes:
        verdict: ``better``, ``not_better`` or ``cannot_tell``.
        reason: Why, in plain words.
        policy: It was fitted without the held-out episodes. Call it with states and a generator
            to draw actions. If those are discrete, it is a :class:`TablePolicy`.
        chosen: The policy's method and setting.
        scores: Each candidate's value in the comparison, which flatters the winner.
        evidence: What the held-out episodes say, or None if too few could be spared.
        coverage: How often the log tried each pair, if actions are discrete.
        log: The log, as it was understood.
        gamma: The discount factor.
        seed: What fixed the split and the resamples.

    Example:
        >>> from rlcourse.improvement import improve
        >>> log = {"state": ["worn"], "action": ["fix"], "reward": [1], "done": [True]}
        >>> decision = improve(log, gamma=0.9)  # one episode shows nothing, so it is only copied
        >>> decision.verdict, str(decision.chosen), decision.evidence
        ('cannot_tell', 'cloning', None)
    """

    verdict: Verdict
    reason: str
    log: Log
    gamma: float
    seed: int

    def __repr__(self) -> str:
        return f"Decision({self.verdict}: {self.chosen}. {self.reason})"

    @property
    def kind(self) -> Literal["table", "cells", "network"]:
        """``cells`` for continuous states, and ``network`` for continuous actions."""
        if self.log.action_labels is None:
            return "network"
        return "cells" if self.log.state_labels is None else "table"

    def summary(self) -> dict[str, Any]:
        """The content of ``summary.json``."""
        log = self.log
        logged = log.action_probability is not None or log.action_probabilities is not None
        return {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "reason": self.reason,
            "assumptions": list(ASSUMPTIONS),
            "kind": self.kind,
            "gamma": self.gamma,
            "seed": self.seed,
            "chosen": asdict(self.chosen),
            "candidates": [asdict(key) | {"score": score} for key, score in self.scores.items()],
            "evidence": self.evidence and asdict(self.evidence),
            "coverage": self.coverage and asdict(self.coverage),
            "log": {
                "transitions": len(log.transitions),
                "episodes": int(log.episode[-1]) + 1,
                "logged_probabilities": logged,
                "warnings": list(log.warnings),
                "left_out": list(log.left_out),
                "columns": dict(log.columns),
            },
        }
