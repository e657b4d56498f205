"""Read CSV and its kin: settle the decimal mark, parse, and drop the rows that are no steps."""

import io
import re
import warnings
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlcourse._types import Array
from rlcourse.data import cells, frames, limits
from rlcourse.data.layout import Body, Header, find_header, long_cells, view_from
from rlcourse.data.notation import decimal_marks
from rlcourse.data.options import Options, option
from rlcourse.data.roles import assign, unused
from rlcourse.data.table import Table, counted, shown
from rlcourse.data.text import as_utf8, unpack

# Before version 3.1, pandas rounds decimals exactly only on request, and then slowly.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT_BYTES = 10**7


def _parse(source: Path | io.BytesIO, text: set[int], **settings: Any) -> pd.DataFrame:
    """Only an empty cell is missing, since ``NA`` and ``None`` may be labels."""
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            copy(source),  # keeps the position, for a second pass
            header=None,
            dtype=dict.fromkeys(text, object) or None,
            keep_default_na=False,
            na_values=[""],
            compression=None,
            **settings,
        )
    # pandas types a long file in pieces, and can leave a column half numbers and half text.
    loose = {i for i in frame if frame[i].dtype == object and i not in text}
    if mixed := {i for i in loose if "mixed" in pd.api.types.infer_dtype(frame[i])}:
        return _parse(source, text | mixed, **settings)
    return frame


def _not_data(frame: pd.DataFrame, titles: list[str]) -> dict[str, Array]:
    """The rows that are no steps, by kind."""
    count, first = frame.notna().to_numpy().sum(axis=1, dtype=np.int32), frame[0]
    kinds = {"blank row": count == 0}
    if first.dtype.kind == "O" and (short := np.flatnonzero(count < min(3, count.max()))).size:
        end, comments = np.flatnonzero(count > 1).max(initial=-1), np.zeros(len(frame), bool)
        for row, cell in zip(short, first.iloc[short], strict=True):
            text = cells.label(cell)
            footnote = row > end and re.search(r"[^\W\d]{2}.* \S", text)
            comments[row] = text.startswith(("#", "```")) or bool(footnote)
        if comments.any():  # a row that only gives an episode's last state may look like one
            comments[comments] = ~first[comments].isin(first[count >= 3].unique()).to_numpy()
        kinds["comment"] = comments
    named = [i for i, title in enumerate(titles) if title]
    if all(frame[i].dtype.kind == "O" for i in named):
        again = np.arange(len(frame))
        for i in named[::-1]:
            own = frame[i].iloc[again].astype(str).str.strip("\ufeff \t")
            again = again[(own == titles[i]).to_numpy(bool)]
        kinds["repeated header"] = np.isin(np.arange(len(frame)), again)
    return kinds


def _too_many_cells(line: int, record: list[str], header: Header) -> ValueError:
    return ValueError(
        f"At line {line}, there are {len(record)} cells, but the header on line "
        f"{header.first_line} names {len(header.titles)} columns. A cell that holds "
        f"{header.separator!r} must be in double quotes."
    )


def _decimal_mark(body: Body, options: Options) -> tuple[str | None, str, set[int]]:
    """The mark if it is settled, the marks in doubt if not, and the columns to keep as text."""
    proved = decimal_marks(cell for row in body.sample for cell in row if len(cell) < 40)
    decimal = options.decimal or (proved.pop() if len(proved) == 1 else None)
    doubtful = ".," if body.header.separator == ";" else ","
    # Read as numbers, these would lose digits, or hide that their meaning is in doubt.
    fragile = cells.IDENTIFIER.pattern
    if decimal is None and "." in doubtful:
        fragile += r"|-?[1-9]\d{0,2}\.\d{3}"
    text = {i for row in body.sample for i, cell in enumerate(row) if re.fullmatch(fragile, cell)}
    return decimal, doubtful, text


def _mixed_marks(body: Body, used: list[int]) -> Iterator[str]:
    """Beside decimal points, a cell such as ``1,2`` may be a pair and not a number."""
    sample = (row[i] for row in body.sample for i in used if i < len(row) and len(row[i]) < 40)
    if len(decimal_marks(sample)) > 1:
        yield (
            "Some cells have a decimal point, and others seem to have a decimal comma. If those "
            f"are labels, pass {option('states', 'discrete')} or {option('actions', 'discrete')}."
        )


