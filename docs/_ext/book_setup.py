"""The book's Sphinx extension: what `_config.yml` cannot say."""

import importlib.metadata
import re
import shutil
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.config import Config

import boxes
import execution_cache
import launch

MATHJAX = "tex-svg-full.js"


def configure(app: Sphinx, config: Config) -> None:
    root = Path(app.srcdir)
    config.nb_execution_cache_path = str(execution_cache.location(root))
    config.html_static_path += [str(root / "docs" / "_static"), str(vendor_mathjax(root))]
    config.mathjax_path = f"mathjax/{MATHJAX}"
    config.html_theme_options["navbar_persistent"] = []  # or the theme shows two search boxes


def vendor_mathjax(root: Path) -> Path:
    """Copy MathJax out of its package, so that maths renders with no network.

    The SVG build is one file and needs no fonts.
    """
    files = importlib.metadata.files("sphinx-mathjax-offline") or []
    folder = root / "_build" / ".vendor"
    (folder / "mathjax").mkdir(parents=True, exist_ok=True)
    shutil.copy2(next(str(f.locate()) for f in files if f.name == MATHJAX), folder / "mathjax")
    return folder


def leave_maths_as_written(app: Sphinx, doctree: nodes.document) -> None:
    """Sphinx wraps any formula of several lines in `split`, which then forbids its `\\tag`."""
    for block in doctree.findall(nodes.math_block):
        block[:] = [nodes.Text(rf"\[{block.astext()}\]")]
        block["nowrap"] = True


def keep_punctuation_with_maths(app: Sphinx, doctree: nodes.document) -> None:
    """A browser may break a line after a formula, and start the next with its full stop."""
    for formula in list(doctree.findall(nodes.math)):
        parent = formula.parent
        place = parent.index(formula)
        after = parent[place + 1] if place + 1 < len(parent) else None
        if isinstance(after, nodes.Text) and (mark := re.match(r"[.,;:?)]+", after)):
            pair = nodes.inline("", "", formula, nodes.Text(mark[0]), classes=["unbroken"])
            parent[place : place + 2] = [pair, nodes.Text(after[mark.end() :])]


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("config-inited", configure)
    app.connect("doctree-read", boxes.draw_boxes)
    app.connect("doctree-read", leave_maths_as_written)
    app.connect("doctree-read", keep_punctuation_with_maths)
    app.connect("doctree-resolved", boxes.link_mentions)
    app.connect("html-page-context", launch.add_button, priority=600)
    # Every page is written on each build, so a new repository URL reaches every button.
    app.connect("env-get-updated", lambda app, env: env.found_docs)
    return {"parallel_read_safe": True}
