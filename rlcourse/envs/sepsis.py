"""ICU-Sepsis (Choudhary et al., 2024): an MDP estimated from MIMIC-III (Johnson et al., 2016).

It is a benchmark for algorithms. Nothing learned from it is advice on treating a patient.
"""

import importlib.util
from dataclasses import replace
from pathlib import Path

import numpy as np

from rlcourse.envs.problems import LoggedProblem
from rlcourse.mdp import FiniteMDP
from rlcourse.transitions import Transitions

DIED, SURVIVED = 713, 714


class _Sepsis(LoggedProblem):
    def log(self, episodes: int, seed: int) -> Transitions:
        """A record holds what became of the patient, and not the chance of it."""
        data = super().log(episodes, seed)
        return replace(data, reward=data.next_obs == SURVIVED)


def icu_sepsis() -> LoggedProblem:
    """716 states, 25 treatments, and the clinicians' estimated policy as the behaviour.

    Survival pays 1 and gamma is 1, so a policy's value is its chance of survival. The tables come
    from the optional ``icu-sepsis`` package, which is not imported, since that would load ``gym``.

    Example:
        >>> icu_sepsis().mdp
        FiniteMDP(gamma=1.0, n_states=716, n_actions=25)
    """
    from scipy import sparse  # rlcourse.envs must import without SciPy

    package = importlib.util.find_spec("icu_sepsis")
    if package is None or package.origin is None:
        raise ImportError("ICU-Sepsis is optional. Run: pip install --no-deps icu-sepsis==2.0.1")
    with np.load(Path(package.origin).parent / "envs" / "assets" / "dynamics.npz") as tables:
        moves, start, clinicians = tables["tx_mat"], tables["d_0"], tables["expert_policy"]
    rewards = moves[:, :, SURVIVED].copy()
    rewards[DIED:] = 0
    transitions = sparse.csr_array(moves.reshape(-1, len(moves)))
    ends = transitions.copy()
    ends.data = (ends.indices >= DIED).astype(float)
    clinicians[DIED:] = 1 / clinicians.shape[1]  # the tables give no action once it is over
    return _Sepsis(FiniteMDP(transitions, rewards, 1.0, ends=ends, start=start), clinicians)
