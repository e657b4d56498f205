"""The form into which every format is read: rows whose columns have roles."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from rlcourse._types import Array


class Column(NamedTuple):
    """Numbers ``[n, ...]`` with NaN for a blank, or text ``[n]`` that is yet to be parsed."""

    name: str
    values: Array


@dataclass
class Table:
    """A source's rows, and the account of its reading so far.

    Attributes:
        roles: The columns of each role that the source fills. ``names.py`` lists the roles.
        where: A row's place in the source, such as ``line 3``. It may be slow.
        unused: The columns that have no role.
        decimal: The decimal mark, if the user or the file has settled it.
        doubtful: The marks that could group thousands as well as start a fraction.
        kinds: ``discrete`` or ``continuous``, for ``state`` and ``action``, if the source says.
    """

    roles: dict[str, list[Column]]
    where: Callable[[int], str]
    unused: list[str] = field(default_factory=list)
    decimal: str | None = None
    doubtful: str = ","
    kinds: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.roles["reward"][0].values)

    def fault(self, row: int, column: Column, problem: str) -> ValueError:
        """An error that points to one cell."""
        return ValueError(f"At {self.where(int(row))}, column {column.name!r} {problem}")

    def leave_out(self, role: str, reason: str) -> None:
        """Take a role away from its columns, and say why."""
        names = listed(column.name for column in self.roles.pop(role))
        self.left_out.append(f"Column {names}: {reason}")


def listed(names: Iterable[str], most: int = 30) -> str:
    """Names in quotes, for a message."""
    quoted = [shown(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def shown(value: object) -> str:
    """A cell or a name, short and with no control characters."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "…")


def counted(number: int, noun: str) -> str:
    return f"{int(number):,} {noun}{'' if number == 1 else 's'}"
