"""The command line's side of reading: its shared options, and ``rlcourse inspect``."""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from rlcourse.data.log import Log
from rlcourse.data.options import CHOICES, COLUMNS, Options
from rlcourse.data.reading import read
from rlcourse.data.table import listed

_HELP = {
    "states": "treat states as labels, or as measurements",
    "actions": "treat actions as labels, or as measurements",
    "endings": "what an episode's end is, where no flag says (default: truncated)",
    "decimal": "the decimal mark",
}


def add_reading_options(add_argument: Callable[..., object]) -> None:
    """Add the argument ``log``, and the options that say how to read it."""
    add_argument("log", type=Path, help="a CSV, Parquet, NPZ or HDF5 file, or a Minari folder")
    for name, about in COLUMNS.items():
        add_argument(f"--{name.replace('_', '-')}", metavar="COLUMNS", help=f"what holds {about}")
    add_argument("--ignore", metavar="COLUMNS", help="columns to pass over, such as a,b")
    for name, about in _HELP.items():
        add_argument(f"--{name}", choices=CHOICES[name], help=about)
    add_argument("--separator", help="one character, tab or space")
    add_argument("--encoding", help="such as cp1250 or shift_jis")


def read_from(arguments: argparse.Namespace) -> Log:
    """Read the log that the arguments of :func:`add_reading_options` describe."""
    return read(arguments.log, **{f.name: getattr(arguments, f.name) for f in fields(Options)})


def _summary(log: Log) -> dict[str, Any]:
    def space(labels: tuple[str, ...] | None, columns: tuple[str, ...]) -> dict[str, Any]:
        kind = "continuous" if labels is None else "discrete"
        return {"kind": kind, "size": len(labels or columns), "columns": columns, "labels": labels}

    data = log.transitions
    return {
        "transitions": len(data),
        "episodes": int(log.episode[-1]) + 1,
        "terminated": int(data.terminated.sum()),
        "truncated": int(data.truncated.sum()),
        "reward_sum": float(data.reward.sum()),
        "state": space(log.state_labels, log.state_columns),
        "action": space(log.action_labels, log.action_columns),
        "columns": dict(log.columns),
        "left_out": log.left_out,
        "warnings": log.warnings,
    }


def _as_text(summary: dict[str, Any]) -> str:
    counts = "transitions", "episodes", "terminated", "truncated"
    lines = [f"{key.title():<13}{summary[key]:,}" for key in counts]
    lines.append(f"{'Reward sum':<13}{summary['reward_sum']:,.10g}")
    for role in ("state", "action"):
        own = summary[role]
        names = listed(own["labels"] or own["columns"], most=12)
        lines.append(f"{role.title() + 's':<13}{own['kind']}, {own['size']:,}: {names}")
    alike: dict[str, list[str]] = {}
    for name, meaning in summary["columns"].items():
        alike.setdefault(meaning, []).append(name)
    for title, notes in (
        ("Columns", [f"{listed(names)}: {meaning}" for meaning, names in alike.items()]),
        ("Left out", summary["left_out"] or ["Nothing."]),
        ("Warnings", summary["warnings"] or ["None."]),
    ):
        lines += ["", title, *(f"  {note}" for note in notes)]
    return "\n".join(lines)


def add_inspect_options(add: Callable[..., object]) -> None:
    """The command's arguments."""
    add_reading_options(add)
    add("--json", action="store_true", help="print one JSON object")


def inspect(arguments: argparse.Namespace) -> None:
    """Print what a log holds, and how it was understood."""
    summary = _summary(read_from(arguments))
    text = json.dumps(summary) if arguments.json else _as_text(summary)
    encoding = sys.stdout.encoding or "utf-8"  # a console may lack a label's letters
    print(text.encode(encoding, "backslashreplace").decode(encoding))
