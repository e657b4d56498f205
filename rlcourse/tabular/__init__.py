"""Learning with a table: Monte Carlo, TD(0), SARSA and Q-learning (chapter 2)."""

from rlcourse.tabular.control import ControlResult, q_learning, sarsa
from rlcourse.tabular.prediction import TableResult, monte_carlo, td_zero

__all__ = ["ControlResult", "TableResult", "monte_carlo", "q_learning", "sarsa", "td_zero"]
