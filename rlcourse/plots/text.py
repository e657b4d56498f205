"""Text as cell outputs: sentences, tables and listings."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from IPython.display import Markdown, display


def say(text: str) -> None:
    """Show Markdown, so that a sentence can carry a number that was just computed.

    Example:
        >>> say(f"The horizon is **{1 / (1 - 0.9):.0f}** steps.")
        <IPython.core.display.Markdown object>
    """
    display(Markdown(text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Show a table whose cells are Markdown.

    Example:
        >>> table([r"$\\gamma$", "Horizon"], [[0.9, 10], [0.99, 100]])
        <IPython.core.display.Markdown object>
    """
    lines = [header, ["---"] * len(header), *rows]
    cells = [[_cell(cell) for cell in line] for line in lines]
    say("\n".join(f"| {' | '.join(line)} |" for line in cells))


def show_source(*functions: Callable[..., Any]) -> None:
    """Show functions as they stand in the installed package, less all but a docstring's first line.

    The reader sees the code that runs, so there is no second copy to drift.

    Example:
        >>> from rlcourse.rules import greedy
        >>> show_source(greedy)
        <IPython.core.display.Markdown object>
    """
    listing = "\n\n\n".join(_without_long_docstring(function) for function in functions)
    say(f"```python\n# from {functions[0].__module__}\n{listing}\n```")


def _cell(value: object) -> str:
    text = re.sub(r"^-(?=\d)", "−", str(value)).replace("|", r"\|")
    return text.replace(" ± ", "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}")


def _without_long_docstring(function: Callable[..., Any]) -> str:
    source = textwrap.dedent(inspect.getsource(function))
    lines, definition = source.splitlines(), ast.parse(source).body[0]
    if isinstance(definition, ast.FunctionDef) and (text := ast.get_docstring(definition)):
        docstring = definition.body[0]
        summary = f'{" " * docstring.col_offset}"""{text.splitlines()[0]}"""'
        lines[docstring.lineno - 1 : docstring.end_lineno] = [summary]
    return "\n".join(lines)
