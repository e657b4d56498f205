"""Loading a numeric CSV file, against ``pandas.read_csv`` alone."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measure import peak_megabytes
from benchmarks.race import compare, run

LENGTH = 50


def _write(path: Path, rows: int, discrete: bool) -> None:
    """Episodes of 50 steps, in 1,000 states or with a state of four numbers."""
    rng, step = np.random.default_rng(0), np.arange(rows)
    states = rng.integers(1000, size=(1, rows + 1)) if discrete else rng.normal(size=(4, rows + 1))
    columns: dict[str, Any] = {"episode": step // LENGTH, "step": step % LENGTH}
    columns |= {f"state_{i}": own[:-1] for i, own in enumerate(states)}
    columns |= {"action": rng.integers(4, size=rows), "reward": rng.normal(size=rows)}
    columns |= {f"next_state_{i}": own[1:] for i, own in enumerate(states)}
    columns["truncated"] = step % LENGTH == LENGTH - 1
    pd.DataFrame(columns).round(6).to_csv(path, index=False)


def _timed(start: float, rewards: Any) -> dict[str, Any]:
    seconds = time.process_time() - start
    return {"seconds": seconds, "reward_sum": float(rewards.sum()), "peak_mb": peak_megabytes()}


def ours(path: str) -> dict[str, Any]:
    from rlcourse.data import load

    return _timed(time.process_time(), load(path).reward)


def theirs(path: str) -> dict[str, Any]:
    return _timed(time.process_time(), pd.read_csv(path)["reward"])


def _compare(rows: int, discrete: bool, repeats: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        _write(path := Path(folder, "log.csv"), rows, discrete)
        pairs = [(run(ours, path=str(path)), run(theirs, path=str(path))) for _ in range(repeats)]
    np.testing.assert_allclose(*(side["reward_sum"] for side in pairs[0]))
    return compare(pairs) | {"peak_mb": max(mine["peak_mb"] for mine, _ in pairs)}


def million_rows(rows: int = 1_000_000, repeats: int = 3) -> dict[str, Any]:
    """``ratio`` is pandas's time over ours, and the aim is a third or more."""
    vectors, table = (_compare(rows, discrete, repeats) for discrete in (False, True))
    tabular = {f"tabular_{key}": value for key, value in table.items()}
    return {**vectors, **tabular, "rows": rows, "peer": f"pandas=={pd.__version__}"}
