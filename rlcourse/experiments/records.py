"""The file format of a recorded result: one JSON object."""

import importlib
import json
import platform
from collections.abc import Sequence
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import numpy as np

from rlcourse.experiments.experiment import Experiment

FORMAT_VERSION = 1

#: Each has a module of the same name, which is imported only when it is run.
EXPERIMENTS = [
    "dqn-ablation",
    "breakout",
    "hopper-policy",
    "hopper",
    "emaq-draws",
    "mbs-floor",
    "calibration",
    "sepsis",
]


def find(name: str) -> Experiment:
    """The experiment behind a record."""
    return importlib.import_module(f"rlcourse.experiments.{name.replace('-', '_')}").EXPERIMENT


def as_record(
    name: str, command: str, seeds: Sequence[int], settings: object, results: object
) -> dict[str, Any]:
    """The object that a file holds."""
    versions = {package: metadata.version(package) for package in ("gymnasium", "numpy", "torch")}
    return {
        "format_version": FORMAT_VERSION,
        "name": name,
        "command": command,
        "versions": {"python": platform.python_version(), **versions},
        "seeds": list(seeds),
        "settings": settings,
        "results": results,
    }


def measures(outcome: Any) -> dict[str, list[Any]]:
    """What is recorded of a ``DQNResult``."""
    return {
        "final_returns": outcome.final_returns.round(2).tolist(),
        "validation_returns": outcome.validation_returns.round(2).tolist(),
        "diverged": outcome.diverged.tolist(),
    }


def load_record(source: str | Path) -> dict[str, Any]:
    """Read a record that ships with the package, by name, or one of your own, by path.

    Returns:
        The file's object. Each ``["results"][variant][measure]`` is an array, with seeds first.

    Example:
        >>> record = load_record("dqn-ablation")
        >>> record["command"]
        'rlcourse experiment dqn-ablation'
        >>> record["results"]["plain DQN"]["final_returns"].shape == (len(record["seeds"]),)
        True
    """
    shipped = resources.files("rlcourse.experiments") / "recorded" / f"{source}.json"
    file = shipped if source in EXPERIMENTS else Path(source)
    if not file.is_file():
        raise FileNotFoundError(f"{source} is neither a file nor one of {list(EXPERIMENTS)}.")
    try:
        record = json.loads(file.read_bytes())
        version = int(record["format_version"])
        if version == FORMAT_VERSION:
            for measures in record["results"].values():
                for name, values in measures.items():
                    measures[name] = np.array(values)
                    if measures[name].dtype.kind not in "biuf":
                        raise ValueError(f"{name} holds something other than numbers")
            return record
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{source} is damaged, or is not a recorded result: {error!r}") from None
    raise ValueError(
        f"{source} has format version {version!r}, but this rlcourse reads version "
        f"{FORMAT_VERSION}. Upgrade the package."
    )
