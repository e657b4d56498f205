"""The ``rlcourse experiment`` command."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from rlcourse import _checks
from rlcourse._files import write_atomically
from rlcourse.experiments.experiment import plain
from rlcourse.experiments.jobs import run_jobs
from rlcourse.experiments.records import EXPERIMENTS, as_record, find


def add_experiment_options(add: Callable[..., object]) -> None:
    """The command's arguments."""
    add("name", choices=EXPERIMENTS)
    add("--out", type=Path, help="a new file to write (default: NAME.json)")
    add("--seeds", type=int, nargs="+", help="use these seeds instead")
    add("--full", action="store_true", help="use the papers' sizes, which takes days on a CPU")
    add("--jobs", type=int, help="jobs at a time on this machine (default: one for each core)")
    add("--dask", metavar="ADDRESS", help="run the jobs on this Dask scheduler instead")


def experiment(arguments: Namespace) -> None:
    """Remake a recorded result, and write it to a new file."""
    name, full = arguments.name, arguments.full
    out = arguments.out or Path(f"{name}{'-full' * full}.json")
    # Checked before the run, which takes minutes.
    if out.exists():
        raise ValueError(f"{out} exists already. Move it, or choose another --out.")
    if not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise ValueError(f"{out.parent} is not a folder that can be written. Choose another --out.")
    chosen = find(name)
    if (variants := chosen.full if full else chosen.variants) is None:
        raise ValueError(f"{name} has no larger size. Leave out --full.")
    seeds = _checks.seed_list(arguments.seeds or chosen.seeds)
    size = 1 if full else chosen.seeds_per_job
    groups = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    workers = -1 if arguments.jobs is None else _checks.count("--jobs", arguments.jobs)
    store = out.with_name(f"{out.name}.jobs")
    try:
        results = run_jobs(chosen, variants, groups, store, workers, arguments.dask)
    except KeyboardInterrupt:
        print(f"Interrupted. The same command reuses the jobs in {store}.", file=sys.stderr)
        sys.exit(130)
    command = f"rlcourse experiment {name}{' --full' * full}"
    if arguments.seeds:
        command += f" --seeds {' '.join(map(str, seeds))}"
    record = as_record(name, command, seeds, plain(variants), results)
    if out.exists():
        raise ValueError(f"{out} appeared during the run. Move it, and run the command again.")
    write_atomically(out, json.dumps(record) + "\n")
    print(f"Wrote {out}. You can delete {store}.")
