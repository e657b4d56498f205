"""Numbers and vectors as people and programs write them. Text is matched, and never evaluated."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate

from rlcourse.data import limits
from rlcourse.data.options import option

_NUMBER = {
    mark: re.compile(
        rf"[+-]?(\d+|[1-9]\d{{0,2}}([{other} '’]\d{{3}})+|(?=\{mark}\d))(\{mark}\d*)?(e[+-]?\d+)?",
        re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_CALLS = re.compile(
    r"(dtype|device|grad_fn|requires_grad)=[^,)]*|shape=\([^)]*\)"
    r"|\b((np|numpy|torch|jnp)\.)?(array|tensor|list|bool_?|u?int\d+|float\d+)(?=\()",
    re.IGNORECASE,
)
_PLAIN_LIST = re.compile(r"\[[\d\s.,e+-]*\]")
_KEYS = re.compile(r"""(?<=[{,])\s*('[^']*'|"[^"]*")\s*:""")
_PUNCTUATION = str.maketrans("[](){},;", " " * 8)
_NESTING = dict.fromkeys("[({", 1) | dict.fromkeys("])}", -1)


def _tidy(text: str, units: bool) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    return re.sub(r"\s*[$€£¥%]\s*", "", text) if units else text


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell proves: ``0,5`` proves the comma, and ``1,234`` nothing."""
    proved = set()
    for cell in cells:
        if ("," in cell or "." in cell) and cell[0] not in "[({":
            fits = [mark for mark in ".," if _NUMBER[mark].fullmatch(_tidy(cell.strip(), True))]
            proved |= set(fits) if len(fits) == 1 else set()
    return proved


def read_number(text: str, mark: str | None, doubtful: str, units: bool) -> float | None:
    """The number in a cell, or None. Raises ``ValueError`` if it could be two."""
    plain = _tidy(text, units)
    if plain.lower().lstrip("+-") in ("inf", "infinity"):
        return math.inf
    readings = {
        own: float(re.sub(rf"[^\deE+\-{own}]", "", plain).replace(own, "."))
        for own in ".,"
        if _NUMBER[own].fullmatch(plain)
    }
    if not readings:
        return None
    if mark is None and len(set(readings.values())) > 1 and set(doubtful) & set(plain):
        raise ValueError(
            f"could be {readings['.']:g} or {readings[',']:g}. "
            f"Give the decimal mark, as in {option('decimal', ',')}."
        )
    value = readings.get(mark or ".", next(iter(readings.values())))
    return value / 100 if units and "%" in text else value


def read_vector(text: str) -> list[float] | None:
    """The numbers of a list, tuple, array or tensor as Python prints it, or None."""
    if _PLAIN_LIST.fullmatch(text) and ("." in text or ", " in text or "," not in text):
        with suppress(ValueError):
            return list(map(float, text[1:-1].replace(",", " ").split()))
    bare = _CALLS.sub("", _KEYS.sub("", _tidy(text, False)))
    if ";" in bare or (
        "." not in bare and re.search(r"\d,\d", bare) and re.search(r"\d\s+-?\d", bare)
    ):
        bare = bare.replace(",", ".")
    pieces = bare.translate(_PUNCTUATION).lower().replace("true", "1").replace("false", "0").split()
    try:
        values = [float(piece) for piece in pieces if piece != "..."]
    except ValueError:
        return None
    if "_" in bare or not (values or bare[:1] in _NESTING):
        return None
    if "..." in pieces:
        raise ValueError(
            "was shortened with '...' when it was printed, so its numbers are gone. Write the log "
            "again with vector.tolist(), or as Parquet or NPZ."
        )
    if sum(map(bare.count, "[({")) != sum(map(bare.count, "])}")):
        raise ValueError("has brackets that do not match. Is it cut short, or not in quotes?")
    if len(bare) > 2 * limits.MAX_DEPTH and sum(map(bare.count, "[({")) > limits.MAX_DEPTH:
        limits.check_depth("it", max(accumulate(_NESTING.get(sign, 0) for sign in bare)))
    if re.fullmatch(r"\([^,()\[]*\d\)", text) and len(values) == 1:
        raise ValueError("could be a negative number. Write it with a sign and no brackets.")
    return values


def keys_of(text: str) -> tuple[str, ...]:
    """The keys of a printed dictionary, in their order."""
    return tuple(_KEYS.findall(text))
