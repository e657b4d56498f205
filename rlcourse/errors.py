"""How the algorithms say that they have no answer."""

from collections.abc import Sequence

import numpy as np


class DivergenceError(ArithmeticError):
    """The values blew up, or are infinite, so there is no result to return.

    Attributes:
        sizes: The largest absolute value at each check before the run was stopped, for plotting.

    Example:
        A loop that pays 1 for ever, without a discount:

        >>> from rlcourse import FiniteMDP
        >>> from rlcourse.planning import evaluate_policy
        >>> try:
        ...     evaluate_policy(FiniteMDP([[[1.0]]], [[1.0]], gamma=1.0), [0])
        ... except DivergenceError as error:
        ...     print(str(error).split(":")[0])
        With gamma = 1 the return from state 0 is not finite
    """

    def __init__(self, message: str, sizes: Sequence[float] = ()) -> None:
        super().__init__(message)
        self.sizes = np.array(sizes, dtype=float)


class ConvergenceWarning(UserWarning):
    """A loop stopped without meeting its stopping rule. The result has ``converged = False``.

    Example:
        >>> import warnings
        >>> from rlcourse import FiniteMDP
        >>> from rlcourse.planning import value_iteration
        >>> with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        ...     cut = value_iteration(FiniteMDP([[[1.0]]], [[1.0]], gamma=0.5), max_iterations=3)
        >>> cut.values.tolist(), cut.converged
        ([1.75], False)
    """
