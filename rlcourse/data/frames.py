"""Read a DataFrame, or a Parquet or Feather file."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlcourse._types import Array
from rlcourse.data import limits
from rlcourse.data.options import Options
from rlcourse.data.roles import assign, unused
from rlcourse.data.table import Column, Table, counted


def _first(series: pd.Series) -> Any:
    return next(iter(series.dropna()), None) if series.dtype.kind == "O" else None


def _flat(name: str, series: pd.Series, depth: int = 0) -> Iterator[tuple[str, pd.Series]]:
    """A column of dictionaries becomes one column for each key."""
    limits.check_depth(f"Column {name[:60]!r}", depth)
    if not isinstance(first := _first(series), dict) or not first:
        yield name, series
        return
    records = [cell if isinstance(cell, dict) else {} for cell in series]
    for key in dict.fromkeys(key for record in records for key in record):
        yield from _flat(f"{name}/{key}", pd.Series([r.get(key) for r in records]), depth + 1)


def _numbers(cell: Any, depth: int = 0) -> Array:
    limits.check_depth("it", depth)
    try:
        return np.asarray(cell, dtype=float).ravel()
    except ValueError:  # Parquet's lists of lists arrive as arrays of arrays
        if not isinstance(cell, list | tuple | np.ndarray):
            raise
        return np.concatenate([_numbers(inner, depth + 1) for inner in cell])


def _values(name: str, series: pd.Series, where: Callable[[int], str]) -> Array:
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_convert(None)
    if not isinstance(series.dtype, np.dtype):
        plain = series.dtype.kind in "biufmM" and not series.hasnans
        series = pd.Series(series.to_numpy() if plain else series.to_numpy(object, na_value=None))
    first = _first(series)
    if isinstance(first, str | bytes) or not hasattr(first, "__len__"):
        return np.asarray(series.to_numpy())
    if isinstance(first, tuple) and all(isinstance(part, Integral | str) for part in first):
        return np.asarray(series.map(str, na_action="ignore"), object)  # a label, as in a CSV file
    values = np.empty((0, 0))
    for row, cell in enumerate(series.to_numpy()):
        if pd.isna(cell) is True:
            continue
        try:
            numbers = _numbers(cell)
            if not values.size:
                limits.check_bytes("it", 8 * len(series) * numbers.size)
                values = np.full((len(series), numbers.size), np.nan)
            if numbers.size not in (0, values.shape[1]):
                raise ValueError(f"its size is {numbers.size}, after {values.shape[1]} in others.")
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"At {where(row)}, column {name!r} does not hold a usable vector: {error}"
            ) from None
        values[row, : numbers.size] = numbers
    if not values.size:
        return np.full(len(series), np.nan)
    index = values.shape[1] == 1 and np.asarray(first).dtype.kind in "iu"
    return values[:, 0] if index else values


def to_table(
    columns: Sequence[tuple[str, pd.Series]], where: Callable[[int], str], options: Options
) -> Table:
    """Give the columns their roles, and convert those that have one."""
    titles, series = [name for name, _ in columns], dict(columns)
    roles = assign(titles, options)
    return Table(
        {
            role: [Column(name, _values(name, series[name], where)) for name in found]
            for role, found in roles.items()
        },
        where,
        unused(titles, roles),
        options.decimal,
    )


def read_frame(frame: pd.DataFrame, options: Options) -> Table:
    """Named levels of the index count as columns. Rows are counted from 0."""
    limits.check_columns(frame.shape[1])
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    rows = np.flatnonzero(frame.notna().any(axis=1))
    blank = len(frame) - len(rows)
    frame = frame.iloc[rows] if blank else frame
    columns = [
        column
        for title, series in frame.items()
        for column in _flat(
            "/".join(filter(None, map(str, title))) if isinstance(title, tuple) else str(title),
            series,
        )
    ]
    table = to_table(columns, lambda row: f"row {rows[row]}", options)
    if blank:
        table.left_out.append(f"{counted(blank, 'blank row')}.")
    return table


def read_arrow(path: Path, form: str, options: Options) -> Table:
    """A ``parquet`` or ``feather`` file, or a folder of Parquet files."""
    import pyarrow as pa
    from pyarrow import dataset

    try:
        source = dataset.dataset(path, format=form, partitioning="hive" if path.is_dir() else None)
        size = 8 * source.count_rows() * len(source.schema)
        if form == "parquet":
            files = [fragment.metadata for fragment in source.get_fragments()]
            groups = [file.row_group(i) for file in files for i in range(file.num_row_groups)]
            values = sum(g.column(i).num_values for g in groups for i in range(g.num_columns))
            size = max(size, 8 * values, sum(group.total_byte_size for group in groups))
        limits.check_bytes("The table", size)
        frame = source.to_table().to_pandas(integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as {form.title()}: {error}") from None
    return read_frame(frame, options)
