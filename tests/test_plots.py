import ast
import inspect
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from rlcourse import plots
from rlcourse.planning import value_iteration
from rlcourse.plots import pictures, text


@pytest.fixture
def shown(monkeypatch):
    outputs = []
    for module in (pictures, text):
        monkeypatch.setattr(module, "display", lambda output: outputs.append(output.data))
    return outputs


def test_intervals_equal_scipys():
    samples = np.random.default_rng(0).normal(size=8)
    expected = stats.ttest_1samp(samples, 0).confidence_interval()
    np.testing.assert_allclose(plots.interval(samples)[1:], expected)
    expected = stats.binomtest(3, 20).proportion_ci(method="wilson")
    np.testing.assert_allclose(plots.interval(np.arange(20) < 3)[1:], expected)


def test_one_run_has_no_interval():
    with pytest.raises(ValueError, match="at least two runs"):
        plots.interval([1.0])


def test_a_listing_is_the_code_that_runs(shown):
    plots.show_source(value_iteration)
    (listed,) = ast.parse(shown[0].strip("`").removeprefix("python")).body
    (real,) = ast.parse(inspect.getsource(value_iteration)).body
    assert list(map(ast.dump, listed.body[1:])) == list(map(ast.dump, real.body[1:]))


def test_alt_text_stays_text(shown):
    plots.show(plots.panels()[0], alt='"><script>', caption="")
    assert 'alt="&quot;&gt;&lt;script&gt;"' in shown[0]


def test_a_sliders_labels_stay_text(shown):
    plots.slider([plots.panels()[0]], ["<b>"], name='"><i>', alt="", caption="")
    assert "<b>" not in shown[0] and "<i>" not in shown[0] and "&lt;b&gt;" in shown[0]


@pytest.mark.parametrize(
    ("figures", "options", "cause"),
    [
        (2, {"labels": [1]}, "labels has 1 entries, but figures has 2"),
        (2, {"start": 2}, "start is position 2"),
        (0, {}, "figures has only 0"),
        (2, {"seconds": 0}, "seconds must be positive"),
    ],
)
def test_a_bad_animation_names_the_cause(figures, options, cause):
    with pytest.raises(ValueError, match=cause):
        plots.animate([plots.panels()[0]] * figures, alt="", caption="", **options)


def test_a_failed_claim_says_that_it_is_expected_and_a_message_of_its_own_is_kept():
    session = """
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.showtraceback = lambda *arguments, **options: None
shell.run_cell("from rlcourse import plots; plots.explain_claims(); plots.explain_claims()")
for cell in ("assert 1 < 2", "assert 2 < 1", "assert 2 < 1, 'mine'"):
    print(shell.run_cell(cell).error_in_exec)
"""
    printed = subprocess.check_output([sys.executable, "-c", session], text=True).splitlines()
    assert printed[0] == "None" and "is expected" in printed[1] and printed[2] == "mine"
