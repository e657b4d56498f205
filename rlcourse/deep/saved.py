"""Our torch files: what they may hold, and opening one with a clear error if that fails."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch


def storable(settings: dict[str, Any]) -> dict[str, Any]:
    """With NumPy's numbers as Python's, which ``weights_only`` needs, and tuples as lists."""
    return dict(json.loads(json.dumps(settings, default=lambda number: number.item())))


@contextmanager
def opening(path: Path, kind: str, version: int) -> Iterator[dict[str, Any]]:
    """The file's content, on the CPU. Any error in the block means that the file is at fault."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    try:
        with zipfile.ZipFile(path) as archive:  # torch itself does not look at the checksums
            if part := archive.testzip():
                raise ValueError(f"{part} fails its checksum")
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        if (found := int(saved["format_version"])) == version:
            yield saved
            return
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, or is not {kind} ({str(error)[:100]}). It has been left as it is."
        ) from None
    raise ValueError(
        f"{path} has format version {found}, but this rlcourse reads version {version}. "
        "Upgrade the package."
    )
