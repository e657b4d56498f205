"""The public surface is what docs/api.md lists, and each name in it comes with an example."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import rlcourse

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
MODULES = [importlib.import_module(name) for name in re.findall(r"automodule:: (\S+)", PAGE)]
NAMES = {f"{module.__name__}.{name}": module for module in MODULES for name in module.__all__}


def test_the_api_page_lists_every_module_that_exports_names():
    found = [entry.name for entry in pkgutil.walk_packages(rlcourse.__path__, "rlcourse.")]
    exporting = {name for name in found if hasattr(importlib.import_module(name), "__all__")}
    assert exporting | {"rlcourse"} == {module.__name__ for module in MODULES}


@pytest.mark.parametrize("path", NAMES)
def test_a_public_name_is_used_in_an_example_that_runs(path):
    """pytest runs every example. A constant's or a type alias's is in its module's docstring."""
    module, name = NAMES[path], path.rpartition(".")[2]
    value = getattr(module, name)
    own = inspect.isroutine(inspect.unwrap(value)) or inspect.isclass(value)
    examples = doctest.DocTestParser().get_examples((value if own else module).__doc__ or "")
    assert not any(example.options.get(doctest.SKIP) for example in examples)
    assert any(example.want for example in examples), "no example shows a result"
    if not inspect.isclass(value):  # a record's example calls the function that returns it
        assert any(re.search(rf"\b{name}\b", example.source) for example in examples)
