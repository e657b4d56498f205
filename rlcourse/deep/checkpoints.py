"""Save a run, and take it up again. docs/formats.md describes the format."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from rlcourse._files import replacing
from rlcourse._types import Task
from rlcourse.deep.run import Run
from rlcourse.deep.saved import opening, storable
from rlcourse.deep.settings import DQNSettings

FORMAT_VERSION = 1


def describe(task: Task, seeds: list[int], settings: DQNSettings) -> dict[str, Any]:
    """What a checkpoint must agree on. A function's name says little, so only an id is kept."""
    name = task if isinstance(task, str) else "a function"
    return storable({"task": name, "seeds": seeds, **asdict(settings)})


def save(path: Path, run: Run, description: dict[str, Any]) -> None:
    """Write the whole run, from the CPU, so that the file opens on any device."""
    tensors = {name: tensor.cpu() for name, tensor in run.tensors().items()}
    content = {"format_version": FORMAT_VERSION, "run": description, "done": run.done}
    with replacing(path) as file:
        torch.save(content | {"tensors": tensors}, file)


def load(path: Path, run: Run, description: dict[str, Any]) -> None:
    """Put a saved run into a fresh one that has the same description."""
    with opening(path, "a DQN checkpoint", FORMAT_VERSION) as saved:
        # A setting that a later release added had its default in this run.
        stored = describe("", [], DQNSettings()) | saved["run"]
        done, tensors = int(saved["done"]), dict(saved["tensors"])
    wanted = run.tensors()
    changes = [f"{k} was {v!r}" for k, v in stored.items() if v != description.get(k)]
    if not changes and any(
        k not in tensors or tensors[k].shape != v.shape for k, v in wanted.items()
    ):
        changes = ["its task had other observations or actions"]
    if changes:
        raise ValueError(
            f"{path} is from another run: {', '.join(changes)}. Pass the same arguments to resume "
            "it, or choose another checkpoint file."
        )
    for name, tensor in wanted.items():
        tensor.copy_(tensors[name])
    run.resume_at(done)
