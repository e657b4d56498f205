"""Theorem boxes from plain Markdown.

MyST directives show as raw text in Jupyter and Colab, so the notebooks write a result as a
blockquote that opens with its label in bold. The book draws it as a box, links its mentions, and
indexes its name, so that a search for it leads to the box.
"""

import re

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

LABEL = re.compile(r"\b(Theorem|Lemma|Proposition|Corollary|Definition|Algorithm) (\d+)\.(\d+)\b")


def anchor(label: re.Match[str]) -> str:
    return "-".join(label.groups()).lower()


def draw_boxes(app: Sphinx, doctree: nodes.document) -> None:
    for quote in list(doctree.findall(nodes.block_quote)):
        opening = quote.children[0]
        heading = next((child for child in opening.children if child.astext()), None)
        if isinstance(heading, nodes.strong) and (label := LABEL.match(heading.astext())):
            assert isinstance(opening, nodes.Element)
            opening.remove(heading)
            box = nodes.admonition(classes=["result", label[1].lower()], ids=[anchor(label)])
            box += nodes.title("", "", *heading.children)
            box += [child for child in quote.children if child.astext().strip()]
            entries = [("single", t, anchor(label), "main", None) for t in terms(heading.astext())]
            quote.replace_self([addnodes.index(entries=entries), box])


def terms(title: str) -> list[str]:
    """The names in a box's title. An algorithm is also known by any initials in them."""
    name = title.partition("(")[2].rpartition(")")[0]
    if not title.startswith("Algorithm"):
        return [name] if name else []
    return sorted({*name.split(", "), *re.findall(r"\b[A-Z]{2,}\b", name)})


def link_mentions(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    pages = {name[9:11].lstrip("0"): name for name in app.env.found_docs if name[:9] == "chapters/"}
    for text in list(doctree.findall(nodes.Text)):
        if not isinstance(text.parent, nodes.paragraph) or not LABEL.search(text):
            continue
        pieces: list[nodes.Node] = []
        position = 0
        for label in LABEL.finditer(text):
            if label[2] in pages:
                uri = f"{app.builder.get_relative_uri(docname, pages[label[2]])}#{anchor(label)}"
                pieces.append(nodes.Text(text[position : label.start()]))
                pieces.append(nodes.reference("", label[0], refuri=uri, internal=True))
                position = label.end()
        text.parent.replace(text, [*pieces, nodes.Text(text[position:])])
