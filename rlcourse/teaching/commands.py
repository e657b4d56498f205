"""The instructor's commands: ``release``, ``grade`` and ``gradescope``."""

import os
import signal
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import rlcourse
from rlcourse import _checks
from rlcourse.teaching import batch, masters, reports
from rlcourse.teaching.gradescope import bundle
from rlcourse.teaching.supervisor import Limits

_MASTERS = "the folder of masters and hidden.py (default: exercises/masters)"


def add_release_options(add: Callable[..., object]) -> None:
    """The arguments of ``release``."""
    add("--masters", type=Path, default=Path("exercises/masters"), help=_MASTERS)
    add("--out", type=Path, default=Path("exercises"), help="where to (default: exercises)")
    add("--check", action="store_true", help="write nothing, and fail if any is out of date")


def release(arguments: Namespace) -> None:
    """Write the student notebooks, or with ``--check`` say which are out of date."""
    stale = masters.release(arguments.masters, arguments.out, check=arguments.check)
    if arguments.check and stale:
        sys.exit("\n".join(f"{path} differs from its master." for path in stale))
    print("\n".join(f"Wrote {path}" for path in stale) or "Every notebook is up to date.")


def add_grade_options(add: Callable[..., object]) -> None:
    """The arguments of ``grade``."""
    add("submissions", type=Path, help="a folder, a zip archive or one notebook")
    add("--out", type=Path, required=True, help="the folder for the gradebook and the feedback")
    add("--masters", type=Path, help=_MASTERS)
    add("--jobs", type=int, help="files at a time (default: one for each core, up to 8)")
    add("--seconds", type=float, default=Limits.seconds, help="for each top-level statement")
    add("--memory", type=float, default=Limits.gigabytes, help="gigabytes for each file")


def grade(arguments: Namespace) -> None:
    """Grade a class, and say what needs a person's eye."""
    seconds = _checks.positive("--seconds", arguments.seconds)
    limits = Limits(seconds, _checks.number("--memory", arguments.memory, low=0.5))
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    jobs = min(cores, 8) if arguments.jobs is None else _checks.count("--jobs", arguments.jobs)
    folder = arguments.masters or _usual_masters()
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        results, moved = batch.grade(
            arguments.submissions, arguments.out, masters=folder, limits=limits, jobs=jobs
        )
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to go on from here.", file=sys.stderr)
        sys.exit(130)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    counts = Counter(status.partition(":")[0] for status in reports.statuses(results))
    summary = ", ".join(f"{counts[word]} {word}" for word in ("ok", "review", "not graded"))
    print(f"Wrote {arguments.out / 'gradebook.csv'}: {summary}.")
    for path in moved:
        print(f"A report had been edited, and is kept as {path}.")


def add_gradescope_options(add: Callable[..., object]) -> None:
    """The arguments of ``gradescope``."""
    add("exercise", help="its number, such as 04")
    add("--source", required=True, help="where pip finds the course: git+URL@TAG")
    add("--out", type=Path, default=Path("autograder.zip"), help="a new file to write")
    add("--masters", type=Path, help=_MASTERS)


def gradescope(arguments: Namespace) -> None:
    """Write one exercise's autograder."""
    folder = arguments.masters or _usual_masters()
    bundle(arguments.exercise, arguments.out, source=arguments.source, masters=folder)
    print(f"Wrote {arguments.out}")


def _usual_masters() -> Path | None:
    roots = Path(), Path(rlcourse.__file__).parents[1]
    return next(filter(Path.is_dir, (root / "exercises" / "masters" for root in roots)), None)
