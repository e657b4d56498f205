"""Run notebooks as a student would, each alone in an empty folder, and list what goes wrong."""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from pathlib import Path

import nbformat
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "docs" / "_ext"))

import repository  # noqa: E402


def bare_python(folder):
    """A new environment that borrows this one's libraries, but not its link to the checkout."""
    venv.create(folder)
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    code = "import sysconfig; print(sysconfig.get_path('purelib'))"
    site = subprocess.check_output([python, "-c", code], text=True).strip()
    Path(site, "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return python


def publish(folder):
    """Copy the book to a new git repository, whose notebooks install the package from there."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "_build", "__pycache__"))
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Copy"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    repository.stamp(folder, folder.as_uri(), "main")
    return folder


def rehearse(sources, *, python=sys.executable, shift=0, twice=False):
    """The faults in running these cells: errors, warnings, and second runs that differ."""
    patch = (ROOT / "tests" / "shifted_seeds.py").read_text("utf-8") + f"\nshift({shift})"
    runs = [[nbformat.v4.new_code_cell(s) for _ in range(1 + twice)] for s in sources]
    cells = [nbformat.v4.new_code_cell(f"exec({patch!r}, {{}})")] if shift else []
    cells += [cell for run in runs for cell in run]
    manager = AsyncKernelManager()
    manager.kernel_spec.argv[0] = str(python)
    with tempfile.TemporaryDirectory() as empty:
        client = NotebookClient(
            nbformat.v4.new_notebook(cells=cells),
            km=manager,
            allow_errors=True,
            coalesce_streams=True,
            timeout=1800,
        )
        # pip's remarks about its own version and settings say nothing about the notebook.
        client.execute(cwd=empty, cleanup_kc=True, env={**os.environ, "PIP_QUIET": "2"})
    faults = [fault for cell in cells[: bool(shift)] for fault in complaints(cell)]
    for run in runs:
        first, last = run[0], run[-1]
        found = [*complaints(first)] or [*complaints(last)]
        if not found and shown(first) != shown(last) and "perf_counter" not in first.source:
            found = [f"a second run shows something else: {first.source[:200]}"]
        faults += found
    return faults


def complaints(cell):
    for output in cell.outputs:
        if output.output_type == "error":
            yield "\n".join(output.traceback)[-1200:]
        elif output.get("name") == "stderr":
            yield f"a warning: {output.text[:400]}"


def shown(cell):
    return [output.get("text") or output.get("data") for output in cell.outputs]


def code(path):
    return [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="by default, all of them")
    parser.add_argument("--shift", type=int, nargs="+", default=[0], help="move every seed")
    parser.add_argument("--twice", action="store_true", help="run each cell twice")
    parser.add_argument("--from-git", action="store_true", help="let the install cell install")
    options, failed = parser.parse_args(), False
    paths = [path.resolve() for path in options.notebooks] or repository.notebooks(ROOT)
    with tempfile.TemporaryDirectory() as scratch:
        book = publish(Path(scratch, "book")) if options.from_git else ROOT
        python = bare_python(Path(scratch, "env")) if options.from_git else sys.executable
        for name in (path.relative_to(ROOT) for path in paths):
            for shift in options.shift:
                start = time.monotonic()
                faults = rehearse(
                    code(book / name), python=python, shift=shift, twice=options.twice
                )
                took = f"{time.monotonic() - start:.0f} s"
                print(f"{name}, shift {shift}: {len(faults)} faults, {took}", *faults, sep="\n")
                sys.stdout.flush()
                failed |= bool(faults)
    sys.exit(failed)


if __name__ == "__main__":
    main()
