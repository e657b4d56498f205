"""The process that runs one submission.

It announces each step in a log before taking it. If it dies, the supervisor then knows what to
leave out of the next try.
"""

import json
import linecache
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import psutil

import rlcourse
from rlcourse.grading.deadline import OutOfTime, deadline
from rlcourse.grading.tasks import tasks_of
from rlcourse.teaching import hidden

IMPORT_SECONDS = 120
# Of a task's several versions in one notebook, how many of the last are tried.
VERSIONS = 4
_RANK = ["not attempted", "failed", "timed out", "flagged", "passed"]

Log = Callable[..., None]


def run_statements(job: dict[str, Any], log: Log) -> dict[str, list[Any]]:
    """Run the notebook, and return every function that was offered for each task."""
    offered: dict[str, list[Any]] = {task: [] for task in job["tasks"]}
    checked: dict[str, Any] = {}
    for module in (rlcourse, rlcourse.grading):  # a check cell only tells us the answer's name
        vars(module)["check"] = lambda task, answer: checked.update({task: answer})
        vars(module)["score"] = lambda exercise: None
    # `%pip` and `!` lines have become calls on get_ipython(), which does nothing here.
    namespace = {"__name__": "__main__", "get_ipython": MagicMock(), "display": MagicMock()}
    waiting = [item for item in enumerate(job["statements"]) if item[0] not in job["skip"]]
    spent = 0.0
    while waiting:  # a statement that came before a name that it needs gets another turn
        early = []
        for index, statement in waiting:
            kind, start = statement["kind"], time.monotonic()
            # A notebook that has had its time still gets its definitions and its quick lines.
            seconds = job["seconds"] if spent < 3 * job["seconds"] else min(job["seconds"], 0.2)
            seconds = IMPORT_SECONDS if kind == "import" else seconds
            log(step=index, seconds=seconds)
            error = execute(statement["code"], f"<statement {index}>", namespace, seconds)
            spent += (time.monotonic() - start) * (kind == "other")
            if isinstance(error, NameError):
                early.append((index, statement, error))
            elif error:
                report(statement, error, log)
            for task, versions in offered.items():
                for answer in (namespace.get(task[3:]), checked.get(task)):
                    if callable(answer) and not any(answer is known for known in versions):
                        versions.append(answer)
        if len(early) == len(waiting):
            for _, statement, error in early:
                report(statement, error, log)
            break
        waiting = [(index, statement) for index, statement, _ in early]
    return offered


def execute(
    code: str, name: str, namespace: dict[str, Any], seconds: float
) -> BaseException | None:
    """Run one statement, and return what it raised."""
    linecache.cache[name] = len(code), None, code.splitlines(keepends=True), name
    try:
        with deadline(seconds):
            exec(compile(code, name, "exec"), namespace)
    except BaseException as error:
        return error.with_traceback(None)  # frees whatever the statement had allocated
    return None


def report(statement: dict[str, Any], error: BaseException, log: Log) -> None:
    """Note a failed statement. A stub that was called is no news."""
    if isinstance(error, OutOfTime):
        log(note=f"cell {statement['cell']} timed out")
    elif isinstance(error, EOFError):
        log(note=f"cell {statement['cell']} asked for input()")
    elif not isinstance(error, NotImplementedError):
        described = traceback.format_exception_only(error)[-1].strip()[:120]
        log(note=f"cell {statement['cell']} raised {described}")


def die_with_supervisor(pipe: int) -> None:
    """The pipe closes if the supervisor is killed, and then nobody else would stop us."""
    os.read(pipe, 1)
    for child in psutil.Process().children(recursive=True):
        child.kill()
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def main(job_file: Path) -> None:
    """Do the job, and log a verdict for each version of each answer."""
    job, own_pid = json.loads(job_file.read_text("utf-8")), os.getpid()
    events = os.open(job["log"], os.O_WRONLY | os.O_APPEND)

    def log(**event: Any) -> None:
        if os.getpid() != own_pid:  # the submission forked
            os._exit(0)
        os.write(events, json.dumps(event).encode() + b"\n")

    threading.Thread(target=die_with_supervisor, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # input() meets the end of a file at once
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**9, 10**9))
    secrets = hidden.load(job["hidden"] and Path(job["hidden"]))
    tasks = tasks_of(job["exercise"])
    for task, versions in run_statements(job, log).items():
        verdicts = []
        for answer in reversed(versions[-VERSIONS:]):
            rounds = len(secrets.seeds) + 2
            log(step=task, seconds=hidden.PATIENCE * tasks[task].seconds, rounds=rounds)
            verdicts.append(hidden.mark(task, answer, secrets))
            if verdicts[-1].points:
                break
        if verdicts:
            best = max(verdicts, key=lambda verdict: _RANK.index(verdict.status))
            log(task=task, **asdict(best))
            if best is not verdicts[0] and verdicts[0].status != "not attempted":
                log(note=f"{task} is defined more than once, and the best version counted")
        else:
            text = f"The notebook defines no function called `{task[3:]}`, or its cell did not run."
            log(task=task, status="missing", points=0, feedback=text)
    log(done=True)
    os.read(os.pipe()[0], 1)  # wait to be ended, together with anything that the notebook started
