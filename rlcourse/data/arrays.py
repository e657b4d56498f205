"""Read named arrays, as NPZ, HDF5 and Minari hold them: end to end, or one set per episode."""

import math
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from rlcourse._types import Array
from rlcourse.data import limits, names
from rlcourse.data.options import Options
from rlcourse.data.roles import Roles, assign, unused
from rlcourse.data.table import Column, Table, listed

_SPLITS = re.compile(
    r"(.*/)?((episode|ep|traj|trajectory|path)_?)?"
    r"(indices|splits?|split_?(points|indices)|lengths?|lens|offsets|boundaries|starts|ends)",
    re.IGNORECASE,
)
_REWARD = re.compile(r"(.*/)?(rewards?|rews?)", re.IGNORECASE)
_PER_EPISODE = ("terminated", "truncated", "done", "episode")


class Stored(NamedTuple):
    """An array that is read only if it has a role."""

    shape: tuple[int, ...]
    itemsize: int
    read: Callable[[], Array]

    @classmethod
    def of(cls, array: Array) -> "Stored":
        return cls(array.shape, array.itemsize, lambda: array)

    @property
    def size(self) -> int:
        """Its bytes, once it is held as float64."""
        return math.prod(self.shape) * max(self.itemsize, 8)


def _assign(arrays: Mapping[str, Stored], options: Options, skipped: list[str]) -> Roles:
    try:
        return assign(list(arrays), options)
    except ValueError as error:
        raise ValueError(" ".join([str(error), *skipped[:5]])) from None


def _lengths(points: Array, n: int, name: str) -> Array:
    """Episode lengths, from lengths, starts, ends or the points between episodes."""
    if points.dtype.kind in "iuf" and (points == np.rint(points)).all():
        points = points.ravel().astype(np.int64)
        if "len" in name.lower():
            lengths = points
        else:
            if name.lower().endswith("ends") and points[-1:].tolist() == [n - 1]:
                points = points + 1  # each episode's last row, and not the row after it
            inner = points[int(points[:1].tolist() == [0]) :]
            lengths = np.diff(inner, prepend=0, append=n)
            lengths = lengths[:-1] if lengths[-1] == 0 else lengths
        if (lengths > 0).all() and lengths.sum() == n:
            return np.asarray(lengths)
    raise ValueError(f"Array {name!r} does not split the {n:,} steps into episodes.")


def _lengths_by_flags(table: Table) -> Array:
    n = len(table)
    last = np.arange(n) == n - 1
    for role, (column, *_) in table.roles.items():
        if column.values.size == n:
            values = column.values.ravel()
            if role in ("terminated", "truncated", "done"):
                last |= values == 1
            elif role == "first":
                last[:-1] |= values[1:] == 1
            elif role == "episode":
                last[:-1] |= values[1:] != values[:-1]
    return np.diff(np.flatnonzero(last), prepend=-1)


def _line_up(table: Table, lengths: Array | None) -> Table:
    """Give every column one row for each step. States may have one more in each episode."""
    n, roles = len(table), table.roles
    if lengths is None and n and len(roles["state"][0].values) > n:
        lengths = _lengths_by_flags(table)
    if lengths is not None:
        episode = np.repeat(np.arange(len(lengths)), lengths)
        closing = all(len(column.values) == n + len(lengths) for column in roles["state"])
        if closing and "next_state" not in roles:
            rows, states = np.arange(n) + episode, roles["state"]
            roles["state"] = [Column(name, values[rows]) for name, values in states]
            roles["next_state"] = [Column(name, values[rows + 1]) for name, values in states]
        for role in _PER_EPISODE:
            for i, (name, values) in enumerate(roles.get(role, [])):
                if values.size == len(lengths) != n:
                    spread = values.ravel()[episode]
                    if role != "episode":
                        spread = np.where(np.diff(episode, append=-1) != 0, spread, False)
                    roles[role][i] = Column(name, spread)
    for name, values in (column for found in roles.values() for column in found):
        if len(values) != n:
            raise ValueError(
                f"Array {name!r} has {len(values):,} rows, but {roles['reward'][0].name!r} has "
                f"{n:,}. Each needs one for each step. Observations may have one more in each "
                "episode, if flags or an array such as 'episode_lengths' show the episodes."
            )
    return table


