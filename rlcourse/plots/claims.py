"""What a reader is told when one of a chapter's ``assert`` lines fails."""

import ast

from IPython.core.getipython import get_ipython

_MESSAGE = (
    "This line checks a claim that the text makes about the book's own settings. If you changed a "
    "setting, its failure is expected: you have found a case where the claim does not hold. Put a "
    "# before the line to go on. If you changed nothing, the book is at fault: please report it."
)


class _Explain(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        node.msg = node.msg or ast.copy_location(ast.Constant(_MESSAGE), node)
        return node


def explain_claims() -> None:
    """Make each bare ``assert`` in later cells say that a changed setting may well break it.

    Outside a notebook this does nothing.

    Example:
        >>> explain_claims()
        >>> assert 0.9**22 < 0.1; print("the claim holds")
        the claim holds
    """
    shell = get_ipython()
    if shell and not any(isinstance(step, _Explain) for step in shell.ast_transformers):
        shell.ast_transformers.append(_Explain())
