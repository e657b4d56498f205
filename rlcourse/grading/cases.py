"""The parts that tasks are built from: calling an answer safely, and naming its mistake."""

import inspect
import pickle
import traceback
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlcourse._types import Array
from rlcourse.mdp import FiniteMDP
from rlcourse.transitions import Transitions

Answer = Callable[..., Any]


#: The hint for a bug hunt whose answer still behaves as the given code does.
UNTOUCHED = "This is what the code did when you got it. The bug is still there."


@dataclass(frozen=True)
class Task:
    """One coded task.

    Attributes:
        points: What it is worth.
        examine: Tries an answer on inputs that it draws from the generator, and raises
            ``Mistake`` at the first thing that is wrong. Hidden cases come from other generators.
        seconds: The time for all the cases.
        forbidden: The package's functions that would do the task for the student.
    """

    points: int
    examine: Callable[[Answer, np.random.Generator], None]
    seconds: float = 4.0
    forbidden: tuple[Answer, ...] = ()


class NotAttempted(Exception):
    """The answer is still a stub."""


class Mistake(Exception):
    """What went wrong, laid out for the student."""

    def __init__(self, hint: str, inputs: Mapping[str, Any], **found: Any) -> None:
        lines = [f"{name} = {_shown(value)}" for name, value in inputs.items()]
        lines += [f"{name}: {_shown(value)}" for name, value in found.items()]
        self.hint = hint
        super().__init__("\n".join(f"  {line}" for line in [*lines, f"Hint: {hint}"]))


def call(answer: Answer, inputs: Mapping[str, Any]) -> Any:
    """The answer's result on copies of the inputs, which it must leave as they were."""
    copies = deepcopy(dict(inputs))
    before = {name: _contents(value) for name, value in copies.items()}
    try:
        result = answer(*copies.values())
    except NotImplementedError:
        raise NotAttempted from None
    except (Exception, SystemExit) as error:
        raise Mistake(f"Your code raised {_described(error, answer)}", inputs) from None
    for name, value in copies.items():
        if _contents(value) != before[name]:
            raise Mistake(f"You changed the caller's `{name}`. Work on a copy of it.", inputs)
    if result is None and _is_empty(answer):
        raise NotAttempted
    if result is None:
        raise Mistake("Your function returned None. Is a `return` missing?", inputs)
    return result


def numbers(result: Any, shape: tuple[int, ...], inputs: Mapping[str, Any]) -> Array:
    """A result as a finite array of the given shape."""
    try:
        array = np.asarray(result, dtype=complex)
    except Exception:
        raise Mistake(f"Return numbers, in the shape {shape}.", inputs, got=result) from None
    if array.shape != shape:
        raise Mistake(f"Return the shape {shape}, not {array.shape}.", inputs, got=result)
    if not np.isfinite(array).all() or array.imag.any():
        raise Mistake(
            "The result holds a NaN, an infinity or a complex number.", inputs, got=result
        )
    return array.real


def compare(
    answer: Answer,
    inputs: Mapping[str, Any],
    expected: Array | float,
    slips: Mapping[str, Array | float],
    otherwise: str,
) -> None:
    """Demand ``expected``. ``slips`` maps each hint to the result that its mistake would give."""
    got = numbers(call(answer, inputs), np.shape(expected), inputs)
    if not np.allclose(got, expected, atol=1e-6):
        matches = (hint for hint, wrong in slips.items() if np.allclose(got, wrong, atol=1e-6))
        raise Mistake(next(matches, otherwise), inputs, expected=expected, got=got)


def _contents(value: Any) -> Any:
    """Equal for equal contents. Pickles are not: they record which parts are shared."""
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    if hasattr(value, "__dict__"):
        return {name: _contents(part) for name, part in vars(value).items()}
    return repr(value) if isinstance(value, dict | list | tuple) else pickle.dumps(value)


def _is_empty(answer: Answer) -> bool:
    """True for a body such as ``pass`` or ``...``, which has no names or variables of its own."""
    code = getattr(answer, "__code__", None)
    if code is None or code.co_names or code.co_freevars:
        return False
    return code.co_nlocals == len(inspect.signature(answer).parameters)


def _described(error: BaseException, answer: Answer) -> str:
    own_file = getattr(getattr(answer, "__code__", None), "co_filename", None)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == own_file]
    where = f"\n    at: {frames[-1].line}" if frames and frames[-1].line else ""
    return traceback.format_exception_only(error)[0].strip()[:300] + where


def _tables(value: Any) -> str:
    """The contents of a log or a small MDP, so that a failing case can be worked by hand."""
    if isinstance(value, Transitions):
        return "".join(f"\n{name:10} {column * 1}" for name, column in vars(value).items())
    if isinstance(value, FiniteMDP) and value.rewards.size * value.n_states <= 40:
        return f"\nrewards\n{value.rewards}\ncontinuation\n{value.continuation}"
    return ""


def _shown(value: Any) -> str:
    try:
        with np.printoptions(precision=4, suppress=True, threshold=40):
            text = str(value) + _tables(value)
            if isinstance(value, float) or (isinstance(value, np.ndarray) and value.ndim == 0):
                text = f"{value:.6g}"
    except Exception:
        text = f"<a {type(value).__name__} that cannot be printed>"
    return (text if len(text) <= 700 else text[:700] + " ...").replace("\n", "\n    ")
