"""Run an answer through its task's cases, and say how it went."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rlcourse.grading.cases import UNTOUCHED, Mistake, NotAttempted, Task
from rlcourse.grading.conditions import fixed_luck, quiet, watch_for_borrowing
from rlcourse.grading.deadline import OutOfTime, deadline
from rlcourse.grading.tasks import EXERCISES, all_tasks, tasks_of

Status = Literal["passed", "failed", "not attempted", "timed out", "flagged", "unknown task"]


@dataclass(frozen=True)
class Verdict:
    """What the checker made of one answer.

    Attributes:
        status: ``"passed"``, ``"failed"``, ``"not attempted"``, ``"timed out"``,
            ``"unknown task"``, or ``"flagged"`` if the answer calls the package's own solution.
        points: The points earned: all of the task's, or none.
        feedback: The failing input, the expected and the actual value, and a hint.

    Example:
        >>> verdict = judge("01.budget", lambda loss, gamma, first_residual: loss)
        >>> verdict.status, verdict.points, verdict.feedback.splitlines()[-1].strip()
        ('failed', 0, 'Hint: Return the shape (2,), not ().')
    """

    status: Status
    points: int = 0
    feedback: str = ""


_latest: dict[str, Verdict] = {}


def check(task: str, answer: Callable[..., Any]) -> None:
    """Try your function on a task such as ``"01.backup"``, and print feedback. It never raises.

    Example:
        >>> def budget(loss, gamma, first_residual):
        ...     return loss, 10
        >>> check("01.budget", budget)
        01.budget: failed.
          loss = 0.1
          gamma = 0.9
          first_residual = 1
          expected: epsilon = 0.000555556
          got: 0.1
          Hint: This epsilon is too large to be safe. Chain Theorems 1.3 and 1.4.
    """
    verdict = _latest[str(task)] = judge(task, answer)
    earned = f" ({verdict.points} points)" if verdict.points else ""
    print(f"{task}: {verdict.status}{earned}.\n{verdict.feedback}".rstrip())


def score(exercise: str) -> None:
    """Print the points that the latest checks earned on an exercise, such as ``"01"``.

    Example:
        >>> score("01")  # doctest: +ELLIPSIS
        01.backup         ... / 3  ...
        01.gauss_seidel   ... / 2  ...
        01.budget         ... / 2  ...
        01.worst_case     ... / 3  ...
        total             ... / 10
    """
    tasks = tasks_of(f"{exercise!s:0>2}"[:2])
    if not tasks:
        print(f"There is no exercise {exercise!r}. Choose from {', '.join(EXERCISES)}.")
        return
    width = max(map(len, tasks)) + 2
    for name, task in tasks.items():
        verdict = _latest.get(name)
        earned, status = (verdict.points, verdict.status) if verdict else (0, "not checked yet")
        print(f"{name:{width}} {earned} / {task.points}  {status}")
    total = sum(_latest[name].points for name in tasks if name in _latest)
    print(f"{'total':{width}} {total} / {sum(task.points for task in tasks.values())}")


def judge(task: str, answer: Callable[..., Any], *, seed: int = 0) -> Verdict:
    """The verdict that :func:`check` prints. Another ``seed`` draws other inputs.

    Example:
        >>> def budget(loss, gamma, first_residual):
        ...     raise NotImplementedError
        >>> judge("01.budget", budget, seed=1).status
        'not attempted'
    """
    if not isinstance(task, str) or task not in tasks_of(task[:2]):
        nearest = difflib.get_close_matches(str(task), all_tasks(), n=1, cutoff=0)[0]
        return Verdict("unknown task", feedback=f"The task's name comes first. Is it {nearest!r}?")
    return examine(tasks_of(task[:2])[task], answer, seed)


def examine(task: Task, answer: Callable[..., Any], seed: int) -> Verdict:
    """One answer's verdict on the cases that ``seed`` draws."""
    if not callable(answer):
        advice = "Pass the function itself, without calling it: no brackets after its name."
        return Verdict("failed", feedback=advice)
    with fixed_luck(), quiet(), watch_for_borrowing(task) as borrowed:
        verdict = _outcome(task, answer, seed)
    if borrowed:
        names = ", ".join(f"`{name}`" for name in sorted(borrowed))
        advice = f"Your answer calls {names}, which does the task for you. Write that yourself."
        return Verdict("flagged", feedback=advice)
    return verdict


def _outcome(task: Task, answer: Callable[..., Any], seed: int) -> Verdict:
    try:
        with deadline(task.seconds):
            task.examine(answer, np.random.default_rng(seed))
    except (NotAttempted, NotImplementedError):
        return Verdict("not attempted")
    except Mistake as mistake:
        status: Status = "not attempted" if mistake.hint == UNTOUCHED else "failed"
        return Verdict(status, feedback=str(mistake))
    except OutOfTime:
        advice = f"Stopped after {task.seconds:g} seconds. Is there a loop that never ends?"
        return Verdict("timed out", feedback=advice)
    except KeyboardInterrupt:
        return Verdict("failed", feedback="The check was interrupted.")
    except BaseException as error:  # an answer so odd that examining it fails
        return Verdict("failed", feedback=f"The result could not be used ({type(error).__name__}).")
    return Verdict("passed", task.points)
