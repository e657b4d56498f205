"""What a column's name says, whatever its case, its punctuation and its unit."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from rlcourse.data.options import COLUMNS, Names, Options

# Whole names, in lower case and without punctuation. For each role, the first pattern that some
# column fits decides.
_CHANCE = "(infos?)?(action|act|a|behaviou?r|logging|logged|policy|pi|mu)*"
PATTERNS = {
    "reward": ["(step|immediate)?rewards?|rews?", "r|rwd|payoff"],
    "terminated": ["(is)?(terminated|terminals?|terminations?|terminateds|absorbing)|term"],
    "truncated": ["(infos?)?(is|timelimit)?(truncateds?|truncations?|timeouts?|timedout)|trunc"],
    "done": [
        "(is|episode)?dones?(flag|float)?",
        "(is|episode)?(ends?|ended|finished)|endofepisode|gameover",
        "d",
    ],
    "not_done": ["notdones?|nonterminals?"],
    "first": ["(episode|ep)starts?|isfirst|firsts?|newepisode"],
    "last": ["islast"],
    "step": [
        "(episode|ep)(time)?steps?|stepinepisode|frameindex",
        "(time)?step(id|index|idx|number|num|no)?",
        "t|(time)?steps",
    ],
    "time": ["timestamps?|datetime", "time", "date"],
    "episode": ["(episodes?|eps?|traj|trajectory|rollout)(ids?|index|idx|number|num|no)?"],
    "probability": [
        f"{_CHANCE}(probs|probabilities|propensities)",
        f"{_CHANCE}(prob(a|ability)?|propensity(score)?|pscore)|p(rob(ability)?)?(of)?action",
    ],
    "log_probability": [f"{_CHANCE}log(p|probs?|probability|probabilities)"],
}
# Whoever or whatever an episode happened to. Episode numbers often restart for each of them.
OWNER = re.compile(
    "(run|session|game|patient|subject|participant|user|customer|(icu)?stay|worker)"
    "(id|index|idx|number|no)?|(env|agent|trial)(id|index|idx)"
)
_HEADS = {
    **dict.fromkeys(["state", "states", "obs", "observation", "observations", "s"], "state"),
    **dict.fromkeys(["action", "actions", "act", "acts", "a"], "action"),
}
_NEXT = {"next", "nxt", "new", "prime", "successor", "tp1", "after"}
# What follows the head in a name that is about the state or the action, and is no part of it.
_ABOUT = {
    "state": re.compile("space|shape|mean|std"),
    "action": re.compile(r"(log ?)?(p\b|prob|logit|mask|dist).*|space|shape|dim|count|mean|std"),
}
_HINTS = {
    "terminated": ("done|termina", {"terminated", "done", "not_done"}),
    "truncated": ("truncat|timeout", {"truncated"}),
    "episode": ("episode$|trajectory$", {"episode", "first", "step", "terminated", "done"}),
    "probability": ("prob(s?$|abilit)|propensit", {"probability", "log_probability"}),
}


class Name(NamedTuple):
    """A name's words, without the one that says whether it is about the next step."""

    words: tuple[str, ...]
    later: bool

    @property
    def head(self) -> str | None:
        """``state`` or ``action``, if the name is that or a part of it, such as ``obs_3``."""
        first, *rest = self.words or ("",)
        if len(first) == 1 and not all(word.isdigit() for word in rest):
            return None
        head = _HEADS.get(first)
        return None if head and _ABOUT[head].fullmatch(" ".join(rest)) else head

    @property
    def meaning(self) -> tuple[str, ...]:
        """The same for ``obs_0`` as for ``next_state[0]``."""
        return (self.head, *self.words[1:]) if self.head else self.words


def plain(name: str) -> str:
    """In lower case, and without punctuation."""
    return "".join(re.findall(r"[^\W_]+|'", unicodedata.normalize("NFKC", name).casefold()))


def _without_units(name: str) -> str:
    return re.sub(r"(?<=\w)\s*(\([^()\d]*\)|\[[^\[\]\d]*\])\s*$", "", name)


def parse_name(name: str) -> Name:
    text = _without_units(unicodedata.normalize("NFKC", name).strip())
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    text = re.sub(r"['’′]|(?<![a-z])t\s*\+\s*1|^(?:next)(?=state|obs)", " next ", text)
    text = re.sub(r"^(s|state|obs|observation)_$|^(s)p$", r"next \1\2", text)
    words = re.findall(r"tp1|\d+|[^\W\d_]+", text)
    kept = [word for word in words if word not in _NEXT]
    later = 0 < len(kept) < len(words)
    if len(kept) > 1:
        kept = [word for word in kept if word not in ("t", "current", "before")] or kept
    return Name(tuple(kept), later)


def key_of(name: str) -> str:
    """The form that ``PATTERNS`` and ``OWNER`` are matched against."""
    timeless = re.sub(r"(?i)(?<=[a-z])[\W_]+t(\s*\+\s*1)?\W*$", "", name)  # r_t, done[t+1]
    return plain(_without_units(timeless))


def familiar(cells: Sequence[str], options: Options) -> int:
    """How many roles a line's cells could fill, were it the header."""
    given = {plain(name) for role in COLUMNS for name in split(getattr(options, role), cells)}
    found = set()
    for cell in (cell for cell in cells if len(cell) < 100):
        key, name = key_of(cell), parse_name(cell)
        found |= {role for role, tiers in PATTERNS.items() if re.fullmatch("|".join(tiers), key)}
        found |= {key} & given
        if name.head and len(name.words) < 3:
            found.add("next " * name.later + name.head)
    return len(found)


def split(names: Names, columns: Sequence[str]) -> list[str]:
    if isinstance(names, str):
        return [names] if names in columns else [n.strip() for n in names.split(",") if n.strip()]
    return [] if names is None else [str(name) for name in names]


def overlooked(columns: Sequence[str], filled: Collection[str]) -> Iterator[tuple[str, str]]:
    """The unused columns whose names hint at a role that matters, each with that role."""
    for column in columns:
        name = parse_name(column)
        if name.later and name.head == "state":
            yield column, "next_state"
        for role, (hint, alike) in _HINTS.items():
            if not alike & set(filled) and any(re.match(hint, word) for word in name.words):
                yield column, role
