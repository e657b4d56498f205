"""Learning from a fixed log, with tables: BCQ, BEAR, SPIBB, MBS and EMaQ (chapters 11 to 14).

Here too is off-policy evaluation, which values a policy from such a log (chapter 16).
The methods with networks are in :mod:`rlcourse.offline.deep` and
:mod:`rlcourse.offline.continuous`.

Example:
    >>> from rlcourse.envs import rare_transition
    >>> log = rare_transition().log(episodes=500, seed=0)
    >>> mbs_q_iteration(log, n_states=4, n_actions=2, gamma=1.0, threshold=0.01).policy[0]
    array([1., 0.])
"""

from rlcourse.offline.constraints import ConstrainedResult, bcq, bear, spibb
from rlcourse.offline.counting import CountedModel, clone_behaviour
from rlcourse.offline.coverage import concentrability
from rlcourse.offline.emaq import emaq_fixed_point, emaq_policy
from rlcourse.offline.evaluation import fitted_q_evaluation
from rlcourse.offline.importance import (
    doubly_robust,
    effective_sample_size,
    final_weights,
    per_decision,
    weighted_importance,
)
from rlcourse.offline.mbs import MBSResult, absorbing_mdp, mbs_policy_iteration, mbs_q_iteration
from rlcourse.offline.resampling import bootstrap

__all__ = [
    "ConstrainedResult",
    "CountedModel",
    "MBSResult",
    "absorbing_mdp",
    "bcq",
    "bear",
    "bootstrap",
    "clone_behaviour",
    "concentrability",
    "doubly_robust",
    "effective_sample_size",
    "emaq_fixed_point",
    "emaq_policy",
    "final_weights",
    "fitted_q_evaluation",
    "mbs_policy_iteration",
    "mbs_q_iteration",
    "per_decision",
    "spibb",
    "weighted_importance",
]