def _frame(body: Body, path: Path | None, decimal: str | None, text: set[int]) -> pd.DataFrame:
    """Parse the rows. Given the ``path`` of the same bytes, pandas is faster."""
    content, separator = body.content, body.header.separator
    width = max(len(body.header.titles), *map(len, body.sample))
    limits.check_columns(width)
    if width > 100:  # short rows are padded, so a wide header can make a small file large
        limits.check_bytes("The table", 8 * width * (content.count(b"\n") or content.count(b"\r")))
    settings: dict[str, Any] = {
        "sep": r"\s+" if separator == " " else separator,
        "names": range(width + 1),  # one is spare, to catch a cell too many in any row
        "skipinitialspace": b" " in content,  # it slows pandas down
        "decimal": "," if decimal == "," != separator else ".",
    }
    if _OLD_PANDAS and len(content) < _EXACT_BYTES:
        settings["float_precision"] = "round_trip"
    try:
        if path and body.header.last_line == 1 and content[body.start - 1 : body.start] == b"\n":
            return _parse(path.resolve(), text, skiprows=1, **settings)
        return _parse(view_from(content, body.start), text, **settings)
    except pd.errors.ParserError as error:
        with long_cells():
            for line, record in body.records():
                if len(record) > width + 1:
                    raise _too_many_cells(line, record, body.header) from None
        if "EOF inside string" in str(error):
            raise ValueError(f"At line {line}, a quote never closes.") from None
        raise ValueError(f"The file cannot be read as a table: {error}") from None


def read_delimited(path: Path, options: Options, member: str | None = None) -> Table:
    """Read a text file, which may be compressed or be the ``member`` of a zip archive."""
    notes: list[str] = []
    raw, packed = unpack(path, member)
    content = as_utf8(raw, options.encoding, notes)
    untouched = content is raw and not packed
    del raw
    if not content or content.isspace():
        raise ValueError(f"{path} is empty.")
    with long_cells():
        body = Body(content, header := find_header(content, options))
    titles = [title or f"unnamed {i + 1}" for i, title in enumerate(header.titles)]
    roles = assign(titles, options)  # refuse before the long part
    if not body.sample:
        raise ValueError("The log has column names, but no rows.")
    reached = max(map(len, body.sample))
    if unused(titles[reached:], roles) != titles[reached:]:
        raise ValueError(
            f"The header on line {header.first_line} names {len(titles)} columns, but the rows "
            f"below it have at most {counted(reached, 'cell')}. Do they use another separator?"
        )
    decimal, doubtful, text = _decimal_mark(body, options)
    if "discrete" not in (options.states, options.actions):
        spare = set(unused(titles, roles))
        notes += _mixed_marks(body, [i for i, title in enumerate(titles) if title not in spare])
    frame = _frame(body, path if untouched else None, decimal, text)

    kept, left_out = np.ones(len(frame), bool), []
    if title := [line.strip() for line in body.above[: header.first_line - 1] if line.strip()]:
        left_out.append(f"{counted(len(title), 'line')} above the header, from {shown(title[0])}.")
    for kind, rows in _not_data(frame, header.titles).items():
        if rows.any():
            kept &= ~rows
            first = body.record(int(rows.argmax()))[0]
            left_out.append(f"{counted(rows.sum(), kind)}, first line {first}.")
    if (extra := frame.iloc[:, len(titles) :].notna().to_numpy().any(axis=1) & kept).any():
        raise _too_many_cells(*body.record(extra.argmax()), header)
    rows = np.flatnonzero(kept)
    frame = frame if kept.all() else frame.iloc[rows]
    columns = [(title, frame[i]) for i, title in enumerate(titles)]
    table = frames.to_table(columns, lambda row: f"line {body.record(rows[row])[0]}", options)
    table.decimal, table.doubtful = decimal, doubtful
    table.warnings, table.left_out = notes, left_out
    return table
