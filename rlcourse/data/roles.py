"""Give each column its role: by the options, and otherwise by its name."""

import re
from collections import Counter
from collections.abc import Sequence

from rlcourse.data import limits
from rlcourse.data.names import OWNER, PATTERNS, Name, key_of, parse_name, plain, split
from rlcourse.data.options import COLUMNS, Names, Options, option
from rlcourse.data.table import listed

Roles = dict[str, list[str]]

_SEVERAL = {"state", "next_state", "action", "episode", "probability"}


def _stands_for(name: str, column: str, role: str) -> bool:
    """``obs`` stands for ``obs_0`` and ``obs/angle``, but not for ``obs_0_next`` or ``obs_std``."""
    if not re.match(rf"{re.escape(name)}[\W_\d]", column, re.IGNORECASE):
        return False
    whole, part = parse_name(name), parse_name(column)
    return role not in ("state", "action") or (part.later, part.head) == (whole.later, whole.head)


def _find(role: str, names: Names, columns: Sequence[str]) -> list[str]:
    """The columns that an option names."""
    found = []
    for name in split(names, columns):
        matches = (
            [column for column in columns if column == name]
            or [column for column in columns if plain(column) == plain(name) != ""]
            or [column for column in columns if _stands_for(name, column, role)]
        )
        if not matches:
            raise ValueError(
                f"--{role.replace('_', '-')} names {name!r}, but the log has no such column. "
                f"It has {listed(columns)}."
            )
        found += matches
    return list(dict.fromkeys(found))


def _in_order(columns: list[str]) -> list[str]:
    """Numbered parts go by their numbers, so that ``obs_10`` follows ``obs_9``."""
    words = {column: parse_name(column).words for column in columns}
    if len({w[:-1] for w in words.values()}) == 1 and all(
        w and w[-1].isdecimal() for w in words.values()
    ):
        return sorted(columns, key=lambda column: int(words[column][-1]))
    return columns


def _rivals(role: str, columns: Sequence[str]) -> ValueError:
    advice = option(role) if role in COLUMNS else f"{option('ignore')} for the other"
    return ValueError(
        f"Each of {listed(columns)} could be the {role.replace('_', ' ')} column. "
        f"Choose one with {advice}."
    )


def _parts(role: str, names: dict[str, Name]) -> list[str]:
    """The column called after the role, or else the columns that are its parts."""
    own = [column for column, name in names.items() if name.head == role and not name.later]
    for chosen in (
        [c for c in own if len(names[c].words) == 1 and len(names[c].words[0]) > 1],
        [c for c in own if len(names[c].words[0]) > 1],
        own,
    ):
        if chosen:
            if len({names[c].words[0] for c in chosen}) > 1:
                raise _rivals(role, chosen)
            return _in_order(chosen)
    return []


def _states(names: dict[str, Name], roles: Roles) -> None:
    """Fill in the state and the next state, each column beside its partner."""
    later: dict[tuple[str, ...], list[str]] = {}
    for column in roles.get("next_state", names):
        if (name := parse_name(column)).later:
            for key in {name.words, ("", *name.meaning)}:
                later.setdefault(key, []).append(column)
    numbered = [c for c, name in names.items() if name.head == "state" and name.words[1:]]
    if not later and len(numbered) == 1 and names[numbered[0]].words[1:] == ("2",):
        later[names[numbered[0]].words[:1]] = numbered  # obs and obs2

    order = [c for c, name in names.items() if name.head]
    if (
        not later
        and not {"state", "next_state"} & set(roles)
        and ([names[c].words[1:] or names[c].head for c in order] == [("1",), "action", ("2",)])
    ):
        raise ValueError(
            f"{order[2]!r} could be a part of the state, or the next state. Say which with "
            f"{option('state')} and {option('next_state')}."
        )

    def partners(column: str) -> list[str]:
        name = parse_name(column)
        return later.get(name.words) or later.get(("", *name.meaning), [])

    if "state" not in roles:
        acting = [c for c, name in names.items() if name.head == "action" and not name.later]
        paired = {c: name for c, name in names.items() if not name.later and partners(c)}
        paired = {
            c: name
            for c, name in paired.items()
            if name.head != "action" or (name.words == ("a",) and len(acting) > 1)
        }
        named = _parts("state", paired)
        if named and len(names[named[0]].words) == 1 and len(names[named[0]].words[0]) > 1:
            roles["state"] = named
        elif named:  # a part that has lost its partner must be reported, not passed over
            head = names[named[0]].words[0]
            own = [c for c, n in names.items() if n.head and n.words[0] == head and not n.later]
            roles["state"] = _in_order(list(dict.fromkeys([*own, *paired])))
        elif not paired:
            roles["state"] = _parts("state", names)
        elif called := [c for c, n in names.items() if n.head == "state" and len(n.words[0]) > 1]:
            raise _rivals("state", [*called, *paired])
        else:
            roles["state"] = _in_order(list(paired))
    if "next_state" in roles:
        return
    found = {column: partners(column) for column in roles["state"]}
    if any(found.values()):
        for column, matches in found.items():
            if len(matches) > 1:
                raise _rivals("next_state", matches)
            if not matches:
                raise ValueError(
                    f"The state column {column!r} has no next value, though others have. Name the "
                    f"columns with {option('state', 'a,b')} and {option('next_state', 'c,d')}."
                )
        roles["next_state"] = [matches[0] for matches in found.values()]


