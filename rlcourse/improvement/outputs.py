"""The folder that ``improve`` writes."""

import csv
import io
import json
import os
import re
import tempfile
from pathlib import Path

import numpy as np

from rlcourse._files import write_atomically
from rlcourse._reports import as_text
from rlcourse.improvement.decision import Decision
from rlcourse.improvement.policies import NETWORK_FILE, POLICY_FILE, TablePolicy, save_policy
from rlcourse.improvement.report import render

#: The summary comes last, so a folder that has one is complete.
FILES = POLICY_FILE, NETWORK_FILE, "policy.csv", "report.html", "summary.json"


def check_folder(out: Path, overwrite: bool) -> None:
    """Refuse a folder that cannot be written, or that holds earlier output."""
    nearest = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise NotADirectoryError(f"{nearest} is not a folder that can be written. Choose another.")
    earlier = [name for name in FILES if os.path.lexists(out / name)]
    if earlier and not overwrite:
        raise FileExistsError(
            f"{out} already holds {', '.join(earlier)}. Choose another folder, or pass "
            "--overwrite (in Python, overwrite=True)."
        )


def write(decision: Decision, out: Path, overwrite: bool) -> None:
    """Earlier files stay until the new ones are all ready, and then none is left over."""
    check_folder(out, overwrite)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".draft-") as name:
        draft, summary = Path(name), json.dumps(decision.summary(), indent=2, allow_nan=False)
        save_policy(decision.policy, draft)
        if isinstance(decision.policy, TablePolicy) and decision.kind == "table":
            write_atomically(draft / "policy.csv", _table(decision.policy))
        write_atomically(draft / "report.html", render(decision))
        write_atomically(draft / "summary.json", summary + "\n")
        for file in reversed(FILES):
            (out / file).unlink(missing_ok=True)
        for file in FILES:
            if (draft / file).exists():
                (draft / file).replace(out / file)


def _table(policy: TablePolicy) -> str:
    """A row for each action that has a chance."""
    states = [_cell(policy.describe(row)) for row in range(len(policy.table))]
    actions, text = [_cell(label) for label in policy.action_labels], io.StringIO()
    table = csv.writer(text)
    table.writerow(["state", "action", "probability"])
    for state, action in np.argwhere(policy.table > 0).tolist():
        table.writerow([states[state], actions[action], f"{policy.table[state, action]:.12g}"])
    return text.getvalue()


def _cell(label: str) -> object:
    """A negative number is no formula, so it stays as it is."""
    return label if re.fullmatch(r"-[0-9]{1,15}(\.[0-9]+)?", label) else as_text(label)
