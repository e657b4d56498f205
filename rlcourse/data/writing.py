"""Save a log, or export it."""

import os
from pathlib import Path
from typing import Any

from rlcourse.data.log import Log
from rlcourse.data.minari_datasets import write_minari
from rlcourse.data.reading import read
from rlcourse.data.saved import write_saved
from rlcourse.transitions import Transitions


def _as_log(data: Log | Transitions) -> Log:
    if not isinstance(data, Log | Transitions):
        raise TypeError(
            f"data must be a Log or Transitions, but is of type {type(data).__name__}. "
            "Pass it through read first."
        )
    return data if isinstance(data, Log) else read(data)


def save(data: Log | Transitions, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a log to one versioned NPZ file, which :func:`read` gives back as it was.

    ``Transitions`` go through :func:`read` first. An interruption never leaves part of a file.

    Raises:
        FileExistsError: If ``path`` exists, unless ``overwrite`` is true.

    Example:
        >>> import tempfile
        >>> log = read({"state": ["worn"], "action": ["fix"], "reward": [1], "done": [True]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     save(log, f"{folder}/pumps.npz")
        ...     read(f"{folder}/pumps.npz").action_labels
        ('fix',)
    """
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file, such as {path / 'log.npz'}.")
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or pass overwrite=True.")
    write_saved(_as_log(data), path)


def to_minari(data: Log | Transitions, dataset_id: str) -> Any:
    """Add a log to Minari's local datasets, and return the ``minari.MinariDataset``.

    Labels go into its metadata, where :func:`read` finds them. Action probabilities are left out.

    Args:
        data: The log.
        dataset_id: Such as ``"lab/pump-v0"``.

    Raises:
        FileExistsError: If the id is taken.

    Example:
        >>> import os, tempfile
        >>> from unittest.mock import patch
        >>> log = read({"state": [0, 1], "action": [1, 0], "reward": [0, 1], "done": [0, 1]})
        >>> with tempfile.TemporaryDirectory() as folder:  # in place of Minari's usual one
        ...     with patch.dict(os.environ, MINARI_DATASETS_PATH=folder):
        ...         to_minari(log, "lab/pump-v0")[0].rewards.tolist()
        [0.0, 1.0]
    """
    return write_minari(_as_log(data), dataset_id)
