"""Tell a source's format, and hand it to its reader."""

import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from rlcourse._types import Array
from rlcourse.data import limits, npz, saved
from rlcourse.data.arrays import Stored, read_arrays
from rlcourse.data.assemble import assemble
from rlcourse.data.delimited import read_delimited
from rlcourse.data.frames import read_arrow, read_frame
from rlcourse.data.log import Log, issue_warnings
from rlcourse.data.minari_datasets import read_minari
from rlcourse.data.options import Options
from rlcourse.data.table import Table, listed
from rlcourse.transitions import Transitions

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any] | Transitions"

_FORMATS = "CSV, TSV, Parquet, Feather, NPZ or HDF5"
_PICKLE = "a pickle, which is never opened because it can run code"
_REFUSED = {
    rb"\x80[\x02-\x05]": _PICKLE,
    rb"\x93NUMPY": "a single array with no names",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook",
    rb"SQLite format": "a database",
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"': "JSON",
}


def _refusal(path: Path, kind: str) -> ValueError:
    return ValueError(f"{path} is {kind}. Save the log as {_FORMATS}.")


def _read_archive(path: Path, options: Options) -> Table | Log:
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile:
        raise ValueError(f"{path} is a damaged or incomplete NPZ or zip file.") from None
    with archive:
        members = [m for m in archive.namelist() if not re.search(r"/$|^__MACOSX/", m)]
        if any(member.endswith(".npy") for member in members):
            arrays, skipped = npz.survey(archive)
            if saved.MARKER not in arrays:
                return read_arrays(arrays, options, skipped)
            if options != Options():
                raise ValueError(f"{path} is a saved log, so it takes no reading options.")
            return saved.read_saved(arrays, path)
    if {"xl/workbook.xml", "content.xml"} & set(members):
        raise _refusal(path, "a spreadsheet workbook")
    if any(member.endswith(".pkl") for member in members):
        raise _refusal(path, _PICKLE)
    if len(members) != 1:
        raise ValueError(f"{path} must hold one table, but holds {listed(members) or 'nothing'}.")
    return read_delimited(path, options, members[0])


def _read_path(path: Path, options: Options) -> Table | Log:
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    if (
        path.name in ("metadata.json", "main_data.hdf5")
        and path.with_name("metadata.json").exists()
    ):
        path = path.parent
    if path.is_dir():
        for folder in (path / "data", path):
            if (folder / "metadata.json").is_file():
                return read_minari(folder, options)
        if any(path.glob("*.parquet")) or any(path.glob("*=*/**/*.parquet")):
            return read_arrow(path, "parquet", options)
        raise ValueError(
            f"{path} is a folder, but has neither Minari's data/metadata.json nor Parquet files."
        )
    if not path.is_file():
        raise ValueError(f"{path} is not a regular file. Write the log to one first.")
    with path.open("rb") as file:
        start = file.read(520)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _read_archive(path, options)
    if start.startswith((b"PAR1", b"ARROW1")):
        return read_arrow(path, "parquet" if start.startswith(b"P") else "feather", options)
    if b"\x89HDF" in (start[:4], start[512:516]):
        from rlcourse.data.hdf5 import read_hdf5

        return read_hdf5(path, options)
    for pattern, kind in _REFUSED.items():
        if re.match(pattern, start):
            raise _refusal(path, kind)
    return read_delimited(path, options)


def read(source: Source, state: str | Sequence[str] | None = None, **options: Any) -> Log:
    """Read a log, with its labels, its action probabilities and an account of the reading.

    Args:
        source: The path of a CSV, TSV, Parquet, Feather, NPZ or HDF5 file, of a Minari dataset or
            of a saved log. Or a DataFrame, a dictionary of arrays, or ``Transitions``.
        state: The state's columns, as a list or as ``"a,b"``. By default, their names tell.
        options: ``next_state``, ``action``, ``reward``, ``episode``, ``step``, ``terminated``,
            ``truncated``, ``probability`` and ``ignore`` name columns in the same way. The others
            are ``states``, ``actions``, ``endings``, ``separator``, ``decimal`` and ``encoding``.
            See :doc:`data`.

    Raises:
        ValueError: If the log is damaged or ambiguous. The message says where, and what to do.

    Example:
        >>> log = read({"state": ["new", "trial"], "action": ["call", "wait"], "reward": [0, 9],
        ...             "next_state": ["trial", "paid"], "done": [False, True]})
        >>> log.state_labels, log.transitions.next_obs
        (('new', 'paid', 'trial'), array([2, 1]))
    """
    chosen = Options.of({"state": state, **options})
    if isinstance(source, Transitions):
        real = {"states": source.obs, "actions": source.action}
        kinds: dict[str, Any] = {
            name: "continuous"
            for name, values in real.items()
            if values.dtype.kind == "f" and getattr(chosen, name) is None
        }
        chosen = replace(chosen, **kinds)
        source = {field.name: getattr(source, field.name) for field in fields(source)}
    found: Table | Log
    if isinstance(source, str | os.PathLike):
        found = _read_path(Path(source).expanduser(), chosen)
    elif isinstance(source, pd.DataFrame):
        found = read_frame(source, chosen)
    elif isinstance(source, Mapping):
        found = read_arrays(dict(_stored(source)), chosen, [])
    else:
        raise TypeError(
            "source must be a path, a DataFrame, a dictionary of arrays or Transitions, but is of "
            f"type {type(source).__name__}."
        )
    return found if isinstance(found, Log) else assemble(found, chosen)


def _stored(arrays: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Stored]]:
    limits.check_depth("The dictionary", prefix.count("/"))
    for name, value in arrays.items():
        if isinstance(value, Mapping):
            yield from _stored(value, f"{prefix}{name}/")
            continue
        try:
            yield f"{prefix}{name}", Stored.of(np.asarray(value))
        except ValueError:
            raise ValueError(f"The rows of {name!r} must all be of one size.") from None


def _own_numbers(labels: tuple[str, ...] | None, indices: Array) -> Array:
    """Put the user's whole numbers, or tuples of them, in the place of indices."""
    whole = r"-?(0|[1-9]\d{0,17})"
    if labels and all(re.fullmatch(whole, label) for label in labels):
        return np.array([int(label) for label in labels])[indices]
    if labels and all(re.fullmatch(rf"\({whole}(, {whole})+\)", label) for label in labels):
        rows = [[int(number) for number in label[1:-1].split(",")] for label in labels]
        if len(set(map(len, rows))) == 1:
            return np.array(rows)[indices]
    return indices


def load(source: Source, state: str | Sequence[str] | None = None, **options: Any) -> Transitions:
    """Read a log's transitions. It takes the arguments of :func:`read`.

    Ids that are whole numbers keep their values, and text becomes indices into the labels that
    :func:`read` gives. Each of the log's warnings is issued as a :class:`LogWarning`.

    Example:
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"stock": [7, 4, 9], "action": [0, 5, 0], "reward": [3, -1, 2],
        ...                       "done": [False, False, True]})
        >>> data = load(frame, state="stock")
        >>> data.obs.tolist(), data.next_obs.tolist()  # a terminal step's own state stands in
        ([7, 4, 9], [4, 9, 9])
    """
    log = read(source, state, **options)
    issue_warnings(log)
    data, sets = log.transitions, (log.state_labels or (), log.action_labels or ())
    if all(label == str(index) for labels in sets for index, label in enumerate(labels)):
        return data
    return replace(
        data,
        obs=_own_numbers(log.state_labels, data.obs),
        action=_own_numbers(log.action_labels, data.action),
        next_obs=_own_numbers(log.state_labels, data.next_obs),
    )
