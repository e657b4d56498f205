"""A chapter runs with no checkout beside it, and a rehearsal notices what it is meant to."""

import re
import subprocess
import sys

import pytest

from rehearsal import bare_python, code, publish, rehearse

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_chapter_runs_alone_on_an_installed_package(tmp_path, source):
    book, python = publish(tmp_path / "book"), bare_python(tmp_path / "env")
    missing = subprocess.run([python, "-c", "import rlcourse"], cwd=tmp_path, capture_output=True)
    assert missing.returncode
    cells = code(book / "chapters/01_value_iteration.ipynb")
    if source == "wheel":  # otherwise the notebook's first cell does the installing
        build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, book]
        subprocess.run(build, check=True)
        install = [python, "-m", "pip", "install", "-q", "--force-reinstall", "--no-deps"]
        subprocess.run([*install, *tmp_path.glob("*.whl")], check=True)
        cells = cells[:3]
    cells += [
        "from rlcourse.experiments import load_record; load_record('dqn-ablation');",
        f"import rlcourse; assert rlcourse.__file__.startswith({str(tmp_path / 'env')!r})",
    ]
    assert rehearse(cells, python=python) == []


def test_a_rehearsal_finds_errors_warnings_and_cells_that_cannot_run_twice():
    cells = ["seen = []", "seen.append(1); print(seen)", "import warnings; warnings.warn('mind')"]
    faults = rehearse([*cells, "1 / 0", "import os; assert not os.listdir()"], twice=True)
    assert len(faults) == 3
    for cause in ("ZeroDivisionError", "mind", "a second run shows something else: seen.append"):
        assert any(cause in fault for fault in faults)


def test_a_shift_moves_every_source_of_luck():
    draws = """
import gymnasium as gym, numpy as np
from sklearn.neural_network import MLPRegressor
from rlcourse import envs
network = MLPRegressor(solver="lbfgs", random_state=0).fit([[0.0]], [0.0])
raise SystemError(*(f"<{x:.9f}>" for x in [
    np.random.default_rng(0).random(),
    np.random.default_rng([0, 1]).random(),
    np.random.default_rng(np.random.SeedSequence(0, spawn_key=(2,))).random(),
    envs.random_mdp(2, 2, 0.9, seed=0).rewards[0, 0],
    gym.make("CartPole-v1").reset(seed=0)[0][0],
    network.coefs_[0].sum(),
]))
"""
    plain, moved = (re.findall(r"<(-?[\d.]+)>", *rehearse([draws], shift=n)) for n in (0, 1))
    assert len(plain) == len(moved) == 6 and not set(plain) & set(moved)
