"""Find the submitted files, and whose they are. Nothing here writes to them."""

import os
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

MAX_BYTES = 100_000_000
MAX_ARCHIVED_FILES = 10_000
# What operating systems and Jupyter leave beside a student's work.
_LITTER = {"__MACOSX", ".ipynb_checkpoints", "__pycache__", ".git", ".DS_Store", "Thumbs.db"}
_MOODLE = re.compile(r"(.+?)_(\d+)_assignsubmission_")
# Two ids follow the name. Shorter numbers are a date or an exercise, as in export_2025_12_01.
_CANVAS = re.compile(r"(.+?)(?:_LATE|_late)?_(\d{3,})_\d{3,}_")


@dataclass(frozen=True)
class Submission:
    """One file, on disk or inside an archive.

    Attributes:
        file: Its path within the submissions, with ``/`` between the parts.
        student: Whose it is.
        path: The file on disk that holds it.
        member: Its place in that archive, if it is in one.
        problem: Why it cannot be read, if that is known already.
    """

    file: str
    student: str
    path: Path
    member: zipfile.ZipInfo | None = None
    problem: str = ""

    def read(self) -> bytes:
        """The contents. Any failure is a ``ValueError`` that says why."""
        if self.problem:
            raise ValueError(self.problem)
        try:
            if self.member is None:
                with self.path.open("rb") as file:
                    content = file.read(MAX_BYTES + 1)
            else:
                with zipfile.ZipFile(self.path) as archive, archive.open(self.member) as packed:
                    content = packed.read(MAX_BYTES + 1)
        except Exception as error:  # zipfile has an error of its own for each kind of damage
            raise ValueError(f"the file cannot be read ({error})") from None
        if len(content) > MAX_BYTES:
            raise ValueError(f"the file is over {MAX_BYTES // 10**6} MB; clear its outputs")
        return content


def find(root: Path) -> list[Submission]:
    """Every file in a folder or a zip archive, or the one file that ``root`` is."""
    if not root.exists():
        raise ValueError(f"{root} does not exist. Name a folder, a zip archive or a notebook.")
    paths = sorted(_walk(root)) if root.is_dir() else [root]
    entries = []
    for path in paths:
        name = path.relative_to(root).as_posix() if root.is_dir() else path.name
        # A lone archive is the whole class's download. One among other files is a student's.
        entries += _entries(path, name, prefix="" if len(paths) == 1 else f"{name}/")
    if not entries:
        raise ValueError(f"{root} holds no files.")
    parts = [PurePosixPath(name).parts for name, *_ in entries]
    while len(parts) > 1 and _share_a_wrapper(parts):
        parts = [part[1:] for part in parts]
    owners = [_owner(part) for part in parts]
    namesakes = Counter(name for name, _ in set(owners))
    return [
        Submission(name, f"{who} ({number})" if number and namesakes[who] > 1 else who, *rest)
        for (name, *rest), (who, number) in zip(entries, owners, strict=True)
    ]


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if _is_litter(path.name):
            continue
        if path.is_dir() and not path.is_symlink() and os.access(path, os.R_OK | os.X_OK):
            yield from list(_walk(path)) or [path]  # an empty folder is a student with no work
        else:
            yield path


def _entries(path: Path, name: str, prefix: str) -> list[tuple]:
    name = name.encode("utf-8", "replace").decode()
    if not path.is_file():
        return [(name, path, None, "an empty folder, or something else that is not a file")]
    if path.suffix.lower() != ".zip":
        return [(name, path)]
    try:
        with zipfile.ZipFile(path) as archive:
            members = sorted(archive.infolist(), key=lambda member: member.filename)
    except Exception as error:
        return [(name, path, None, f"the archive cannot be opened ({error})")]
    members = [
        m for m in members if not m.is_dir() and not any(map(_is_litter, m.filename.split("/")))
    ]
    if not 0 < len(members) <= MAX_ARCHIVED_FILES:
        return [(name, path, None, f"the archive must hold 1 to {MAX_ARCHIVED_FILES:,} files")]
    return [
        (prefix + (member.filename.lstrip("./") or "unnamed"), path, member) for member in members
    ]


def _is_litter(name: str) -> bool:
    return name in _LITTER or name.startswith("._")


def _share_a_wrapper(parts: list[tuple[str, ...]]) -> bool:
    """Unzipping often puts the whole class in one more folder."""
    first = parts[0][0]
    named = _MOODLE.match(first) or _CANVAS.match(first)
    return not named and all(len(part) > 1 and part[0] == first for part in parts)


def _owner(parts: tuple[str, ...]) -> tuple[str, str]:
    """The student's name, and their number if Moodle or Canvas gave one."""
    parts = tuple(unicodedata.normalize("NFC", part) for part in parts)
    for pattern in (_MOODLE, _CANVAS):
        for part in parts:
            if match := pattern.match(part):
                return match[1], match[2]
    is_folder = len(parts) > 1 and not parts[0].lower().endswith(".zip")
    return parts[0] if is_folder else PurePosixPath(parts[0]).stem, ""