def assign(columns: Sequence[str], options: Options) -> Roles:
    """The columns of each role. What the options leave open is decided by the names."""
    limits.check_columns(len(columns))
    roles = {role: _find(role, getattr(options, role), columns) for role in COLUMNS}
    roles = {role: found for role, found in roles.items() if found}
    taken = {*_find("ignore", options.ignore, columns), *(c for v in roles.values() for c in v)}
    keys = {column: key_of(column) for column in dict.fromkeys(columns) if column not in taken}
    names = {column: parse_name(column) for column in keys}
    # `t` beside `next_t` may be a temperature, and `r` beside `next_r` a radius.
    moving = {words for words, later in names.values() if later}
    moving &= {words for words, later in names.values() if not later}
    for role, tiers in PATTERNS.items():
        if role in roles or (role == "time" and "step" in roles):
            continue
        for pattern in tiers:
            found = [c for c, key in keys.items() if re.fullmatch(pattern, key)]
            if found := [c for c in found if len(keys[c]) > 1 or names[c].words not in moving]:
                if len(found) > 1:
                    raise _rivals({"time": "step"}.get(role, role), found)
                roles[role] = found
                del keys[found[0]], names[found[0]]
                break
    if options.episode is None:
        owners = [c for c, key in keys.items() if OWNER.fullmatch(key)]
        roles["episode"] = owners + roles.get("episode", [])
    if "probability" not in roles:
        each = re.compile(r"(action|behaviou?r|policy)?[\W_]*prob(s|ability)?([\W_]+.+|\d+)", re.I)
        found = [column for column in keys if each.fullmatch(column.strip())]
        roles["probability"] = _in_order(found) if len(found) > 1 else []
    if roles["probability"]:
        roles.pop("log_probability", None)
    used = {column for found in roles.values() for column in found}
    names = {column: name for column, name in names.items() if column not in used}
    _states(names, roles)
    used = {*roles["state"], *roles.get("next_state", ())}
    if "action" not in roles:
        roles["action"] = _parts("action", {c: n for c, n in names.items() if c not in used})
    return _checked({role: found for role, found in roles.items() if found}, columns)


def _checked(roles: Roles, columns: Sequence[str]) -> Roles:
    if absent := [role for role in ("state", "action", "reward") if role not in roles]:
        advice = " and ".join(option(role, "a,b" if role == "state" else "NAME") for role in absent)
        raise ValueError(
            f"No column is named as the {' or the '.join(absent)}. The log has "
            f"{listed(columns) or 'no columns'}. Say which with {advice}."
        )
    copies = Counter(columns)
    for role, found in roles.items():
        if len(found) > 1 and role not in _SEVERAL:
            raise _rivals(role, found)
        if twice := [column for column in found if copies[column] > 1]:
            raise ValueError(f"More than one column is called {twice[0]!r}. Rename or remove one.")
    if len(roles.get("next_state", roles["state"])) != len(roles["state"]):
        raise ValueError(
            f"The state has the columns {listed(roles['state'])}, but the next state has "
            f"{listed(roles['next_state'])}. They must pair up."
        )
    return roles


def unused(columns: Sequence[str], roles: Roles) -> list[str]:
    used = {column for found in roles.values() for column in found}
    return [column for column in columns if column not in used]
