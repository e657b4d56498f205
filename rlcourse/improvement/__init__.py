"""From a log to a policy, and a verdict on whether it is an improvement (chapter 16)."""

from rlcourse.improvement.decision import Decision
from rlcourse.improvement.evidence import Estimate, Evidence
from rlcourse.improvement.pipeline import improve
from rlcourse.improvement.policies import TablePolicy, load_policy

__all__ = ["Decision", "Estimate", "Evidence", "TablePolicy", "improve", "load_policy"]
