"""The ``rlcourse`` command. It imports only the sub-command that was asked for.

A sub-command ``NAME`` is two functions in one module: ``add_NAME_options(add_argument)``, and
``NAME(arguments)``, which does the work.
"""

import argparse
import importlib
import sys
from collections.abc import Sequence

from gymnasium.error import DependencyNotInstalled

from rlcourse.errors import DivergenceError

#: Each sub-command's module, and what it does.
COMMANDS = {
    "inspect": ("data.command", "say what a log holds, and how each column was understood"),
    "improve": ("improvement.command", "learn a policy from a log, and say whether it is better"),
    "grade": ("teaching.commands", "grade notebooks; it runs their code, and is not a sandbox"),
    "release": ("teaching.commands", "write the student notebooks from the solved masters"),
    "gradescope": ("teaching.commands", "pack an exercise's autograder for Gradescope"),
    "experiment": ("experiments.command", "remake a result that the book records"),
    "train": (
        "experiments.training",
        "train DQN on a game; the same command resumes a stopped run",
    ),
}


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command that ``argv`` names."""
    words = sys.argv[1:] if argv is None else list(argv)
    chosen = next((word for word in words if word in COMMANDS), None)
    parser = argparse.ArgumentParser(prog="rlcourse")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (place, about) in COMMANDS.items():
        own = commands.add_parser(name, help=about, description=about)
        if name == chosen:
            module = importlib.import_module(f"rlcourse.{place}")
            getattr(module, f"add_{name}_options")(own.add_argument)
            own.set_defaults(run=getattr(module, name), fail=own.error)
    arguments = parser.parse_args(words)
    try:
        arguments.run(arguments)
    except (ValueError, OSError, ImportError, DependencyNotInstalled, DivergenceError) as error:
        arguments.fail(str(error))
    except MemoryError as error:  # Python's own has no message
        arguments.fail(str(error) or "There is not enough memory.")
