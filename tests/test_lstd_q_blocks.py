import numpy as np
import pytest
from scipy import sparse

from rlcourse import Transitions
from rlcourse.linear import lstd, lstd_q
from rlcourse.linear.lspi import gram_matrix


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_summing_by_blocks_is_lstd_on_the_features_of_pairs(form):
    rng, n = np.random.default_rng(0), 4000
    dense = rng.normal(size=(2, n, 5))
    phi, next_phi = map(form, dense)
    action, reward, ended = rng.integers(3, size=n), rng.normal(size=n), rng.random(n) < 0.1
    data = Transitions(obs=action, action=action, reward=reward, next_obs=action, terminated=ended)
    policy = rng.dirichlet(np.ones(3), n) * (rng.random((n, 3)) < 0.6)
    paid = reward + 0.9 * ~ended * -2 * (1 - policy.sum(axis=1))
    pairs, next_pairs = np.einsum("kna,knd->knad", [np.eye(3)[action], policy], dense)
    expected = lstd(pairs.reshape(n, -1), paid, next_pairs.reshape(n, -1), ended, 0.9, ridge=0.5)
    for gram in None, gram_matrix(data, phi, 3):
        found = lstd_q(data, phi, next_phi, policy, 0.9, ridge=0.5, floor=-2, gram=gram)
        np.testing.assert_allclose(found.ravel(), expected)