def read_arrays(arrays: Mapping[str, Stored], options: Options, skipped: list[str]) -> Table:
    """Arrays whose episodes lie end to end. ``skipped`` says what the file's reader passed over."""
    scalars = [name for name, array in arrays.items() if not array.shape]
    arrays = {name: array for name, array in arrays.items() if array.shape}
    # The steps may lie in a group of their own, as data/obs beside meta/episode_ends.
    groups = [name.rpartition("/")[0] for name in arrays if _REWARD.fullmatch(name)]
    if len(groups) == 1 and options.reward is None:
        arrays = {name.removeprefix(groups[0] + "/"): array for name, array in arrays.items()}
    roles = _assign(arrays, options, skipped)
    n = arrays[roles["reward"][0]].shape[0]
    # 'episode_starts' holds flags if it has a row for each step, and row numbers if it has fewer.
    spare = unused(list(arrays), roles) if arrays[roles["state"][0]].shape[0] > n else []
    splits = [x for x in arrays if _SPLITS.fullmatch(x) and (arrays[x].shape[0] < n or x in spare)]
    splits = [name for name in splits if name not in names.split(options.ignore, splits)]
    roles = {role: found for role, found in roles.items() if found[0] not in splits}
    used = {*(name for found in roles.values() for name in found), *splits[:1]}
    limits.check_bytes("The arrays", sum(arrays[name].size for name in used))
    table = Table(
        {role: [Column(own, arrays[own].read()) for own in found] for role, found in roles.items()},
        lambda row: f"row {row}",
        [name for name in arrays if name not in used],
        left_out=skipped + [f"Single values: {listed(scalars)}."] * bool(scalars),
    )
    if not splits:
        return _line_up(table, None)
    lengths = _lengths(arrays[splits[0]].read(), n, splits[0])
    ids = Column(splits[0], np.repeat(np.arange(len(lengths)), lengths))
    table.roles["episode"] = [ids, *table.roles.get("episode", [])]
    return _line_up(table, lengths)


def read_episodes(
    episodes: Mapping[str, Mapping[str, Stored]],
    options: Options,
    skipped: list[str],
    *,
    closed: bool = False,
) -> Table:
    """One set of arrays for each episode. If ``closed``, each must hold its last observation."""
    if not episodes:
        raise ValueError("The log has no episodes.")
    first = {name: array for name, array in next(iter(episodes.values())).items() if array.shape}
    roles = _assign(first, options, skipped)
    roles.pop("episode", None)
    used, reward = [name for found in roles.values() for name in found], roles["reward"][0]
    if "next_state" not in roles:
        closed |= first[roles["state"][0]].shape[0] > first[reward].shape[0]
    for title, arrays in episodes.items():
        if absent := [name for name in used if name not in arrays or not arrays[name].shape]:
            raise ValueError(f"{title} has no array {absent[0]!r}.")
        steps = arrays[reward].shape[0]
        for name in used:
            shape = (steps + (closed and name in roles["state"]), *first[name].shape[1:])
            if arrays[name].shape != shape:
                raise ValueError(
                    f"{title} has {steps:,} steps, so {name!r} must have shape {shape}, but has "
                    f"shape {arrays[name].shape}."
                    + " An episode has one more observation than actions."
                    * (shape[0] > steps)
                )
    limits.check_bytes(
        "The episodes", sum(e[name].size for e in episodes.values() for name in used)
    )
    if empty := [title for title, arrays in episodes.items() if not arrays[reward].shape[0]]:
        skipped = [*skipped, f"Episodes with no steps: {listed(empty)}."]
    titles = [title for title, arrays in episodes.items() if arrays[reward].shape[0]]
    if not titles:
        raise ValueError("The log's episodes have no steps.")
    lengths = np.array([episodes[title][reward].shape[0] for title in titles])
    ids, starts = np.repeat(np.arange(len(titles)), lengths), np.cumsum(lengths) - lengths
    columns = {
        role: [Column(x, np.concatenate([episodes[t][x].read() for t in titles])) for x in found]
        for role, found in roles.items()
    }
    table = Table(
        columns | {"episode": [Column("(group)", ids)]},
        lambda row: f"step {row - starts[ids[row]]} of {titles[ids[row]]}",
        unused(list(first), roles),
        left_out=skipped,
    )
    return _line_up(table, lengths)
