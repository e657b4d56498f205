import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import nbformat
import numpy as np
import pytest
from packaging.requirements import Requirement
from PIL import Image

import execution_cache
import notebook_runs
import repository
import route

ROOT = Path(__file__).parents[1]
CHAPTER = "chapters/01_value_iteration.ipynb"


@pytest.fixture
def copy(tmp_path):
    folder = tmp_path / "copy"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "_build", "__pycache__"))
    return folder


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_one_command_points_every_notebook_at_a_fork(copy):
    repository.stamp(copy, "git@github.com:owner/fork.git", "autumn")
    assert repository.configured(copy) == ("https://github.com/owner/fork", "autumn")
    for path in repository.notebooks(copy):
        new, old = (nbformat.read(p, 4) for p in (path, ROOT / path.relative_to(copy)))
        assert 'SOURCE = "git+https://github.com/owner/fork@autumn"' in new.cells[0].source
        assert new.cells[1:] == old.cells[1:]


def test_a_bad_url_changes_nothing(copy):
    with pytest.raises(ValueError, match="URL must look like"):
        repository.stamp(copy, 'github.com/owner/"fork')
    assert (copy / "_config.yml").read_bytes() == (ROOT / "_config.yml").read_bytes()


def test_the_colab_button_follows_the_url_and_then_the_fork(copy, monkeypatch):
    monkeypatch.delenv("GITHUB_REPOSITORY", raising=False)
    repository.stamp(copy, "https://github.com/owner/book", "main")
    link = "https://colab.research.google.com/github/{}/blob/main/" + CHAPTER
    assert repository.colab_link(copy, CHAPTER) == link.format("owner/book")
    monkeypatch.setenv("GITHUB_REPOSITORY", "other/fork")
    assert repository.colab_link(copy, CHAPTER) == link.format("other/fork")


def test_the_lower_bounds_admit_colabs_versions():
    colab = dict(re.findall(r"(?m)^(\S+)==(\S+)", (ROOT / "constraints-colab.txt").read_text()))
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    pinned = [need for need in map(Requirement, needs) if need.name in colab]
    assert len(pinned) >= 8 and all(colab[need.name] in need.specifier for need in pinned)


def test_importing_the_package_leaves_torch_and_matplotlib_alone():
    code = "import sys, rlcourse, rlcourse.offline, rlcourse.cli; print(*sys.modules)"
    assert not {"torch", "matplotlib"} & set(run(sys.executable, "-c", code).split())


@pytest.mark.parametrize("file", ["rlcourse/mdp.py", "rlcourse/experiments/recorded/new.json"])
def test_a_change_to_the_package_discards_saved_outputs(copy, file):
    before = execution_cache.location(copy)
    assert execution_cache.location(copy) == before
    (copy / file).write_text("changed")
    assert execution_cache.location(copy) != before and not before.exists()


@pytest.mark.parametrize(
    ("seconds", "memory", "speed", "breaches"),
    [(59, 1e9, 1, 0), (61, 1e9, 1, 1), (61, 1e9, 3, 1), (61, 1e9, 0.5, 0), (121, 3e9, 0.5, 2)],
)
def test_a_notebook_is_held_to_its_limits(seconds, memory, speed, breaches):
    pace = 1 / (speed * notebook_runs.REFERENCE_SPEED)
    found = notebook_runs.Run(seconds=seconds, memory=memory, paces=[pace])
    assert len(notebook_runs.breaches(found, nbformat.read(ROOT / CHAPTER, 4))) == breaches


def test_the_readmes_example_prints_what_it_says():
    (code,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"))
    assert run(sys.executable, "-c", code).startswith(code.split("# ")[-1].strip())


def test_the_examples_of_a_new_rule_and_a_new_environment_run():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    rule, environment = re.findall(r"(?s)```python\n(.*?)```", page)
    for example in (rule, environment):
        assert "assert " in example
        exec(example, {})


@pytest.mark.slow
def test_the_welcome_pages_picture_is_what_its_code_draws(tmp_path):
    route.draw(4).savefig(tmp_path / "new.png", dpi=150)
    new, old = (
        np.asarray(
            Image.open(path).convert("L").reduce(12), dtype=float
        )  # fonts may differ a little
        for path in (tmp_path / "new.png", ROOT / "docs/_static/route.png")
    )
    assert np.abs(new - old).mean() < 2, "run `make picture`"
