"""Put rows in time order, by their episode ids and their step numbers or times."""

import unicodedata
from typing import NamedTuple

import numpy as np
import pandas as pd

from rlcourse._types import Array
from rlcourse.data import cells
from rlcourse.data.options import option
from rlcourse.data.spaces import take
from rlcourse.data.table import Column, Table, counted


class Order(NamedTuple):
    """The source's ``rows`` in time order. The masks follow that order.

    Attributes:
        last: The next row belongs to another episode, or there is none.
        gap: The next row is of the same episode, but steps are missing before it.
    """

    rows: Array
    last: Array
    gap: Array


def _ranks(table: Table, column: Column) -> Array:
    """Each row's id as its place among the sorted ids."""
    if column.values.size != len(column.values):
        raise table.fault(0, column, "holds several values, but an episode has one id.")
    if column.values.dtype.kind in "biuf":
        ranks = pd.factorize(column.values.ravel(), sort=True)[0]
    else:
        codes, texts = cells.texts(column)
        texts = [unicodedata.normalize("NFKC", text) for text in texts]
        ids = dict.fromkeys(text for text in texts if text.lower() not in cells.MISSING)
        if not all(text.isdecimal() for text in ids):  # among names, NA may be one more
            ids = dict.fromkeys(text for text in texts if text)
        place = {text: i for i, text in enumerate(sorted(ids, key=cells.natural))}
        ranks = np.array([place.get(text, -1) for text in texts])[codes]
    if (ranks < 0).any():
        raise cells.hole(table, int(ranks.argmin()), column)
    return np.asarray(ranks)


def _ids(table: Table) -> Array:
    """One whole number for each combination of the episode columns, in their order."""
    first, *others = table.roles["episode"]
    if not others and first.values.dtype.kind in "iu" and first.values.ndim == 1:
        return first.values
    ids = _ranks(table, first)
    for column in others:
        ranks = _ranks(table, column)
        ids = pd.factorize(ids * (ranks.max() + 1) + ranks, sort=True)[0]
    return ids


def _clock(table: Table, role: str) -> tuple[Array, bool] | None:
    """A number for each row that grows with time, and whether it may be a count of steps."""
    column = table.roles[role][0]
    values = column.values
    if values.dtype.kind not in "mM":
        parsed = cells.parse(table, column)
        if not parsed.words.any():
            if parsed.numbers.size != len(values):
                raise table.fault(0, column, "holds several numbers, but must hold one.")
            times = parsed.numbers[:, 0]
            if not np.isfinite(times).all():
                raise cells.hole(table, int(np.isfinite(times).argmin()), column)
            return np.asarray(times, float if times.dtype.kind == "f" else np.int64), role == "step"
        if np.isfinite(parsed.numbers).any():
            cells.refuse_words(table, column, parsed)
        codes, texts = cells.texts(column)
        dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
        if dates.isna().any():
            table.warnings.append(
                f"Column {column.name!r} holds neither numbers nor dates like 2025-01-31 14:00, so "
                "the rows are taken to be in time order already."
            )
            table.leave_out(role, "its order is not clear.")
            return None
        values = dates.tz_localize(None).to_numpy()[codes]
    if np.isnat(values).any():
        raise cells.hole(table, int(np.isnat(values).argmax()), column)
    return values.view(np.int64), False


def _repeat(table: Table, rows: Array, twice: Array) -> ValueError:
    first, second = rows[twice.argmax() :][:2]
    return table.fault(
        second,
        table.roles["step"][0],
        f"repeats the step of {table.where(first)}. Remove the copy, or name every column that "
        f"tells episodes apart with {option('episode', 'a,b')}.",
    )


def _by_ids(table: Table, times: Array, counts: bool) -> tuple[Array, Array]:
    """The rows in order, and where one episode gives way to the next."""
    rows, ids = np.arange(len(table)), _ids(table)
    if (ids[1:] < ids[:-1]).any():
        rows = np.argsort(ids, kind="stable")
    last, tick = np.diff(take(ids, rows)) != 0, np.diff(take(times, rows))
    if not (~last & (tick <= 0)).any():
        apart = ~last & (np.diff(rows) > 1)
        if apart.any() and not {"step", "time", "next_state"} & set(table.roles):
            table.warnings.append(
                f"An episode's id comes back after other rows in {counted(apart.sum(), 'place')}, "
                f"first at {table.where(rows[apart.argmax() + 1])}. Its rows are joined. If ids "
                f"are reused, name every column that tells episodes apart with "
                f"{option('episode', 'a,b')}."
            )
        return rows, last
    ordered = np.lexsort((times, ids))
    if not (counts and (twice := ~last & (np.diff(times[ordered]) == 0)).any()):
        # A `time` may be an hour of the day or a duration, and a `t` with fractions a temperature.
        if (back := ~last & (tick < 0)).any() and (not counts or (times % 1).any()):
            name = (table.roles.get("step") or table.roles["time"])[0].name
            table.warnings.append(
                f"Column {name!r} goes back within an episode, first at "
                f"{table.where(rows[back.argmax() + 1])}, so the rows are sorted by it. If it does "
                f"not give their order, pass {option('ignore', name)}."
            )
        return ordered, last
    restarts = ~last & (tick <= 0)
    if not (tick[restarts] < 0).any() or (times[rows[1:][restarts]] > times.min()).any():
        raise _repeat(table, ordered, twice)
    table.warnings.append(
        f"The steps start again under the same id in {counted(restarts.sum(), 'place')}, first at "
        f"{table.where(rows[restarts.argmax() + 1])}. A new episode is taken to start there."
    )
    return rows, last | restarts


def _by_clock(table: Table, times: Array, counts: bool) -> tuple[Array, Array]:
    """Without ids, a clock that goes back starts an episode, unless it only shows a shuffle."""
    rows, tick = np.arange(len(table)), np.diff(times)
    if (tick < 0).any() and (pd.Index(times).is_unique if counts else (tick < 0).all()):
        table.warnings.append("The rows are not in time order, so they are sorted.")
        return np.argsort(times), np.zeros(len(tick), bool)
    twice = (tick == 0) & (times[1:] > times.min())
    if counts and twice.any() and "next_state" not in table.roles:
        raise _repeat(table, rows, twice)
    return rows, tick <= 0 if counts else tick < 0


def arrange(table: Table) -> Order:
    """Sort by episode, and within one by step."""
    n, role = len(table), "step" if "step" in table.roles else "time"
    times, counts = (role in table.roles and _clock(table, role)) or (np.arange(n), False)
    rows, last = (_by_ids if "episode" in table.roles else _by_clock)(table, times, counts)
    tick = np.diff(take(times, rows))
    gap, single = np.zeros(n - 1, bool), (~last & (tick == 1)).sum()
    if counts and single and 2 * single >= (~last).sum():  # the steps usually rise by one
        gap = ~last & (tick > 1)
    if gap.any():
        table.warnings.append(
            f"Steps are missing in {counted(gap.sum(), 'place')}, first before "
            f"{table.where(rows[gap.argmax() + 1])}. The episode is cut there."
        )
    if "first" in table.roles:
        last |= cells.flags(table, table.roles["first"][0], np.zeros(n, bool))[rows[1:]]
    return Order(rows, np.append(last, True), np.append(gap, False))
