"""Find a text table's header and separator, and the line on which each of its rows starts."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from rlcourse.data import limits, names
from rlcourse.data.options import Options, option

_SAMPLE_ROWS = 300


class Header(NamedTuple):
    """A quoted title may span lines, which count from 1."""

    separator: str
    titles: list[str]
    first_line: int
    last_line: int


def view_from(content: bytes, start: int) -> io.BytesIO:
    """A view, where a slice would copy the whole file."""
    file = io.BytesIO(content)
    file.seek(start)
    return file


def _lines(content: bytes, start: int = 0) -> Iterator[str]:
    return io.TextIOWrapper(view_from(content, start), "utf-8", newline="")


@contextmanager
def long_cells() -> Iterator[None]:
    """The csv module's limit on a cell is global, and too low for a printed image."""
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """The first line, last line and cells of each record that pandas does not skip as empty."""
    spaces, current = " \t".replace(separator, "") if separator != " " else " \t", [""]

    def watched() -> Iterator[str]:
        for line in lines:
            current[0] = line
            yield line.replace("\t", " ").strip() + "\n" if separator == " " else line

    reader, done = csv.reader(watched(), delimiter=separator, skipinitialspace=True), 0
    for record in reader:
        if current[0].strip(spaces + "\r\n") or reader.line_num > done + 1:
            yield done + 1, reader.line_num, record
        done = reader.line_num


def find_header(content: bytes, options: Options) -> Header:
    """The line and the separator under which the most column names are familiar."""
    lines = list(islice(_lines(content), limits.MAX_TITLE_LINES + 1))
    given = {"tab": "\t", "\\t": "\t", "space": " "}.get(options.separator or "", options.separator)
    if given is not None and (len(given) != 1 or given in '"\r\n' or not given.isascii()):
        raise ValueError(f"separator must be one character, 'tab' or 'space', but is {given!r}.")
    best, found = (-1, 0), None
    for separator in given or ",;\t| ":
        if separator == " " and best[0] > 1:
            break  # a title's words are no rival to a real header
        for first, last, record in _records(lines, separator):
            titles = [title.strip() for title in record]
            if separator == " " and titles[0] == "#":  # as numpy.savetxt writes it
                del titles[0]
            if sum(map(bool, titles)) < 2:
                continue
            limits.check_columns(len(titles))
            known = names.familiar([t for t in titles if not re.match(r"-?\d", t)], options)
            score = known, len(titles) * (separator != " ")
            if score > best:
                best, found = score, Header(separator, titles, first, last)
    if found is None:
        raise ValueError(
            f"No line among the first {limits.MAX_TITLE_LINES} names two columns or more. If the "
            f"separator is unusual, give it with {option('separator', ':')}."
        )
    return found


class Body:
    """The rows below the header. pandas forgets their line numbers, so these are found again."""

    def __init__(self, content: bytes, header: Header) -> None:
        self.content, self.header = content, header
        self.above = list(islice(_lines(content), header.last_line))
        self.start = len("".join(self.above).encode())
        self.sample = [record for _, record in islice(self.records(), _SAMPLE_ROWS)]

    def records(self) -> Iterator[tuple[int, list[str]]]:
        for line, _, record in _records(_lines(self.content, self.start), self.header.separator):
            yield self.header.last_line + line, record

    def record(self, row: int) -> tuple[int, list[str]]:
        with long_cells():
            return next(islice(self.records(), row, None))
